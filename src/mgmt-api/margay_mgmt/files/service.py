"""Uploads. The daemon keeps them by their SHA-256; the database says what each one is."""

import json
import secrets
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from typing import Any, BinaryIO

from sqlalchemy import Text, cast, delete, func, select
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.orm import Session

from margay_mgmt.access.guard import Caller
from margay_mgmt.audit.service import record
from margay_mgmt.configuration.models import ConfigDraft, ConfigRevision
from margay_mgmt.core.context import Context
from margay_mgmt.core.daemon import Refused, Stored
from margay_mgmt.core.limits import MIB
from margay_mgmt.core.problems import Problem
from margay_mgmt.files import schemas, sharing
from margay_mgmt.files.download import chunks
from margay_mgmt.files.models import FileRow, SharedFile
from margay_mgmt.files.schemas import FileKind, StoredFile
from margay_mgmt.trust import certificates

REFERENCE = sharing.REFERENCE
MAX_BYTES = {"list": 256 * MIB, "certificates": certificates.MAX_BYTES, "key": MIB, "password": 4096}
READABLE = schemas.READABLE
# Time to name an upload in the draft.
GRACE = timedelta(days=1)
_LOCK = int.from_bytes(b"files")


def upload(db: Session, ctx: Context, caller: Caller, kind: FileKind, name: str, body: BinaryIO) -> StoredFile:
    size = body.seek(0, 2)
    body.seek(0)
    if size == 0:
        raise Problem(422, "empty", "The file is empty.", field="body")
    if size > MAX_BYTES[kind]:
        raise Problem(413, "too_large", f"A file of this kind may be {MAX_BYTES[kind]:,} bytes.", field="body")
    stored = put(db, ctx, caller.name, kind, name, _prepared(kind, body))
    record(db, caller, "file.upload", stored.reference, kind=kind, name=name, bytes=size)
    return _describe(db.get(FileRow, (ctx.node, stored.reference)), stored._asdict() | {"in_use": False})


def put(db: Session, ctx: Context, by: str | None, kind: str, name: str, content: Iterable[bytes]) -> Stored:
    hold(db)
    stored = ctx.daemon.put_file(content)
    describe_as(db, ctx, stored.reference, kind, name, by, datetime.now(UTC))
    if ctx.in_fleet:
        row = db.get_one(FileRow, (ctx.node, stored.reference), populate_existing=True)
        row.kind = sharing.publish(db, ctx, row)
    return stored


def describe_as(db: Session, ctx: Context, reference: str, kind: str, name: str, by: str | None, at: datetime) -> None:
    latest = {"name": name, "uploaded_by": by, "uploaded_at": at}
    row = insert(FileRow).values(node=ctx.node, reference=reference, kind=kind, **latest)
    # Once a secret, always a secret.
    known_kind = func.coalesce(func.nullif(FileRow.kind, "unknown"), kind) if kind in READABLE else kind
    db.execute(row.on_conflict_do_update(index_elements=["node", "reference"], set_=latest | {"kind": known_kind}))


def hold(db: Session) -> None:
    """No file is dropped until this transaction ends."""
    db.execute(select(func.pg_advisory_xact_lock_shared(_LOCK)))


def try_lock(db: Session) -> bool:
    """Unless somebody holds the files, nobody can until this transaction ends."""
    return bool(db.scalar(select(func.pg_try_advisory_xact_lock(_LOCK))))


def listing(db: Session, ctx: Context) -> list[StoredFile]:
    known = rows(db, ctx)
    found = [_describe(known.get(file["reference"]), file) for file in ctx.daemon.ask("files")["files"]]
    return sorted(found, key=lambda file: file.uploaded_at or datetime.now(UTC), reverse=True)


def rows(db: Session, ctx: Context) -> dict[str, FileRow]:
    return {row.reference: row for row in db.scalars(select(FileRow).filter_by(node=ctx.node))}


