from typing import Annotated

from fastapi import APIRouter, Path, Response

from margay_mgmt.access.guard import Administers
from margay_mgmt.audit.service import record
from margay_mgmt.captures import on_demand, service
from margay_mgmt.captures.schemas import Capture, CaptureRequest, CaptureStatus
from margay_mgmt.core.context import Ctx
from margay_mgmt.core.db import Db
from margay_mgmt.core.schemas import Page
from margay_mgmt.files.download import DOWNLOAD, download, leading
from margay_mgmt.files.lending import lend

router = APIRouter(tags=["captures"])

PCAPNG = "application/x-pcapng"
CaptureName = Annotated[str, Path(max_length=255, pattern=r"^[^/\x00]+$")]


@router.get("/captures", summary="List the mirror's files and the on-demand captures")
def list_captures(_: Administers, ctx: Ctx) -> Page[Capture]:
    return Page(items=service.captures(ctx))


@router.get("/captures/{name}", summary="Download a capture, which holds plaintext", **DOWNLOAD)
def download_capture(caller: Administers, db: Db, ctx: Ctx, name: CaptureName) -> Response:
    file, size = service.open_capture(ctx, name)
    record(db, caller, "capture.download", name, bytes=size)
    saved_as = name if name.endswith(".pcapng") else f"{name}.pcapng"
    if service.is_finished(ctx, name) and (lent := lend(ctx, ctx.state / "outputs" / name, saved_as, PCAPNG)):
        file.close()
        return lent
    return download(leading(file, size), saved_as, PCAPNG, size)


@router.get("/capture", summary="Show the latest on-demand capture")
def get_capture(_: Administers, ctx: Ctx) -> CaptureStatus:
    return on_demand.status(ctx)


@router.post("/capture", summary="Start capturing the plaintext of matching flows", status_code=201)
def start_capture(caller: Administers, db: Db, ctx: Ctx, request: CaptureRequest) -> CaptureStatus:
    return on_demand.start(db, ctx, caller, request)


@router.post("/capture/stop", summary="End the capture now, and keep its file")
def stop_capture(caller: Administers, db: Db, ctx: Ctx) -> CaptureStatus:
    return on_demand.stop(db, ctx, caller)
