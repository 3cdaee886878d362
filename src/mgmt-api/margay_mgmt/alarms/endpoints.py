from typing import Annotated

from fastapi import APIRouter, Query

from margay_mgmt.access.guard import ReadsStatus
from margay_mgmt.alarms import service
from margay_mgmt.alarms.schemas import ActiveAlarm, AlarmEvent
from margay_mgmt.core.context import Ctx
from margay_mgmt.core.db import Db
from margay_mgmt.core.schemas import Page

router = APIRouter(tags=["alarms"])

OfNode = Annotated[str | None, Query(max_length=255, pattern=r"^[^\x00]*$", description="Only those of this node.")]


@router.get("/alarms", summary="List the alarms that are up")
def list_alarms(_: ReadsStatus, db: Db, ctx: Ctx, node: OfNode = None) -> Page[ActiveAlarm]:
    alarms = [alarm for alarm in service.current(db, ctx) if not node or alarm.node == node]
    return Page(items=[ActiveAlarm.model_validate(alarm) for alarm in alarms])


@router.get("/alarms/history", summary="List when alarms were raised and cleared, newest first")
def list_alarm_history(
    _: ReadsStatus,
    db: Db,
    cursor: Annotated[str | None, Query(pattern=r"^[0-9]{1,18}$")] = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    node: OfNode = None,
) -> Page[AlarmEvent]:
    changes = service.history(db, int(cursor) if cursor else None, limit + 1, node)
    next_cursor = str(changes[limit - 1].position) if len(changes) > limit else None
    return Page(items=[AlarmEvent.model_validate(change) for change in changes[:limit]], next_cursor=next_cursor)