def kind_of(db: Session, ctx: Context, reference: str) -> str | None:
    shared = select(SharedFile.kind).filter_by(reference=reference, dropped_at=None)
    kind: str | None = db.scalar(shared) if ctx.in_fleet else None
    return kind or db.scalar(select(FileRow.kind).filter_by(node=ctx.node, reference=reference))


def content(db: Session, ctx: Context, reference: str) -> Iterator[bytes]:
    kind = kind_of(db, ctx, reference)
    if kind is None:
        raise Problem(404, "not_found", "There is no such file.")
    if kind not in READABLE:
        raise Problem(403, "secret", "This file may hold a secret, so it cannot be read back.")
    sharing.fetch(ctx, reference)
    return ctx.daemon.get_file(reference)


def named_in(document: object) -> set[str]:
    return sharing.named_in(document)


def named_in_history(db: Session) -> set[str]:
    """By the draft or a kept revision."""
    found: set[str] = set()
    for document in (ConfigDraft.document, ConfigRevision.document):
        matches = func.regexp_matches(cast(document, Text), REFERENCE.pattern, "g")
        found.update(match[0] for match in db.scalars(select(matches).distinct()))
    return found


def drop_unnamed(ctx: Context) -> None:
    with ctx.sessions.begin() as db:
        if not try_lock(db):
            return
        now, known, wanted = datetime.now(UTC), rows(db, ctx), named_in_history(db)
        wanted.update(db.scalars(select(SharedFile.reference).filter_by(dropped_at=None)))
        for file in ctx.daemon.ask("files")["files"]:
            reference = file["reference"]
            row = known.pop(reference, None)
            if row is None:
                db.add(FileRow(node=ctx.node, reference=reference, kind="unknown", name="", uploaded_at=now))
            elif not file["in_use"] and reference not in wanted and row.uploaded_at < now - GRACE:
                _drop(db, ctx, row)
        db.execute(delete(FileRow).where(FileRow.node == ctx.node, FileRow.reference.in_(known)))


def remove(db: Session, ctx: Context, caller: Caller, reference: str) -> None:
    db.execute(select(func.pg_advisory_xact_lock(_LOCK)))
    row = db.get(FileRow, (ctx.node, reference))
    if row is None:
        raise Problem(404, "not_found", "There is no such file.")
    if reference in named_in_history(db) or not _drop(db, ctx, row, caller):
        raise Problem(409, "in_use", "The draft or a kept revision names this file.")
    sharing.withdraw(db, reference)


def _drop(db: Session, ctx: Context, row: FileRow, caller: Caller | None = None) -> bool:
    try:
        ctx.daemon.ask("drop_file", reference=row.reference)
    except Refused:
        return False
    record(db, caller, "file.drop", row.reference, name=row.name)
    db.delete(row)
    return True


def _prepared(kind: FileKind, body: BinaryIO) -> Iterable[bytes]:
    if kind == "certificates":
        # Written afresh, which leaves out any key that came with them.
        return [certificates.to_pem(certificates.read(body.read()))]
    if kind == "password":
        return [_salted(body.read())]
    if kind == "list":
        if b"PRIVATE KEY-----" in body.read(MIB).replace(b"\0", b""):
            raise Problem(422, "secret", "This file holds a private key, so it is not a list.", field="body")
        body.seek(0)
    return chunks(body)


def _salted(password: bytes) -> bytes:
    """A reference is a plain hash that many may see. A random blank line, which the daemon skips, defeats guessing."""
    try:
        text = password.decode(json.detect_encoding(password))
    except UnicodeDecodeError:
        raise Problem(422, "unreadable", "A password is UTF-8 or UTF-16 text.", field="body") from None
    return f"{text}\n{''.join(secrets.choice(' \t') for _ in range(128))}\n".encode()


def _describe(row: FileRow | None, file: dict[str, Any]) -> StoredFile:
    kind = row.kind if row else "unknown"
    told = {"kind": kind, "readable": kind in READABLE, "name": row.name if row else ""}
    when = {"uploaded_by": row and row.uploaded_by, "uploaded_at": row and row.uploaded_at}
    return StoredFile.model_validate(file | told | when)
