"""Keeps a member's stored files the same as the fleet's, so that any console can show and use them."""

from contextlib import suppress
from datetime import timedelta

from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from margay_mgmt.configuration.models import NodeConfiguration
from margay_mgmt.core.context import Context
from margay_mgmt.core.daemon import Refused
from margay_mgmt.files import service, sharing
from margay_mgmt.files.models import FileRow, SharedFile
from margay_mgmt.files.schemas import READABLE

# How long a node that is away can still learn that a file was dropped. After that its own sweep drops it.
NOTICE = timedelta(days=30)


def sync(ctx: Context) -> None:
    if not ctx.in_fleet:
        return
    with ctx.sessions.begin() as db:
        service.hold(db)
        shared = {file.reference: file for file in db.scalars(select(SharedFile))}
        here = {file["reference"]: file["in_use"] for file in ctx.daemon.ask("files")["files"]}
        rows = service.rows(db, ctx)
        _hand_in(db, ctx, rows, here.keys() - shared.keys())
        for reference, file in shared.items():
            if file.dropped_at is None:
                _take(db, ctx, file, rows.get(reference), reference in here)
            elif (row := rows.get(reference)) and row.uploaded_at <= file.dropped_at and not here.get(reference):
                with suppress(Refused):
                    ctx.daemon.ask("drop_file", reference=reference)
                db.delete(row)


def withdraw_unnamed(ctx: Context) -> None:
    if not ctx.in_fleet:
        return
    with ctx.sessions.begin() as db:
        if not service.try_lock(db):
            return
        wanted = service.named_in_history(db) | sharing.named_in(db.scalars(select(NodeConfiguration.own)).all())
        old = select(SharedFile.reference).filter_by(dropped_at=None)
        for reference in set(db.scalars(old.where(SharedFile.uploaded_at < func.now() - service.GRACE))) - wanted:
            sharing.withdraw(db, reference)
        db.execute(delete(SharedFile).where(SharedFile.dropped_at < func.now() - NOTICE))


def _hand_in(db: Session, ctx: Context, rows: dict[str, FileRow], unshared: set[str]) -> None:
    """Files from before the fleet, if it names them. A node's own secrets stay here."""
    if not unshared:
        return
    for reference in sorted(unshared & service.named_in_history(db)):
        unknown = FileRow(reference=reference, kind="unknown", name="", uploaded_at=db.scalar(select(func.now())))
        sharing.publish(db, ctx, rows.get(reference, unknown))


def _take(db: Session, ctx: Context, file: SharedFile, row: FileRow | None, is_here: bool) -> None:
    if not is_here:
        sharing.fetch(ctx, file.reference)
    is_misjudged = row is not None and row.kind != file.kind and (row.kind == "unknown" or file.kind not in READABLE)
    if row is None or is_misjudged or row.uploaded_at < file.uploaded_at:
        service.describe_as(db, ctx, file.reference, file.kind, file.name, file.uploaded_by, file.uploaded_at)
