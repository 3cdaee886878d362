"""Keeps an alarm up for each of the agent's notices."""

from typing import ClassVar

from pydantic import BaseModel
from sqlalchemy import func, select

from margay_mgmt.alarms.service import clear_alarm, raise_alarm
from margay_mgmt.core import options
from margay_mgmt.core.context import Context
from margay_mgmt.core.jobs import Job
from margay_mgmt.system.agent import Agent, Unavailable

AGENT_DOWN = "system_unavailable"


class Raised(BaseModel):
    """Each notice that has its alarm, by kind. The agent has kinds that this release does not know."""

    KEY: ClassVar[str] = "system_notices"

    notices: dict[str, str] = {}


def mirror_notices(ctx: Context) -> None:
    if ctx.system_socket is None:
        return
    with ctx.local.sessions.begin() as db:
        # A dismissal runs this too, and an older answer must not undo a newer one.
        db.execute(select(func.pg_advisory_xact_lock(func.hashtext(Raised.KEY))))
        try:
            notices = Agent(ctx.system_socket).ask("status")["notices"]
        except Unavailable as silence:
            raise_alarm(db, ctx, AGENT_DOWN, silence.detail)
            return
        clear_alarm(db, ctx, AGENT_DOWN)
        before = options.load(db, Raised).notices
        now = {notice["kind"]: ascii((notice["time"], notice["detail"])) for notice in notices}
        for notice in notices:
            if before.get(notice["kind"]) != now[notice["kind"]]:
                raise_alarm(db, ctx, notice["kind"], notice["detail"])
        for kind in before.keys() - now.keys():
            clear_alarm(db, ctx, kind)
        if now != before:
            options.store(db, Raised(notices=now))


JOBS = [Job("system_notices", 5, mirror_notices)]
