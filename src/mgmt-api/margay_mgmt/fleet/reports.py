"""What a node says of itself, and the alarms about a node that says nothing."""

import contextlib
import time
from datetime import timedelta

from sqlalchemy import func, select, update
from sqlalchemy.exc import DBAPIError

from margay_mgmt.alarms.service import clear_alarm, raise_alarm
from margay_mgmt.cluster import service as cluster
from margay_mgmt.configuration.nodes import revision_of
from margay_mgmt.core.context import Context
from margay_mgmt.core.problems import Problem
from margay_mgmt.fleet import database, nodes
from margay_mgmt.fleet.models import FleetNode
from margay_mgmt.fleet.schemas import NodeReport

CUT_OFF = "fleet_database_unreachable"
NODE_DOWN = "fleet_node_unreachable"
# A node that restarts its programs is no cause for alarm.
SILENCE_BEFORE_ALARM = timedelta(seconds=45)
ASK_SECONDS = 3


class Pulse:
    """Apart from the report, so that a daemon or an agent that hangs does not make the node look away."""

    def __init__(self) -> None:
        self._in_touch_since: float | None = None

    def beat(self, ctx: Context) -> None:
        if not ctx.in_fleet:
            return
        try:
            with ctx.sessions.begin() as db:
                db.execute(update(FleetNode).filter_by(name=ctx.node).values(last_seen=func.now()))
        except DBAPIError as error:
            self._in_touch_since = None
            with ctx.local.sessions.begin() as own:
                raise_alarm(own, ctx, CUT_OFF, f"Flows and alarms wait on this node: {database.cause(error.orig)}")
            return
        self._in_touch_since = self._in_touch_since or time.monotonic()
        with ctx.local.sessions.begin() as own:
            clear_alarm(own, ctx, CUT_OFF)

    def watch_others(self, ctx: Context) -> None:
        # After an outage of the database all have been silent, and need time to come back.
        since = self._in_touch_since
        if since is None or time.monotonic() - since < nodes.UNREACHABLE_AFTER.total_seconds():
            return
        is_silent = nodes.IS_MEMBER & (FleetNode.last_seen < func.now() - SILENCE_BEFORE_ALARM)
        with ctx.sessions.begin() as db:
            silent = db.scalars(select(FleetNode.name).where(is_silent).order_by(FleetNode.name)).all()
            if silent and nodes.speaks_for_all(db, ctx):
                raise_alarm(db, ctx, NODE_DOWN, f"No report from {', '.join(silent)}.")
            else:
                clear_alarm(db, ctx, NODE_DOWN)


def report(ctx: Context) -> None:
    if not ctx.in_fleet:
        return
    facts = NodeReport()
    with contextlib.suppress(Problem):
        status = ctx.daemon.ask("status", timeout=ASK_SECONDS)
        facts.version, facts.decrypting = status["version"], status["decrypting"]
        facts.open_flows = ctx.daemon.ask("counters", timeout=ASK_SECONDS)["open_flows"]
    with contextlib.suppress(Problem):
        facts.cluster = cluster.status(ctx).state
    with ctx.sessions.begin() as db:
        facts.revision = revision_of(db, ctx.node)
        db.execute(update(FleetNode).filter_by(name=ctx.node).values(status=facts.model_dump()))
