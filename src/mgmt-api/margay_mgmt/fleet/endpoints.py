import contextlib
from collections.abc import Iterator

from fastapi import APIRouter, Request

from margay_mgmt.access.guard import Address, Administers, ReadsStatus, WritesConfig
from margay_mgmt.core import membership
from margay_mgmt.core.context import Context, Ctx, as_member
from margay_mgmt.core.db import Db
from margay_mgmt.core.problems import Problem
from margay_mgmt.fleet import draining, founding, joining, service, tokens
from margay_mgmt.fleet.schemas import (
    Enrolment,
    EnrolmentRequest,
    FleetFounding,
    FleetInfo,
    FleetJoining,
    IssuedJoinToken,
    NewJoinToken,
    NodeName,
    node_url,
)

router = APIRouter(prefix="/fleet", tags=["fleet"])


@router.get("", summary="Show the fleet's nodes")
def get_fleet(_: ReadsStatus, ctx: Ctx) -> FleetInfo:
    return service.describe(ctx)


@router.post("", summary="Found a fleet: move this box's accounts, revisions and logs to an external PostgreSQL")
def found_fleet(caller: Administers, ctx: Ctx, request: Request, body: FleetFounding) -> FleetInfo:
    site = membership.Login(**body.database.model_dump())
    with _switching(request, ctx):
        founding.found(ctx, caller, site, body.name or ctx.node, body.url or _own_url(request))
    return service.describe(request.app.state.ctx)


@router.post("/tokens", status_code=201, summary="Make a token with which one node can join")
def create_join_token(caller: Administers, db: Db, ctx: Ctx, body: NewJoinToken | None = None) -> IssuedJoinToken:
    return tokens.issue(db, ctx, caller, body or NewJoinToken())


@router.post("/join", summary="Join a fleet, whose accounts and configuration replace this box's")
def join_fleet(caller: Administers, ctx: Ctx, request: Request, body: FleetJoining) -> FleetInfo:
    with _switching(request, ctx):
        joining.join(ctx, caller, body, body.url or _own_url(request))
    return service.describe(request.app.state.ctx)


@router.post("/enrolments", summary="Redeem a token. The joining node calls this by itself")
def enrol_node(db: Db, ctx: Ctx, address: Address, body: EnrolmentRequest) -> Enrolment:
    return tokens.redeem(db, ctx, address, body)


@router.post("/nodes/{name}/revoke", summary="Shut a node out of the fleet, for good")
def revoke_node(caller: Administers, ctx: Ctx, name: NodeName) -> FleetInfo:
    service.revoke(ctx, caller, name)
    return service.describe(ctx)


@router.post("/nodes/{name}/drain", status_code=202, summary="Tell a node to send new flows to the others")
def order_drain(caller: WritesConfig, ctx: Ctx, name: NodeName) -> FleetInfo:
    draining.order(ctx, caller, name, "drain")
    return service.describe(ctx)


@router.post("/nodes/{name}/rejoin", status_code=202, summary="Tell a node to take new flows again")
def order_rejoin(caller: WritesConfig, ctx: Ctx, name: NodeName) -> FleetInfo:
    draining.order(ctx, caller, name, "rejoin")
    return service.describe(ctx)


def _own_url(request: Request) -> str:
    try:
        return node_url(f"https://{request.headers.get('host', '')}")
    except ValueError:
        raise Problem(422, "invalid", "Say where other nodes reach this one.", "url") from None


@contextlib.contextmanager
def _switching(request: Request, ctx: Context) -> Iterator[None]:
    """Once the membership is written, requests use the fleet's database. The jobs' process notices by itself."""
    try:
        yield
    finally:
        if not request.app.state.ctx.in_fleet and (member := membership.read(ctx.folder)):
            request.app.state.ctx = as_member(ctx, member)
