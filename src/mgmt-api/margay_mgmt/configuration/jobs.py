"""Keeps history and the audit log in step with the daemon while nobody asks."""

from margay_mgmt.configuration import following, history
from margay_mgmt.core.context import Context
from margay_mgmt.core.jobs import Job


def reconcile(ctx: Context) -> None:
    if ctx.in_fleet:
        return
    with ctx.sessions.begin() as db:
        history.head(db, ctx)


JOBS = [Job("config.reconcile", 2, reconcile), Job("config.follow", 1, following.follow)]
