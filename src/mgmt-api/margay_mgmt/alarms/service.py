"""Raising and clearing alarms, and keeping their history."""

from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Select, delete, func, select, text
from sqlalchemy.orm import Session

from margay_mgmt.alarms.models import Alarm, AlarmChange
from margay_mgmt.core.context import Context
from margay_mgmt.core.daemon import Unavailable

LONGEST_DETAIL = 2000
KEPT_CHANGES = 100_000


def raise_alarm(db: Session, ctx: Context, kind: str, detail: str) -> None:
    """Raising one that is up counts an occurrence, and adds nothing to the history."""
    lock(db)
    now = datetime.now(UTC)
    alarm = db.get(Alarm, (ctx.node, "management", kind), populate_existing=True)
    if alarm:
        alarm.detail, alarm.count, alarm.last = _storable(detail), alarm.count + 1, now
    else:
        fields = {"detail": _storable(detail), "count": 1, "first": now, "last": now}
        _raise(db, Alarm(node=ctx.node, source="management", kind=kind, **fields))


def clear_alarm(db: Session, ctx: Context, kind: str) -> None:
    """Cheap if the alarm is not up."""
    find = select(Alarm).filter_by(node=ctx.node, source="management", kind=kind)
    if db.scalar(find):
        lock(db)
        if alarm := db.scalar(find):
            _clear(db, alarm)


def clear_all_of(db: Session, nodes: Select[Any]) -> None:
    """For nodes that never will themselves."""
    find = select(Alarm).where(Alarm.node.in_(nodes))
    if db.scalar(find.limit(1)):
        lock(db)
        for alarm in db.scalars(find).all():
            _clear(db, alarm)


def mirror(db: Session, ctx: Context, reported: list[dict[str, Any]]) -> None:
    """Makes the stored alarms of the daemon equal to those that it reported."""
    stored = {alarm.kind: alarm for alarm in db.scalars(select(Alarm).filter_by(node=ctx.node, source="daemon"))}
    if stored or reported:
        lock(db)
    for entry in reported:
        new, old = from_daemon(ctx, entry), stored.pop(entry["kind"], None)
        if old and old.first == new.first:
            old.detail, old.count, old.last = new.detail, new.count, new.last
            continue
        if old:  # it cleared and came back between two looks
            _clear(db, old)
        _raise(db, new)
    for alarm in stored.values():
        _clear(db, alarm)


def from_daemon(ctx: Context, entry: dict[str, Any]) -> Alarm:
    return Alarm(
        node=ctx.node,
        source="daemon",
        kind=entry["kind"],
        detail=_storable(entry["detail"]),
        count=entry["count"],
        first=datetime.fromisoformat(entry["first"]),
        last=datetime.fromisoformat(entry["last"]),
    )


def current(db: Session, ctx: Context) -> list[Alarm]:
    """The alarms that are up, oldest first. The daemon's are as it has them now, or else as last seen."""
    alarms = list(db.scalars(select(Alarm)))
    try:
        reported = ctx.daemon.ask("alarms", timeout=5)["alarms"]
    except Unavailable:
        pass
    else:
        alarms = [alarm for alarm in alarms if (alarm.node, alarm.source) != (ctx.node, "daemon")]
        alarms += [from_daemon(ctx, entry) for entry in reported]
    return sorted(alarms, key=lambda alarm: (alarm.first, alarm.kind))


def history(db: Session, before: int | None, limit: int, node: str | None = None) -> list[AlarmChange]:
    query = select(AlarmChange).order_by(AlarmChange.position.desc()).limit(limit)
    query = query.filter_by(node=node) if node else query
    return list(db.scalars(query if before is None else query.where(AlarmChange.position < before)))


def trim_history(db: Session) -> None:
    newest = select(func.max(AlarmChange.position)).scalar_subquery()
    db.execute(delete(AlarmChange).where(AlarmChange.position <= newest - KEPT_CHANGES))


def lock(db: Session) -> None:
    """Writers take turns, so that positions rise in the order of commits."""
    db.execute(text("SELECT pg_advisory_xact_lock(hashtext('alarms'))"))


def _raise(db: Session, alarm: Alarm) -> None:
    db.add(alarm)
    _record(db, alarm, "raised", alarm.first)


def _clear(db: Session, alarm: Alarm) -> None:
    db.delete(alarm)
    _record(db, alarm, "cleared", datetime.now(UTC))


def _record(db: Session, alarm: Alarm, change: str, time: datetime) -> None:
    same = {"node": alarm.node, "source": alarm.source, "kind": alarm.kind, "detail": alarm.detail}
    db.add(AlarmChange(time=time, change=change, **same))
    db.flush()


def _storable(detail: str) -> str:
    return detail[:LONGEST_DETAIL].replace("\0", "\ufffd").encode(errors="replace").decode()
