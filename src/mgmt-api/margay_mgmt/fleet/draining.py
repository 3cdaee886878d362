"""Draining a node from another. No node calls another, so the order waits in the database for a moment."""

from sqlalchemy import delete, select
from sqlalchemy.dialects.postgresql import insert

from margay_mgmt.access.guard import Caller
from margay_mgmt.audit.service import record
from margay_mgmt.cluster import service as cluster
from margay_mgmt.core.context import Context
from margay_mgmt.core.problems import Problem
from margay_mgmt.fleet import nodes, reports
from margay_mgmt.fleet.models import DrainOrder, FleetNode
from margay_mgmt.fleet.schemas import NodeOrder


def order(ctx: Context, caller: Caller, name: str, verb: NodeOrder) -> None:
    """It replaces an order that the node has not obeyed yet."""
    nodes.require_fleet(ctx)
    with ctx.sessions.begin() as db:
        if (node := db.get(FleetNode, name)) is None:
            raise Problem(404, "not_found", "There is no such node.")
        if name not in nodes.up(db):
            raise Problem(409, "node_away", f"{name} is {'revoked' if node.revoked_at else 'unreachable'}.")
        if node.status.get("cluster") == "off":
            raise Problem(409, "not_announced", f"{name} uses neither BGP nor VRRP, so it cannot shift its traffic.")
        new = insert(DrainOrder).values(node=name, verb=verb)
        db.execute(new.on_conflict_do_update(index_elements=["node"], set_={"verb": verb}))
        record(db, caller, f"cluster.{verb}", name)


def obey(ctx: Context) -> None:
    if not ctx.in_fleet:
        return
    with ctx.sessions() as db:
        verb = db.scalar(select(DrainOrder.verb).filter_by(node=ctx.node))
    if verb is None:
        return
    (cluster.drain if verb == "drain" else cluster.rejoin)(ctx)
    # First, so that whoever sees the order gone also sees its effect.
    reports.report(ctx)
    with ctx.sessions.begin() as db:
        db.execute(delete(DrainOrder).filter_by(node=ctx.node, verb=verb))
