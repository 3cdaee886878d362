"""A firmware bundle on its way through the database. Each node checks the signature for itself."""

from collections.abc import AsyncIterator
from datetime import timedelta
from itertools import count
from typing import BinaryIO, Literal

from pydantic import BaseModel, Field, ValidationError
from sqlalchemy import delete, func, insert, select
from sqlalchemy.orm import Session

from margay_mgmt.access.roles import Caller
from margay_mgmt.audit.service import record
from margay_mgmt.core.context import Context
from margay_mgmt.core.problems import Problem
from margay_mgmt.files.download import chunks
from margay_mgmt.rollouts import service
from margay_mgmt.rollouts.models import BundlePiece, Rollout, Step

MAGIC = b"MARGAY FIRMWARE\n"
LONGEST_LINE = 64 * 1024
# For a retry, and for nodes that were away.
KEPT = timedelta(days=7)


class Manifest(BaseModel):
    kind: Literal["bundle"]
    version: str = Field(pattern=r"^[0-9A-Za-z.+-]{1,128}$")
    size: int


class Plan(BaseModel):
    format: Literal[1] = 1
    length: int
    allow_downgrade: bool
    drain_seconds: int


def upload(
    db: Session, ctx: Context, caller: Caller, body: BinaryIO, allow_downgrade: bool, drain_seconds: int
) -> Rollout:
    service.require_fleet(ctx)
    manifest = _manifest(body)
    plan = Plan(length=body.seek(0, 2), allow_downgrade=allow_downgrade, drain_seconds=drain_seconds)
    service.lock(db, "firmware")
    earlier = service.newest(db, "firmware")
    if earlier and (earlier.state == "running" or any(step.state == "running" for step in earlier.steps)):
        raise Problem(409, "busy", f"Release {earlier.target} is being rolled out. Wait for that, or cancel it.")
    db.execute(delete(BundlePiece))
    rollout = service.start(db, ctx, caller, "firmware", manifest.version, plan.model_dump())
    body.seek(0)
    for position, data in enumerate(chunks(body)):
        db.execute(insert(BundlePiece).values(rollout=rollout.id, position=position, data=data))
    record(db, caller, "rollout.firmware", manifest.version, id=rollout.id, **plan.model_dump(exclude={"format"}))
    return rollout


async def pieces(ctx: Context, rollout: int) -> AsyncIterator[bytes]:
    """It blocks, so it is for an event loop of its own."""
    for position in count():
        with ctx.sessions() as db:
            data = db.scalar(select(BundlePiece.data).filter_by(rollout=rollout, position=position))
        if data is None:
            return
        yield data


def drop_spent(ctx: Context) -> None:
    if not ctx.in_fleet:
        return
    with ctx.sessions.begin() as db:
        if (number := db.scalar(select(BundlePiece.rollout).limit(1))) is None:
            return
        service.lock(db, "firmware")
        rollout = service.find(db, number)
        states = set(db.scalars(select(Step.state).filter_by(rollout=number)))
        if rollout.ended_at is None or "running" in states:
            return
        if states <= {"done", "skipped"} or db.scalar(select(func.now() - KEPT > rollout.ended_at)):
            db.execute(delete(BundlePiece).filter_by(rollout=number))


def _manifest(body: BinaryIO) -> Manifest:
    """Catches the wrong file before any node is drained for it."""
    magic, line, _signature = (body.readline(LONGEST_LINE) for _ in range(3))
    try:
        manifest = Manifest.model_validate_json(line) if magic == MAGIC else None
    except ValidationError:
        manifest = None
    if manifest is None:
        raise Problem(422, "not_a_bundle", "This is not a firmware bundle.", field="body")
    start = body.tell()
    if body.seek(0, 2) - start < manifest.size:
        raise Problem(422, "truncated", "The bundle ends early.", field="body")
    return manifest
