from margay_mgmt.core.jobs import Job
from margay_mgmt.decryption.fleet_switch import follow

JOBS = [Job("decryption.follow", 1, follow)]
