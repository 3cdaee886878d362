"""A commit that waits to be confirmed, in a fleet. Each daemon has its own timer; this only spreads the outcome."""

from dataclasses import replace
from datetime import timedelta

from sqlalchemy import select
from sqlalchemy.orm import Session

from margay_mgmt.access.guard import Caller
from margay_mgmt.audit.service import record
from margay_mgmt.configuration import history, nodes, own_settings, service
from margay_mgmt.configuration.documents import Tree, digest
from margay_mgmt.configuration.history import Head
from margay_mgmt.configuration.models import ConfigRevision, NodeConfiguration
from margay_mgmt.configuration.service import COMPILE_SECONDS, Revert, Running
from margay_mgmt.core.context import Context
from margay_mgmt.rollouts import service as rollouts

# How long the others wait for a node that can say what a revert has kept off.
GRACE = timedelta(seconds=15)


def settle(db: Session, ctx: Context, reverted_by: Caller | None = None) -> Head:
    """Under history's lock and this node's: follows a confirmation or a revert, and records a revert that is due."""
    head = history.head(db, ctx)
    row, running = nodes.enrolled(db, ctx, head.revision), service.running(ctx)
    tried = db.get(ConfigRevision, row.trial_revision) if row.trial_revision else None
    is_running = running.serial == row.trial_serial
    if tried and is_running and tried.state == "confirmed":
        if running.deadline:
            ctx.daemon.ask("confirm", timeout=COMPILE_SECONDS, serial=running.serial)
        nodes.note(row, tried.number, replace(running, deadline=None))
    elif not (tried and is_running and tried.state == "pending" and not is_over(db, tried)):
        # Also a trial that a lost process or transaction left behind.
        if running.deadline and running.label:
            ctx.daemon.ask("revert", timeout=COMPILE_SECONDS, serial=running.serial)
            running = service.running(ctx)
        if tried and tried.state == "pending":
            _report_revert(db, ctx, head, row, running, reverted_by)
        row.trial_revision = row.trial_serial = None
    if head.revision.state == "pending" and is_over(db, head.revision) and not _awaits_witness(db, head.revision):
        _append_revert(db, ctx, head, history.document_before(db, head.revision.number), "timeout", reverted_by)
    return history.head(db, ctx)


def is_over(db: Session, revision: ConfigRevision) -> bool:
    return revision.deadline is None or revision.deadline <= rollouts.now(db)


def end_now(db: Session, revision: ConfigRevision) -> None:
    if not is_over(db, revision):
        revision.deadline = rollouts.now(db)


def _report_revert(
    db: Session, ctx: Context, head: Head, row: NodeConfiguration, running: Running, reverted_by: Caller | None
) -> None:
    """One node's revert is the fleet's. A witness's document becomes the fleet's too, with what its daemon kept off."""
    end_now(db, head.revision)
    revert = running.revert
    if revert and revert.serial == row.trial_serial and _is_witness(row, head.revision):
        before = history.document_before(db, head.revision.number)
        document = own_settings.for_fleet(running.document, before, row.applied_own)
        cause = "timeout" if revert.cause == "request" and not head.revision.revert_asked else revert.cause
        nodes.note(row, head.revision.number + 1, running)
        _append_revert(db, ctx, head, document, cause, reverted_by, done_here="Reverted.")


def _is_witness(row: NodeConfiguration, pending: ConfigRevision) -> bool:
    """Whether the node went to the pending revision straight from the one before it."""
    return (row.trial_revision, row.revision) == (pending.number, pending.number - 1) and row.digest is not None


def _awaits_witness(db: Session, pending: ConfigRevision) -> bool:
    is_early = pending.deadline is not None and rollouts.now(db) < pending.deadline + GRACE
    return is_early and any(_is_witness(row, pending) for row in db.scalars(select(NodeConfiguration)))


def _append_revert(
    db: Session,
    ctx: Context,
    head: Head,
    document: Tree,
    cause: str,
    reverted_by: Caller | None,
    done_here: str | None = None,
) -> None:
    pending = head.revision
    pending.state = "reverted"
    revert = Revert(pending.serial, rollouts.now(db), "request" if pending.revert_asked else cause)
    restored = Running(document, digest(document), pending.serial + 1, True, None, None, revert)
    revision = history.append(db, ctx, restored, pending)
    if reverted_by:
        revision.author = reverted_by.name
    elif not pending.revert_asked:
        record(db, None, "config.revert", history.target(revision.number), comment=revision.comment)
    plan = {"revision": revision.number}
    rollouts.start(db, ctx, reverted_by, "configuration", history.target(revision.number), plan, done_here)
