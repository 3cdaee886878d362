"""The flow log's routes. Whatever shows or selects by names or clients is audited."""

from ipaddress import IPv6Address, ip_address
from typing import Annotated, Any

from fastapi import APIRouter, Header, Path, Query
from fastapi.responses import StreamingResponse

from margay_mgmt.access.guard import Administers, ManagesFlows, ReadsFlows
from margay_mgmt.audit.service import record
from margay_mgmt.core import options
from margay_mgmt.core.context import Ctx
from margay_mgmt.core.db import Db
from margay_mgmt.core.problems import Problem
from margay_mgmt.core.schemas import Page
from margay_mgmt.flows import language, layout, live, retention, schemas, search, service, statistics, views
from margay_mgmt.flows.conditions import on_facets
from margay_mgmt.flows.fields import FIELDS
from margay_mgmt.flows.parameters import Asking, FilterText
from margay_mgmt.flows.privacy import pseudonym_of

router = APIRouter(tags=["flows"])

POSITION = "^[0-9]{1,15}$"
Exact = Annotated[bool, Query(description="Count every flow instead of estimating, however long that takes.")]
_TEXT = {"schema": {"type": "string"}}
_CSV: dict[int | str, dict[str, Any]] = {200: {"content": {"text/csv": _TEXT}}}


class EventStream(StreamingResponse):
    media_type = "text/event-stream"


@router.get("/flows", summary="Search ended flows, newest first")
def search_flows(
    caller: ReadsFlows,
    db: Db,
    asking: Asking,
    cursor: Annotated[str | None, Query(pattern=POSITION)] = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> Page[schemas.FlowRow]:
    found = search.page(db, asking.question(), int(cursor or layout.LAST_POSITION), limit)
    asking.audit(db, caller, "flows.search", cursor=cursor, rows=len(found.events))
    next_cursor = None if found.resume_at is None else str(found.resume_at)
    return Page[schemas.FlowRow](items=[views.row(*each) for each in found.events], next_cursor=next_cursor)


@router.get("/flows/export", summary="Download a search as CSV", response_class=StreamingResponse, responses=_CSV)
def export_flows(
    caller: ReadsFlows, db: Db, ctx: Ctx, asking: Asking, limit: Annotated[int, Query(ge=1, le=1_000_000)] = 1_000_000
) -> StreamingResponse:
    lines = service.export(ctx, asking.question(), limit)
    asking.audit(db, caller, "flows.export", limit=limit)
    return StreamingResponse(lines, 200, {"Content-Disposition": 'attachment; filename="flows.csv"'}, "text/csv")


@router.get("/flows/series", summary="Flows and bytes over time")
def get_flow_series(
    caller: ReadsFlows,
    db: Db,
    asking: Asking,
    by: schemas.FlowFacet | None = None,
    points: Annotated[int, Query(ge=1, le=1000)] = 150,
    exact: Exact = False,
) -> schemas.FlowSeries:
    question = asking.question(bounded=True)
    found = statistics.series(db, question, by, points, exact)
    if on_facets(question.tree) is None:
        asking.audit(db, caller, "flows.series", by=by)
    return found


@router.get("/flows/top", summary="The busiest names, clients, reasons or rules")
def get_flow_top(
    caller: ReadsFlows,
    db: Db,
    asking: Asking,
    by: schemas.FlowDimension = "name",
    measure: schemas.FlowMeasure = "flows",
    limit: Annotated[int, Query(ge=1, le=100)] = 10,
    exact: Exact = False,
) -> schemas.FlowTop:
    question = asking.question(bounded=True)
    found = statistics.top(db, question, by, measure, limit, exact)
    if by in ("name", "client") or on_facets(question.tree) is None:
        asking.audit(db, caller, "flows.top", by=by)
    return found


@router.get(
    "/flows/live",
    summary="Follow flows as server-sent events",
    response_class=EventStream,
    responses={200: {"model": schemas.LiveFlows, "description": "Messages named `flows`, each with this as its data."}},
)
def follow_flows(
    caller: ReadsFlows,
    db: Db,
    ctx: Ctx,
    filter: FilterText = "",
    seconds: Annotated[int, Query(ge=0, le=300, description="How long until the client must reconnect.")] = 30,
    last_event_id: Annotated[str | None, Header(pattern=POSITION)] = None,
) -> EventStream:
    tree, after = language.parse(filter), int(last_event_id or layout.newest(db))
    record(db, caller, "flows.live", filter=filter, after=after)
    headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    return EventStream(live.open_stream(ctx, tree, after, seconds), headers=headers)


@router.get("/flows/open", summary="List open flows, oldest first")
def list_open_flows(
    caller: ReadsFlows, db: Db, ctx: Ctx, filter: FilterText = "", limit: Annotated[int, Query(ge=1, le=1000)] = 100
) -> schemas.OpenFlows:
    found = service.open_flows(db, ctx, language.parse(filter), limit)
    record(db, caller, "flows.open", filter=filter, rows=len(found.items))
    return found


@router.delete("/flows/open/{id}", summary="End an open flow", status_code=204)
def end_flow(caller: ManagesFlows, db: Db, ctx: Ctx, id: Annotated[str, Path(pattern="^[0-9a-fA-F]{16}$")]) -> None:
    record(db, caller, "flows.end", id)
    service.end_flow(ctx, id)


@router.get("/flows/fields", summary="The fields of the filter language")
def list_flow_fields(_: ReadsFlows) -> schemas.FilterFields:
    return schemas.FilterFields(items=[schemas.FilterField.model_validate(f, from_attributes=True) for f in FIELDS])


@router.get("/flows/usage", summary="The log's size, reach and gaps")
def get_log_usage(_: ReadsFlows, db: Db, ctx: Ctx) -> schemas.LogUsage:
    return service.usage(db, ctx)


@router.post("/flows/erase", summary="Erase all flows of one client")
def erase_client(caller: ManagesFlows, db: Db, ctx: Ctx, erasure: schemas.Erasure) -> schemas.Erased:
    mapped = erasure.client.ipv4_mapped if isinstance(erasure.client, IPv6Address) else None
    address = str(mapped or ip_address(erasure.client.packed))
    count = retention.erase(db, ctx, address)
    named = pseudonym_of(ctx, address) if options.load(db, schemas.LogSettings).pseudonymise_clients else address
    record(db, caller, "flows.erase", named, flows=count, note=erasure.note)
    return schemas.Erased(flows=count)


@router.get("/flows/{id}", summary="One flow, with its handshakes, certificates and advice")
def get_flow(caller: ReadsFlows, db: Db, id: Annotated[int, Path(ge=0, le=layout.LAST_POSITION)]) -> schemas.FlowDetail:
    if (event := search.one(db, id)) is None:
        raise Problem(404, "not_found", "The log has no such flow. It may have expired.")
    record(db, caller, "flows.view", str(id))
    return views.detail(id, event)


@router.get("/settings/log", summary="The flow log's limits and privacy")
def get_log_settings(_: ReadsFlows, db: Db) -> schemas.LogSettings:
    return options.load(db, schemas.LogSettings)


@router.put("/settings/log", summary="Set the flow log's limits and privacy")
def put_log_settings(caller: Administers, db: Db, settings: schemas.LogSettings) -> schemas.LogSettings:
    layout.lock(db)  # once this answers, no batch is stored under the old settings
    before = options.load(db, schemas.LogSettings)
    options.store(db, settings)
    record(db, caller, "settings.log", before=before.model_dump(), after=settings.model_dump())
    return settings
