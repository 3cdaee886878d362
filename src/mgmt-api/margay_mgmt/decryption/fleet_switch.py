"""The switch in a fleet. An order waits for no rollout: every node follows it at once, and only once."""

from datetime import datetime, timedelta
from typing import ClassVar

from pydantic import BaseModel
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from margay_mgmt.audit.service import record
from margay_mgmt.core import options
from margay_mgmt.core.context import Context
from margay_mgmt.decryption.models import NodeSwitch
from margay_mgmt.fleet.models import FleetNode
from margay_mgmt.rollouts.service import now

# An older order to resume was given without knowing what has happened at the node since.
FRESH = timedelta(seconds=15)


class Order(BaseModel):
    KEY: ClassVar[str] = "fleet_decryption"

    serial: int = 0
    decrypting: bool = True
    time: datetime | None = None


def order(db: Session, decrypting: bool) -> Order:
    _lock(db)
    given = Order(serial=options.load(db, Order).serial + 1, decrypting=decrypting, time=now(db))
    options.store(db, given)
    return given


def follow(ctx: Context) -> None:
    if not ctx.in_fleet:
        return
    with ctx.sessions.begin() as db:
        row = db.get(NodeSwitch, ctx.node)
        if row is None or options.load(db, Order).serial != row.serial:
            _lock(db)
        given, is_decrypting = options.load(db, Order), ctx.daemon.ask("status")["decrypting"]
        if row is None:
            if given.serial == 0 and not is_decrypting and _is_founder(db, ctx):
                given = order(db, decrypting=False)
            row = NodeSwitch(node=ctx.node, serial=0, stopped_by_fleet=False, decrypting=is_decrypting)
            db.add(row)
        if given.serial != row.serial:
            is_decrypting = _obey(db, ctx, given, row, is_decrypting)
        row.decrypting = is_decrypting
        row.stopped_by_fleet &= not is_decrypting


def _obey(db: Session, ctx: Context, given: Order, row: NodeSwitch, is_decrypting: bool) -> bool:
    is_fresh = given.time is not None and now(db) - given.time < FRESH
    may_follow = not given.decrypting or row.stopped_by_fleet or is_fresh
    row.serial, row.stopped_by_fleet = given.serial, not given.decrypting
    if is_decrypting == given.decrypting or not may_follow:
        return is_decrypting
    verb = "resume" if given.decrypting else "stop"
    ctx.daemon.ask(f"{verb}_decrypting")
    record(db, None, f"decryption.follow_{verb}")
    return given.decrypting


def _is_founder(db: Session, ctx: Context) -> bool:
    return db.scalar(select(FleetNode.name).order_by(FleetNode.joined_at).limit(1)) == ctx.node


def _lock(db: Session) -> None:
    db.execute(select(func.pg_advisory_xact_lock(func.hashtext(Order.KEY))))
