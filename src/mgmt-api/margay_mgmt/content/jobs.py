from margay_mgmt.content.service import drop_abandoned
from margay_mgmt.core.jobs import Job

JOBS = [Job("content.drop", 3600, drop_abandoned)]
