from functools import partial

from margay_mgmt.core import domains
from margay_mgmt.core.jobs import Job
from margay_mgmt.rollouts import bundles, turns

POLL_SECONDS = 0.5

JOBS = [
    # A thread for each kind, so that a commit does not wait for an upgrade.
    *(
        Job(f"rollouts.{procedure.kind}", POLL_SECONDS, partial(turns.take, procedure=procedure))
        for module in domains.modules("steps")
        for procedure in module.PROCEDURES
    ),
    Job("rollouts.alarm", 3, turns.keep_alarm),
    Job("rollouts.drop_bundles", 5, bundles.drop_spent),
]
