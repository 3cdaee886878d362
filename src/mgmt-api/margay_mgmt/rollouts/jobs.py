from functools import partial

from margay_mgmt.core.jobs import Job
from margay_mgmt.rollouts import bundles, turns
from margay_mgmt.rollouts.procedure import procedures

POLL_SECONDS = 0.5

JOBS = [
    # A thread for each kind, so that a commit does not wait for an upgrade.
    *(
        Job(f"rollouts.{procedure.kind}", POLL_SECONDS, partial(turns.take, procedure=procedure))
        for procedure in procedures().values()
    ),
    Job("rollouts.alarm", 3, turns.keep_alarm),
    Job("rollouts.drop_bundles", 5, bundles.drop_spent),
]
