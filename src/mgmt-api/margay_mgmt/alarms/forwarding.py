"""A member notes the alarms about itself in its private database, so that none is missed while it is cut off."""

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from margay_mgmt.alarms import service
from margay_mgmt.alarms.models import Alarm, AlarmChange
from margay_mgmt.core.context import Context

BATCH_CHANGES = 500


def forward(ctx: Context) -> bool:
    """Moves a batch of changes to the fleet's database. Returns whether more are waiting."""
    if not ctx.in_fleet:
        return False
    with ctx.local.sessions() as own:
        changes = own.scalars(select(AlarmChange).order_by(AlarmChange.position).limit(BATCH_CHANGES)).all()
        up = own.scalars(select(Alarm).filter_by(node=ctx.node)).all()
    if not (changes or up):
        return False
    with ctx.sessions.begin() as db:
        service.lock(db)
        # Any other name is from the moment of joining.
        _replay(db, [change for change in changes if change.node == ctx.node])
        for alarm in up:
            same = update(Alarm).filter_by(node=alarm.node, source=alarm.source, kind=alarm.kind, first=alarm.first)
            db.execute(
                same.where(Alarm.last != alarm.last).values(detail=alarm.detail, count=alarm.count, last=alarm.last)
            )
    with ctx.local.sessions.begin() as own:
        own.execute(delete(AlarmChange).where(AlarmChange.position.in_([change.position for change in changes])))
    return len(changes) == BATCH_CHANGES


def _replay(db: Session, changes: list[AlarmChange]) -> None:
    if not changes:
        return
    # The last batch may have arrived without this node hearing so.
    arrived = set(db.scalars(select(AlarmChange.id).where(AlarmChange.id.in_([change.id for change in changes]))))
    for change in changes:
        if change.id in arrived:
            continue
        which = {"node": change.node, "source": change.source, "kind": change.kind}
        db.execute(delete(Alarm).filter_by(**which))
        if change.change == "raised":
            db.add(Alarm(**which, detail=change.detail, count=1, first=change.time, last=change.time))
        db.add(AlarmChange(**which, id=change.id, time=change.time, change=change.change, detail=change.detail))
        db.flush()
