from typing import Annotated

from fastapi import APIRouter, Path, Query

from margay_mgmt.access.guard import Administers, ReadsConfig, ReadsStatus, WritesConfig
from margay_mgmt.configuration.schemas import LARGEST_NUMBER
from margay_mgmt.core.context import Ctx
from margay_mgmt.core.db import Db
from margay_mgmt.core.limits import MIB, UPLOAD_DOC, Upload, body_limit
from margay_mgmt.core.schemas import Page
from margay_mgmt.rollouts import bundles, node_settings, service
from margay_mgmt.rollouts.schemas import NodeSettings, NodeSettingsChange, Rollout, RolloutKind, RolloutRetry

LARGEST_BUNDLE = 4096 * MIB

router = APIRouter(tags=["rollouts"])

Id = Annotated[int, Path(ge=1, le=LARGEST_NUMBER)]
NodeName = Annotated[str, Path(max_length=255)]


@router.get("/fleet/rollouts", summary="List the rollouts, the newest first")
def list_rollouts(
    _: ReadsStatus,
    db: Db,
    kind: RolloutKind | None = None,
    cursor: Annotated[int | None, Query(ge=1, le=LARGEST_NUMBER)] = None,
    limit: Annotated[int, Query(ge=1, le=200)] = 50,
) -> Page[Rollout]:
    rows = service.page(db, kind, cursor, limit + 1)
    items = [Rollout.model_validate(row) for row in rows[:limit]]
    return Page(items=items, next_cursor=str(items[-1].id) if len(rows) > limit else None)


@router.get("/fleet/rollouts/{id}", summary="Show how far a rollout has come at each node")
def get_rollout(_: ReadsStatus, db: Db, id: Id) -> Rollout:
    return Rollout.model_validate(service.find(db, id))


@router.post("/fleet/rollouts/{id}/retry", summary="Give another turn to the nodes that lack a rollout")
def retry_rollout(caller: WritesConfig, db: Db, ctx: Ctx, id: Id, body: RolloutRetry | None = None) -> Rollout:
    return Rollout.model_validate(service.retry(db, ctx, caller, id, bool(body and body.allow_sensitive)))


@router.post("/fleet/rollouts/{id}/cancel", summary="Let no further node begin its turn")
def cancel_rollout(caller: WritesConfig, db: Db, ctx: Ctx, id: Id) -> Rollout:
    return Rollout.model_validate(service.cancel(db, ctx, caller, id))


@router.put("/fleet/firmware", summary="Upgrade every node, one at a time", status_code=202, openapi_extra=UPLOAD_DOC)
@body_limit(LARGEST_BUNDLE)
def roll_out_firmware(
    caller: Administers,
    body: Upload,
    db: Db,
    ctx: Ctx,
    allow_downgrade: bool = False,
    drain_seconds: Annotated[int, Query(ge=0, le=86_400, description="How long a node waits for its flows.")] = 600,
) -> Rollout:
    return Rollout.model_validate(bundles.upload(db, ctx, caller, body, allow_downgrade, drain_seconds))


@router.get("/fleet/nodes/{name}/settings", summary="Show a node's revision, and the settings that are its own")
def get_node_settings(_: ReadsConfig, db: Db, ctx: Ctx, name: NodeName) -> NodeSettings:
    return node_settings.describe(db, ctx, name)


@router.put("/fleet/nodes/{name}/settings", summary="Replace the settings that are a node's own")
def set_node_settings(caller: Administers, db: Db, ctx: Ctx, name: NodeName, body: NodeSettingsChange) -> NodeSettings:
    node_settings.replace(db, ctx, caller, name, body.own)
    return node_settings.describe(db, ctx, name)
