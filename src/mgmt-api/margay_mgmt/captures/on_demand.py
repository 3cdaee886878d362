"""The on-demand capture, of which the daemon runs one at a time."""

from sqlalchemy.orm import Session

from margay_mgmt.access.guard import Caller
from margay_mgmt.audit.attempt import attempt
from margay_mgmt.captures.schemas import CaptureRequest, CaptureStatus
from margay_mgmt.core.context import Context
from margay_mgmt.core.problems import Problem


def status(ctx: Context, timeout: float = 10) -> CaptureStatus:
    return CaptureStatus.model_validate(ctx.daemon.ask("capture_status", timeout=timeout))


def start(db: Session, ctx: Context, caller: Caller, request: CaptureRequest) -> CaptureStatus:
    fields = request.model_dump(mode="json")
    with attempt(db, caller, "capture.start", **fields):
        return CaptureStatus.model_validate(ctx.daemon.ask("capture_start", **fields))


def stop(db: Session, ctx: Context, caller: Caller) -> CaptureStatus:
    capture = status(ctx).capture
    if capture is None or capture.state != "running":
        raise Problem(409, "not_running", "No capture is running.")
    with attempt(db, caller, "capture.stop", capture.file):
        return CaptureStatus.model_validate(ctx.daemon.ask("capture_stop"))
