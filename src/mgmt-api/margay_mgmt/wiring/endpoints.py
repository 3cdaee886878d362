from typing import Annotated

from fastapi import APIRouter, Path

from margay_mgmt.configuration.policy_endpoints import Edits, Read
from margay_mgmt.core.context import Ctx
from margay_mgmt.core.schemas import Page
from margay_mgmt.wiring import service
from margay_mgmt.wiring.schemas import Assignment, WiredPort

router = APIRouter(tags=["ports"])

PortName = Annotated[str, Path(min_length=1, max_length=128)]


@router.get("/wiring", summary="Each port with its role in the draft, and the roles that it cannot have")
def get_wiring(draft: Read, ctx: Ctx) -> Page[WiredPort]:
    return Page(items=service.wired(ctx, draft))


@router.put("/wiring/{port}", summary="Give a free port a role in the draft")
def assign_port(editor: Edits, ctx: Ctx, port: PortName, assignment: Assignment) -> Page[WiredPort]:
    draft, _ = editor.edit("port.assign", lambda document: service.assign(ctx, document, port, assignment))
    return Page(items=service.wired(ctx, draft))


@router.delete("/wiring/{port}", summary="Free a port in the draft, with its pair, output or loop", status_code=204)
def free_port(editor: Edits, port: PortName) -> None:
    editor.edit("port.free", lambda document: service.free(document, port))
