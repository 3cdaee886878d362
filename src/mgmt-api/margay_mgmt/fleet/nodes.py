"""Which nodes there are, and which of them are up."""

from datetime import timedelta

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from margay_mgmt.core.context import Context
from margay_mgmt.core.problems import Problem
from margay_mgmt.fleet.models import FleetNode

REPORT_SECONDS = 2
UNREACHABLE_AFTER = timedelta(seconds=15)

IS_MEMBER = FleetNode.revoked_at.is_(None)
IS_UP = IS_MEMBER & (FleetNode.last_seen > func.clock_timestamp() - UNREACHABLE_AFTER)


def members(db: Session) -> list[FleetNode]:
    """Those that are not revoked, by name."""
    return list(db.scalars(select(FleetNode).where(IS_MEMBER).order_by(FleetNode.name)))


def up(db: Session) -> list[str]:
    """The names of those that have reported lately, in order."""
    return list(db.scalars(select(FleetNode.name).where(IS_UP).order_by(FleetNode.name)))


def lacks_cover(db: Session, name: str) -> bool:
    """Whether other nodes should share this one's traffic, and none of them serves."""
    others, present = [node for node in members(db) if node.name != name], up(db)
    states = [(node.status.get("cluster"), node.name in present) for node in others]
    return any(state != "off" for state, _ in states) and ("serving", True) not in states


def speaks_for_all(db: Session, ctx: Context) -> bool:
    """Whether this node raises the alarms that concern the whole fleet. For a moment two may, so it is no lock."""
    return not ctx.in_fleet or up(db)[:1] == [ctx.node]


def require_free_name(db: Session, name: str) -> None:
    """A revoked node's name stays taken, because logs and certificates have it."""
    if db.scalar(select(FleetNode.name).where(func.lower(FleetNode.name) == name.lower())):
        raise Problem(409, "name_taken", f"The fleet has, or had, a node named {name}. Choose another name.", "name")


def require_fleet(ctx: Context) -> None:
    if not ctx.in_fleet:
        raise Problem(409, "not_in_fleet", "This box is in no fleet. Found one, or join one.")


def require_lone(ctx: Context, detail: str = "This box is in a fleet already.") -> None:
    if ctx.in_fleet:
        raise Problem(409, "in_fleet", detail)
