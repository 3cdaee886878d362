"""Keeps an alarm up while this node cannot ask for its share of the traffic."""

from margay_mgmt.alarms.service import clear_alarm, raise_alarm
from margay_mgmt.cluster import service
from margay_mgmt.core.context import Context
from margay_mgmt.core.jobs import Job
from margay_mgmt.system.agent import Unavailable

ALARM = "cluster_fault"
WORKING = ("established", "master", "backup")


def watch(ctx: Context) -> None:
    if not (ctx.cluster_socket or ctx.system_socket):
        return
    fault = _fault(ctx)
    with ctx.sessions.begin() as db:
        if fault:
            raise_alarm(db, ctx, ALARM, fault)
        else:
            clear_alarm(db, ctx, ALARM)


def _fault(ctx: Context) -> str | None:
    try:
        status = service.status(ctx)
    except Unavailable as silence:
        # An appliance has an alarm of its own for this.
        return None if ctx.system_socket else silence.detail
    if not status.healthy:
        return status.detail
    lost = [session.neighbor for session in status.sessions if session.state not in WORKING]
    return f"There is no session for {', '.join(lost)}." if lost else None


JOBS = [Job("cluster", 5, watch)]
