from typing import Annotated

from fastapi import APIRouter, Body, Path

from margay_mgmt.access.guard import ReadsStatus, WritesConfig
from margay_mgmt.balancer import service, switches, tables
from margay_mgmt.balancer.schemas import (
    BackendSwitch,
    BackendTable,
    BalancerStatus,
    DraftPool,
    DraftVirtualServer,
    PoolTable,
    ServerTable,
    Switched,
    VirtualServerSwitch,
)
from margay_mgmt.configuration import named
from margay_mgmt.configuration.policy_endpoints import Edits, Read
from margay_mgmt.core.context import Ctx
from margay_mgmt.core.db import Db
from margay_mgmt.core.schemas import Page

router = APIRouter(tags=["balancer"])

Name = Annotated[str, Path(min_length=1, max_length=128)]
Address = Annotated[str, Path(min_length=1, max_length=128, description="Like `192.0.2.1:80` or `[2001:db8::1]:80`.")]


@router.get("/status/balancer", summary="The state of each virtual server, pool and backend in force")
def get_balancer_status(_: ReadsStatus, ctx: Ctx) -> BalancerStatus:
    return service.status(ctx)


@router.get("/virtual-servers", summary="List the draft's virtual servers, and how each stands")
def list_virtual_servers(draft: Read, ctx: Ctx) -> Page[DraftVirtualServer]:
    return Page(items=list(service.servers(ctx, draft).values()))


@router.get("/virtual-servers/{name}", summary="Show a virtual server")
def get_virtual_server(draft: Read, ctx: Ctx, name: Name) -> DraftVirtualServer:
    return service.server(ctx, draft, name)


@router.put("/virtual-servers/{name}", summary="Add a virtual server to the draft, or replace it")
def put_virtual_server(
    editor: Edits, ctx: Ctx, name: Name, table: Annotated[ServerTable, Body()]
) -> DraftVirtualServer:
    draft, _ = editor.edit("virtual_server.put", lambda document: service.put_server(ctx, document, name, table))
    return service.server(ctx, draft, name)


@router.delete("/virtual-servers/{name}", summary="Remove a virtual server from the draft", status_code=204)
def remove_virtual_server(editor: Edits, name: Name) -> None:
    editor.edit("virtual_server.remove", lambda document: named.remove(document, "virtual_servers", name))


@router.put("/virtual-servers/{name}/state", summary="Enable or disable a virtual server at once")
def switch_virtual_server(caller: WritesConfig, db: Db, ctx: Ctx, name: Name, asked: VirtualServerSwitch) -> Switched:
    return switches.server(db, ctx, caller, name, asked)


@router.get("/pools", summary="List the draft's pools, and how their backends stand")
def list_pools(draft: Read, ctx: Ctx) -> Page[DraftPool]:
    return Page(items=list(service.pools(ctx, draft).values()))


@router.get("/pools/{name}", summary="Show a pool")
def get_pool(draft: Read, ctx: Ctx, name: Name) -> DraftPool:
    return service.pool(ctx, draft, name)


@router.put("/pools/{name}", summary="Add a pool to the draft, or replace it")
def put_pool(editor: Edits, ctx: Ctx, name: Name, table: Annotated[PoolTable, Body()]) -> DraftPool:
    draft, _ = editor.edit("pool.put", lambda document: named.put(document, "pools", named.called(name, table)))
    return service.pool(ctx, draft, name)


@router.delete("/pools/{name}", summary="Remove a pool from the draft", status_code=204)
def remove_pool(editor: Edits, name: Name) -> None:
    editor.edit("pool.remove", lambda document: tables.remove_pool(document, name))


@router.put("/pools/{name}/backends/{address}", summary="Add a backend to a pool of the draft, or replace it")
def put_backend(
    editor: Edits, ctx: Ctx, name: Name, address: Address, table: Annotated[BackendTable, Body()]
) -> DraftPool:
    draft, _ = editor.edit("backend.put", lambda document: tables.put_backend(document, name, address, table))
    return service.pool(ctx, draft, name)


@router.delete("/pools/{name}/backends/{address}", summary="Remove a backend from the draft", status_code=204)
def remove_backend(editor: Edits, name: Name, address: Address) -> None:
    editor.edit("backend.remove", lambda document: tables.remove_backend(document, name, address))


@router.put("/pools/{name}/backends/{address}/state", summary="Drain, disable or enable a backend at once")
def switch_backend(
    caller: WritesConfig, db: Db, ctx: Ctx, name: Name, address: Address, asked: BackendSwitch
) -> Switched:
    return switches.backend(db, ctx, caller, name, address, asked)
