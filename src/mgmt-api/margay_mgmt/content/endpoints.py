from collections.abc import AsyncIterator
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request

from margay_mgmt.access.guard import ReadsConfig, WritesConfig
from margay_mgmt.audit.service import record
from margay_mgmt.content import service
from margay_mgmt.content.schemas import ContentFile, Folder, Inside
from margay_mgmt.core.context import Ctx
from margay_mgmt.core.db import Db
from margay_mgmt.core.limits import UPLOAD_DOC, body_limit
from margay_mgmt.core.schemas import Page

router = APIRouter(tags=["content"])


def _locate(ctx: Ctx, folder: Folder, path: Inside) -> Path:
    return service.locate(ctx, folder, path)


Place = Annotated[Path, Depends(_locate)]


async def _receive(request: Request, ctx: Ctx, _: Place) -> AsyncIterator[Path]:
    declared = request.headers.get("content-length", "")
    async with service.receive(ctx, request.stream(), int(declared) if declared.isdecimal() else 0) as draft:
        yield draft


# After the caller among an endpoint's parameters, so that nothing is stored for one who is refused.
Draft = Annotated[Path, Depends(_receive)]


@router.get("/content", summary="List the files that streams publish")
def list_content(
    _: ReadsConfig,
    ctx: Ctx,
    cursor: Annotated[str, Query(max_length=1024)] = "",
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> Page[ContentFile]:
    return service.listing(ctx, cursor, limit)


@router.put("/content/{folder}/{path:path}", summary="Publish a file, at once", openapi_extra=UPLOAD_DOC)
@body_limit(service.MAX_BYTES)
def put_content(caller: WritesConfig, file: Place, draft: Draft, db: Db, folder: Folder, path: Inside) -> ContentFile:
    record(db, caller, "content.put", f"{folder}/{path}", bytes=draft.stat().st_size)
    return service.publish(draft, file, folder, path)


@router.delete("/content/{folder}/{path:path}", summary="Withdraw a file", status_code=204)
def delete_content(caller: WritesConfig, file: Place, db: Db, folder: Folder, path: Inside) -> None:
    record(db, caller, "content.delete", f"{folder}/{path}")
    service.remove(file, path)
