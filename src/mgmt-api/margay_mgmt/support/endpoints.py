import hashlib
from datetime import UTC, datetime

from fastapi import APIRouter, Response

from margay_mgmt.access.guard import Administers
from margay_mgmt.audit.service import record
from margay_mgmt.core.context import Ctx
from margay_mgmt.core.db import Db
from margay_mgmt.files.download import DOWNLOAD, download
from margay_mgmt.support import bundle

router = APIRouter(tags=["support"])


@router.post("/support-bundle", summary="Download the box's state, without secrets or browsing history", **DOWNLOAD)
def create_support_bundle(caller: Administers, db: Db, ctx: Ctx) -> Response:
    now = datetime.now(UTC)
    name, content = f"{bundle.name_at(now)}.tar.gz", bundle.make(ctx, now)
    record(db, caller, "support.bundle", name, sha256=hashlib.sha256(content).hexdigest())
    return download(content, name, "application/gzip")
