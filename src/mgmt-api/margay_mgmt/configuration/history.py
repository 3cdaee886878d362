"""History, kept in step with the daemon, whose revision is the truth. In a fleet the newest revision is."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from margay_mgmt.access.guard import Caller
from margay_mgmt.audit.service import record
from margay_mgmt.configuration import service
from margay_mgmt.configuration.documents import Tree
from margay_mgmt.configuration.models import ConfigDraft, ConfigRevision
from margay_mgmt.configuration.rebase import rebase
from margay_mgmt.configuration.service import Running
from margay_mgmt.core.context import Context
from margay_mgmt.core.daemon import Unavailable
from margay_mgmt.core.problems import Problem

KEPT_REVISIONS = 1000
MAX_CONFLICTS = 100
_LOCK = int.from_bytes(b"config")
_CAUSES = {
    "timeout": "was not confirmed in time",
    "restart": "was not confirmed before the daemon restarted",
    "request": "was reverted on request",
}


@dataclass(frozen=True)
class Head:
    """The revision in force, as the daemon and as history have it."""

    running: Running
    revision: ConfigRevision


def head(db: Session, ctx: Context) -> Head:
    """For readers, who wait for a writer only if history is behind."""
    if ctx.in_fleet:
        return _of_fleet(db) or lock(db, ctx)
    running, latest = service.running(ctx), _latest(db)
    if latest and _is_same(latest, running) and (latest.state == "pending") == (running.deadline is not None):
        return Head(running, latest)
    return lock(db, ctx)


def lock(db: Session, ctx: Context) -> Head:
    """Makes this the only writer until its transaction ends. Call it before writing any audit row."""
    db.execute(select(func.pg_advisory_xact_lock(_LOCK)))
    db.flush()
    db.expire_all()
    return (_of_fleet(db) if ctx.in_fleet else None) or reconcile(db, ctx)


def try_lock(db: Session) -> bool:
    db.flush()
    db.expire_all()
    return bool(db.scalar(select(func.pg_try_advisory_xact_lock(_LOCK))))


def reconcile(db: Session, ctx: Context, reverted_by: Caller | None = None) -> Head:
    """Records, under the lock, what the daemon did that history lacks."""
    running, latest = service.running(ctx), _latest(db)
    is_same = latest is not None and _is_same(latest, running)
    if latest and latest.state == "pending" and not (is_same and running.deadline):
        _settle(db, latest, running, is_same, reverted_by)
    if latest and is_same:
        return Head(running, latest)
    revision = append(db, ctx, running, latest)
    if reverted_by:
        revision.author = reverted_by.name
    else:
        detail = {"author": revision.author, "comment": revision.comment, "sensitive": revision.sensitive}
        action = f"config.{revision.kind}"
        record(db, None, action, target(revision.number), recovered=running.label is not None, **detail)
    return Head(running, revision)


def append(db: Session, ctx: Context, running: Running, latest: ConfigRevision | None) -> ConfigRevision:
    """Adds a revision after `latest`, and moves the draft on to it."""
    revision = ConfigRevision(
        number=latest.number + 1 if latest else 1,
        node=ctx.node,
        serial=running.serial,
        digest=running.digest,
        document=running.document,
        state="pending" if running.deadline else "applied",
        time=datetime.now(UTC),
        sensitive=[],
        deadline=running.deadline + _clock_offset(db) if running.deadline else None,
    )
    _describe(revision, running, latest)
    db.add(revision)
    db.flush()
    if latest:
        _carry_draft(db, latest, revision)
    db.flush()
    db.execute(delete(ConfigRevision).where(ConfigRevision.number <= revision.number - KEPT_REVISIONS))
    return revision


def find(db: Session, number: int) -> ConfigRevision:
    revision = db.get(ConfigRevision, number)
    if revision is None:
        raise Problem(404, "not_found", f"There is no revision {number}. The last {KEPT_REVISIONS} are kept.")
    return revision


def document_before(db: Session, number: int) -> Tree:
    previous = db.get(ConfigRevision, number - 1)
    return previous.document if previous else {}


def page(db: Session, before: int | None, limit: int) -> list[ConfigRevision]:
    query = select(ConfigRevision).order_by(ConfigRevision.number.desc()).limit(limit)
    return list(db.scalars(query if before is None else query.where(ConfigRevision.number < before)))


def catch_up(db: Session, ctx: Context) -> None:
    """For readers of the past, which stays readable while the daemon is down."""
    with suppress(Unavailable):
        head(db, ctx)


def target(number: int) -> str:
    return f"revision {number}"


def _latest(db: Session) -> ConfigRevision | None:
    return next(iter(page(db, None, 1)), None)


def _of_fleet(db: Session) -> Head | None:
    """As a daemon would show it that had no settings of its own."""
    latest = _latest(db)
    if latest is None:
        return None
    deadline = (latest.deadline or latest.time) - _clock_offset(db) if latest.state == "pending" else None
    running = Running(latest.document, latest.digest, latest.serial, latest.kind != "seed", None, deadline, None)
    return Head(running, latest)


def _clock_offset(db: Session) -> timedelta:
    """How far the database's clock is ahead of this node's."""
    theirs: datetime = db.execute(select(func.clock_timestamp())).scalar_one()
    return theirs - datetime.now(UTC)


def _is_same(revision: ConfigRevision, running: Running) -> bool:
    if revision.serial != running.serial:
        return False
    return revision.commit_id == running.label.id if running.label else revision.digest == running.digest


def _settle(db: Session, pending: ConfigRevision, running: Running, is_same: bool, reverted_by: Caller | None) -> None:
    if running.last_revert and running.last_revert.serial == pending.serial:
        pending.state = "reverted"
        if not (running.revert or reverted_by):
            # A later revision hides the revert, which therefore gets no revision of its own.
            record(db, None, "config.revert", target(pending.number), cause=running.last_revert.cause)
    elif is_same or running.serial > pending.serial:
        pending.state = "confirmed"
        record(db, None, "config.confirm", target(pending.number), recovered=True)
    else:
        # The daemon's state was replaced, or it went back to its file.
        pending.state = "reverted"


def _describe(revision: ConfigRevision, running: Running, latest: ConfigRevision | None) -> None:
    if label := running.label:
        revision.commit_id, revision.kind, revision.time = label.id, label.kind, label.time
        revision.author, revision.comment, revision.sensitive = label.author, label.comment, label.sensitive
    elif not running.managed:
        revision.kind, revision.comment = "seed", "Read from the daemon's file and flags."
    elif revert := running.revert:
        revision.kind, revision.time = "revert", revert.time
        if latest is None or latest.serial != revert.serial:
            revision.comment = "A change that history lacks was undone."
        elif latest.state == "reverted":
            revision.comment = f"Revision {latest.number} {_CAUSES.get(revert.cause, 'was reverted')}."
        else:
            latest.state = "reverted"
            revision.comment = f"Revision {latest.number} could not be loaded when the daemon started."
    else:
        revision.kind, revision.comment = "external", "Applied through the control socket."


def _carry_draft(db: Session, old: ConfigRevision, new: ConfigRevision) -> None:
    draft = db.get(ConfigDraft, old.number)
    base = old.document
    if old.state == "reverted":
        # Measured from the revision before, the edits that were undone count as the draft's again.
        base = document_before(db, old.number) or new.document
        if draft is None:
            draft = ConfigDraft(base=old.number, document=old.document, updated_at=old.time, editors=[], conflicts=[])
            db.add(draft)
            db.flush()
        draft.returned_from = old.number
        if old.author and old.author not in draft.editors:
            draft.editors = [old.author, *draft.editors]
    if draft is None:
        return
    document, conflicts = rebase(base, draft.document, new.document)
    if document == new.document:
        db.delete(draft)
    else:
        draft.base, draft.document = new.number, document
        draft.conflicts = list(dict.fromkeys(draft.conflicts + conflicts))[:MAX_CONFLICTS]
