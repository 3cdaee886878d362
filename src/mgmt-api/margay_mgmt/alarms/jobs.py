from margay_mgmt.alarms import service
from margay_mgmt.alarms.forwarding import forward
from margay_mgmt.core.context import Context
from margay_mgmt.core.daemon import Unavailable
from margay_mgmt.core.jobs import Job

DAEMON_DOWN = "daemon_unavailable"


def mirror_alarms(ctx: Context) -> None:
    try:
        reported = ctx.daemon.ask("alarms")["alarms"]
    except Unavailable as silence:
        with ctx.local.sessions.begin() as db:
            service.raise_alarm(db, ctx, DAEMON_DOWN, silence.detail)
    else:
        with ctx.local.sessions.begin() as db:
            service.clear_alarm(db, ctx, DAEMON_DOWN)
            service.mirror(db, ctx, reported)


def trim_history(ctx: Context) -> None:
    for each in dict.fromkeys((ctx.local, ctx)):
        with each.sessions.begin() as db:
            service.trim_history(db)


JOBS = [Job("alarms", 1, mirror_alarms), Job("alarms.forward", 1, forward), Job("alarm_history", 3600, trim_history)]
