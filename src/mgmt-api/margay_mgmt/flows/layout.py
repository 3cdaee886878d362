"""Where rows lie: the log's state, and its spans and blocks."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import Row, func, select, update
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.orm import Session

from margay_mgmt.core.context import Context
from margay_mgmt.fleet.models import SpoolPlace
from margay_mgmt.flows.models import blocks, state

WRITER_LOCK = int.from_bytes(b"flow-log") >> 1
LAST_POSITION = 2**53 - 1


@dataclass(frozen=True, slots=True)
class Run:
    """The positions from `first` to `last`, all in one span."""

    span: int
    first: int
    last: int

    @property
    def size(self) -> int:
        return self.last - self.first + 1


def tune(db: Session, **more: str) -> None:
    """For this transaction. Only a plan made for its parameters skips partitions and knows a rare name."""
    settings = {"jit": "off", "work_mem": "64MB", "plan_cache_mode": "force_custom_plan", **more}
    db.execute(select(*(func.set_config(name, value, True) for name, value in settings.items())))


def lock(db: Session) -> Row[Any]:
    """Makes this transaction the log's only writer, and returns the state."""
    db.execute(select(func.pg_advisory_xact_lock(WRITER_LOCK)))
    tune(db)
    if found := db.execute(select(state)).first():
        return found
    zeros = dict.fromkeys(("sequence", "position", "generation", "lost", "unreadable"), 0)
    return db.execute(insert(state).values(id=1, node="", spool_id="", sweep_due=False, **zeros).returning(state)).one()


def note(db: Session, **values: Any) -> None:
    db.execute(update(state).values(**values))


def spool_place(db: Session, ctx: Context) -> tuple[str, int]:
    """The id of this node's spool, and the number of the last event that the log has taken from it."""
    place = select(state.c.spool_id, state.c.sequence)
    if ctx.in_fleet:
        place = select(SpoolPlace.spool_id, SpoolPlace.sequence).filter_by(node=ctx.node)
    spool_id, sequence = db.execute(place).first() or ("", 0)
    return spool_id, sequence


def advance(db: Session, ctx: Context, spool_id: str, sequence: int, position: int) -> None:
    note(db, node=ctx.node, spool_id=spool_id, sequence=sequence, position=position)
    if ctx.in_fleet:
        db.merge(SpoolPlace(node=ctx.node, spool_id=spool_id, sequence=sequence))


def newest(db: Session) -> int:
    return db.scalar(select(state.c.position)) or 0


def runs(
    db: Session,
    since: datetime | None = None,
    until: datetime | None = None,
    first: int = 0,
    last: int = LAST_POSITION,
) -> list[Run]:
    """One run for each span that may have rows of these times and positions, oldest first."""
    query = select(blocks.c.span, func.min(blocks.c.first), func.max(blocks.c.last))
    query = query.where(blocks.c.last >= first, blocks.c.first <= last)
    if since:
        query = query.where(blocks.c.newest >= since)
    if until:
        query = query.where(blocks.c.oldest < until)
    found = db.execute(query.group_by(blocks.c.span).order_by(blocks.c.span))
    return [Run(span, max(low, first), min(high, last)) for span, low, high in found]
