"""Stored files on their way to the other nodes of a fleet. Whatever may hold a secret is sealed."""

import base64
import json
import re
from collections.abc import Iterator
from itertools import count

from sqlalchemy import delete, func, insert, select
from sqlalchemy.orm import Session

from margay_mgmt.core.context import Context
from margay_mgmt.core.problems import Problem
from margay_mgmt.files.models import FileRow, SharedFile, SharedPiece
from margay_mgmt.files.schemas import READABLE

REFERENCE = re.compile("stored:[0-9a-f]{64}")


def named_in(document: object) -> set[str]:
    return set(REFERENCE.findall(json.dumps(document)))


def publish(db: Session, ctx: Context, row: FileRow) -> str:
    """Copies a file of this node's daemon into the database. Returns its kind in the fleet."""
    db.execute(select(func.pg_advisory_xact_lock(func.hashtext(row.reference))))
    shared = db.get(SharedFile, row.reference, populate_existing=True)
    had_pieces, was_sealed = bool(shared and not shared.dropped_at), bool(shared and shared.kind not in READABLE)
    shared = shared or SharedFile(reference=row.reference)
    # Once a secret at any node, always a secret.
    if not was_sealed or row.kind not in READABLE or shared.kind == "unknown":
        shared.kind = row.kind
    shared.name, shared.uploaded_by, shared.uploaded_at = row.name, row.uploaded_by, row.uploaded_at
    shared.dropped_at = None
    db.add(shared)
    db.flush()
    is_sealed = shared.kind not in READABLE
    if had_pieces and is_sealed == was_sealed:
        return shared.kind
    db.execute(delete(SharedPiece).filter_by(reference=row.reference))
    for position, piece in enumerate(ctx.daemon.get_file(row.reference)):
        data = ctx.vault.seal(base64.b64encode(piece).decode()).encode() if is_sealed else piece
        db.execute(insert(SharedPiece).values(reference=row.reference, position=position, sealed=is_sealed, data=data))
    return shared.kind


def withdraw(db: Session, reference: str) -> None:
    """The row stays for a while, to tell the other nodes."""
    if shared := db.get(SharedFile, reference):
        shared.dropped_at = func.now()
        db.execute(delete(SharedPiece).filter_by(reference=reference))


def fetch(ctx: Context, document: object) -> bool:
    """Gives this node's daemon the files that `document` names. False if the fleet lacks one too."""
    wanted = named_in(document) if ctx.in_fleet else set()
    if wanted:
        wanted -= {file["reference"] for file in ctx.daemon.ask("files")["files"]}
    if not wanted:
        return True
    with ctx.sessions() as db:
        known = select(SharedFile.reference).where(SharedFile.reference.in_(wanted), SharedFile.dropped_at.is_(None))
        found = db.scalars(known).all()
        for reference in found:
            if ctx.daemon.put_file(_pieces(db, ctx, reference)).reference != reference:
                raise Problem(500, "damaged", f"The fleet's copy of {reference} does not match its name.")
    return len(found) == len(wanted)


def _pieces(db: Session, ctx: Context, reference: str) -> Iterator[bytes]:
    for position in count():
        one = select(SharedPiece.sealed, SharedPiece.data).filter_by(reference=reference, position=position)
        if (piece := db.execute(one).first()) is None:
            return
        yield base64.b64decode(ctx.vault.open(piece.data.decode())) if piece.sealed else piece.data
