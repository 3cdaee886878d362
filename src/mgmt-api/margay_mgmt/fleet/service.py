"""Describing the fleet, and revoking a node."""

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from margay_mgmt.access.guard import Caller
from margay_mgmt.alarms import service as alarms
from margay_mgmt.alarms.models import Alarm
from margay_mgmt.audit.service import record
from margay_mgmt.core import membership
from margay_mgmt.core.context import Context
from margay_mgmt.core.problems import Problem
from margay_mgmt.fleet import database, nodes, roles, tokens
from margay_mgmt.fleet.models import DrainOrder, FleetNode
from margay_mgmt.fleet.schemas import FleetInfo, FleetNodeInfo, NodeOrder, NodeReport


def describe(ctx: Context) -> FleetInfo:
    if not ctx.in_fleet or (member := membership.read(ctx.folder)) is None:
        return FleetInfo(member=False, node=ctx.node, database=None, nodes=[])
    raised = select(func.count()).where(Alarm.node == FleetNode.name).scalar_subquery()
    ordered = select(DrainOrder.verb).filter_by(node=FleetNode.name).scalar_subquery()
    with ctx.sessions() as db:
        rows = db.execute(select(FleetNode, nodes.IS_UP, raised, ordered).order_by(FleetNode.name))
        found = [_info(*row) for row in rows]
    return FleetInfo(member=True, node=ctx.node, database=database.address(member.database), nodes=found)


def revoke(ctx: Context, caller: Caller, name: str) -> None:
    """Repeating it changes nothing."""
    nodes.require_fleet(ctx)
    if name == ctx.node:
        raise Problem(409, "own_node", "A node cannot revoke itself. Do it at another.")
    with ctx.sessions.begin() as db:
        _mark_revoked(db, ctx, caller, name)
    # Before the alarms, whose lock a stalled node may hold. If this fails, a job of any node does it.
    finish_revoking(ctx)


def finish_revoking(ctx: Context) -> None:
    with ctx.sessions.begin() as db:
        roles.drop_barred(db.connection())
    with ctx.sessions.begin() as db:
        alarms.clear_all_of(db, select(FleetNode.name).where(~nodes.IS_MEMBER))


def _mark_revoked(db: Session, ctx: Context, caller: Caller, name: str) -> None:
    # Two nodes must not revoke each other.
    db.execute(select(func.pg_advisory_xact_lock(func.hashtext("margay.revoking"))))
    if db.get_one(FleetNode, ctx.node).revoked_at:
        raise Problem(409, "revoked", "This node has been revoked.")
    if (node := db.get(FleetNode, name)) is None:
        raise Problem(404, "not_found", "There is no such node.")
    if node.revoked_at is None:
        node.revoked_at = func.now()
        roles.bar_login(db.connection(), node.role)
        # The node could have made any of them.
        tokens.withdraw(db)
        record(db, caller, "fleet.revoke", name)


def _info(node: FleetNode, is_up: bool, raised: int, ordered: NodeOrder | None) -> FleetNodeInfo:
    return FleetNodeInfo(
        **NodeReport.model_validate(node.status).model_dump(),
        name=node.name,
        url=node.url,
        state="revoked" if node.revoked_at else "up" if is_up else "unreachable",
        joined_at=node.joined_at,
        last_seen=node.last_seen,
        revoked_at=node.revoked_at,
        alarms=raised,
        ordered=ordered,
    )
