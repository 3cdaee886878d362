from typing import Annotated

from fastapi import APIRouter, Path, Response

from margay_mgmt.access.guard import Administers, ReadsStatus
from margay_mgmt.ca.endpoints import FORMS, PEM
from margay_mgmt.core.context import Ctx
from margay_mgmt.core.db import Db
from margay_mgmt.core.schemas import Name, Page
from margay_mgmt.files.download import DOWNLOAD, download
from margay_mgmt.fleet_ca import schemas, service, views
from margay_mgmt.fleet_ca.schemas import FleetRoot

router = APIRouter(prefix="/fleet/ca", tags=["fleet"])

RootId = Annotated[int, Path(ge=1, lt=2**31)]


@router.get("", summary="List the fleet's roots, and each node's CA under them")
def list_fleet_roots(_: ReadsStatus, db: Db) -> Page[FleetRoot]:
    return Page(items=views.newest(db))


@router.post("/generate", summary="Make a root whose key this node keeps, and stage it", status_code=201)
def generate_fleet_root(caller: Administers, db: Db, ctx: Ctx, body: schemas.FleetRootOrder) -> FleetRoot:
    return service.generate(db, ctx, caller, body)


@router.post("/external", summary="Have each node make a request for your own CA to sign", status_code=201)
def stage_external_root(caller: Administers, db: Db, ctx: Ctx, body: schemas.ExternalRootOrder) -> FleetRoot:
    return service.stage_external(db, ctx, caller, body)


@router.get("/{id}/requests/{node}", summary="Download a node's certificate request", **DOWNLOAD)
def download_node_request(_: ReadsStatus, db: Db, id: RootId, node: Name) -> Response:
    return download(service.request_of(db, id, node), f"margay-{node}.csr", PEM)


@router.post("/{id}/answers", summary="Hand the nodes the certificates that your own CA signed")
def answer_node_requests(caller: Administers, db: Db, ctx: Ctx, id: RootId, body: schemas.Answers) -> FleetRoot:
    return service.answer(db, ctx, caller, id, body.files)


@router.get("/{id}/export", summary="Download a root's certificate or CRL", **DOWNLOAD)
def export_fleet_root(_: ReadsStatus, db: Db, id: RootId, format: schemas.FleetRootFormat = "pem") -> Response:
    ending, media_type = FORMS[format]
    return download(service.export(db, id, format), f"margay-fleet-root-{id}.{ending}", media_type)


@router.post("/{id}/activate", summary="Let the nodes, one by one, sign under a root")
def activate_fleet_root(
    caller: Administers, db: Db, ctx: Ctx, id: RootId, body: schemas.FleetActivation | None = None
) -> FleetRoot:
    return service.activate(db, ctx, caller, id, bool(body and body.force))


@router.post("/{id}/retire", summary="Destroy every key of a root that is not in use; this cannot be undone")
def retire_fleet_root(caller: Administers, db: Db, ctx: Ctx, id: RootId) -> FleetRoot:
    return service.retire(db, ctx, caller, id)
