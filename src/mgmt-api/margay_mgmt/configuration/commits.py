"""Putting a document in force, and confirming or undoing that."""

import time
from copy import deepcopy
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any
from uuid import uuid4

from sqlalchemy.orm import Session

from margay_mgmt.access.guard import Caller
from margay_mgmt.audit.service import record
from margay_mgmt.configuration import changes, drafts, history, nodes, own_settings, service, trials, views
from margay_mgmt.configuration.admission import admits, listed
from margay_mgmt.configuration.documents import Tree, digest
from margay_mgmt.configuration.history import Head
from margay_mgmt.configuration.label import CommitKind, Label
from margay_mgmt.configuration.schemas import (
    CommitRequest,
    Committed,
    ConfigStatus,
    DraftCheck,
    Revision,
    RollbackRequest,
)
from margay_mgmt.configuration.service import COMPILE_SECONDS
from margay_mgmt.core.context import Context
from margay_mgmt.core.problems import Problem
from margay_mgmt.rollouts import service as rollouts

MAX_NAMED_FINDINGS = 20


def check(db: Session, ctx: Context, caller: Caller) -> DraftCheck:
    draft = drafts.read(db, ctx)
    checked = service.check(ctx, draft.document)
    return DraftCheck(
        etag=draft.etag,
        warnings=checked["warnings"],
        sensitive=checked["sensitive"],
        locks_out=not admits(draft.document, caller.address),
        may_commit=caller.can("config:write") and (caller.can("admin") or not checked["sensitive"]),
    )


def commit(db: Session, ctx: Context, caller: Caller, if_match: str | None, request: CommitRequest) -> Committed:
    draft = drafts.lock(db, ctx, if_match)
    if draft.row is None:
        refuse_while_pending(draft.head)
        raise Problem(409, "no_changes", "The draft is the same as the configuration in force.")
    return apply(db, ctx, caller, draft.head, "commit", draft.document, request)


def rollback(
    db: Session, ctx: Context, caller: Caller, if_match: str | None, number: int, request: RollbackRequest
) -> Committed:
    head = drafts.lock(db, ctx, if_match or "*").head
    document = history.find(db, number).document
    if document == head.running.document:
        raise Problem(409, "no_changes", f"Revision {number} is the same as the configuration in force.")
    comment = f"Back to revision {number}" + (f": {request.comment}" if request.comment else ".")
    request = request.model_copy(update={"comment": comment})
    return apply(db, ctx, caller, head, "rollback", document, request, consents=request.allow_sensitive)


def apply(
    db: Session,
    ctx: Context,
    caller: Caller,
    head: Head,
    kind: CommitKind,
    document: Tree,
    request: CommitRequest,
    consents: bool = True,
) -> Committed:
    """Puts `document` in force after `head`, which the caller has locked. Other edits stay in the draft."""
    refuse_while_pending(head)
    if ctx.in_fleet:
        nodes.lock(db, ctx)
        trials.settle(db, ctx)
    # Checked apart, because the audit row and the label name what is sensitive before it takes effect.
    checked = service.check(ctx, document)
    document, sensitive = checked["document"], checked["sensitive"]
    if sensitive:
        _require_consent(db, caller, kind, sensitive, consents)
    if request.confirm_seconds is None and not admits(document, caller.address):
        detail = f"management.clients would shut out your address, {caller.address}. Commit with confirm_seconds."
        raise Problem(422, "locks_out", detail, field="confirm_seconds")
    label = Label(
        id=uuid4().hex,
        kind=kind,
        time=datetime.now(UTC),
        author=caller.name,
        comment=request.comment,
        sensitive=sensitive,
    )
    record(
        db,
        caller,
        f"config.{kind}",
        history.target(head.revision.number + 1),
        comment=request.comment,
        confirm_seconds=request.confirm_seconds,
        sensitive=_first(sensitive),
        changes=changes.headlines(head.running.document, document),
    )
    if ctx.in_fleet:
        row = nodes.enrolled(db, ctx, head.revision)
        is_vetted = (row.revision, row.digest) == (head.revision.number, service.running(ctx).digest)
        number, seconds = head.revision.number + 1, request.confirm_seconds
        applied = nodes.put_in_force(ctx, row, number, document, label, seconds, partial(rollouts.now, db))
        kept = own_settings.overridden(head.running.document, document, row.own)
        applied["warnings"] += [f"this node keeps its own {name}" for name in kept]
    else:
        applied = _put_in_force(ctx, head, document, label, request.confirm_seconds)
    running = replace(
        head.running,
        document=document,
        digest=digest(document),
        serial=applied["serial"],
        managed=True,
        label=label,
        deadline=service.moment(applied["pending"]["deadline"]) if applied["pending"] else None,
    )
    head = Head(running, history.append(db, ctx, running, head.revision))
    rollout = None
    if ctx.in_fleet:
        head.revision.unvetted = not is_vetted
        number = head.revision.number
        rollout = rollouts.start(
            db, ctx, caller, "configuration", history.target(number), {"revision": number}, "Applied."
        )
    return Committed(
        revision=Revision.model_validate(head.revision),
        pending=views.pending(head),
        warnings=applied["warnings"],
        sensitive=sensitive,
        draft=views.summary(drafts.on(db, head)),
        rollout=rollout.id if rollout else None,
    )


def confirm(db: Session, ctx: Context, caller: Caller, number: int | None) -> ConfigStatus:
    head = _lock_pending(db, ctx, number)
    # A confirmation is the proof that management still works, so it cannot rest on a cached admission.
    if not admits(head.running.document, caller.address):
        raise Problem(403, "locks_out", f"The pending revision shuts out your address, {caller.address}.")
    record(db, caller, "config.confirm", history.target(head.revision.number))
    head.revision.state = "confirmed"
    # In a fleet each node tells its daemon, once this transaction has committed.
    if not ctx.in_fleet:
        ctx.daemon.ask("confirm", timeout=COMPILE_SECONDS, serial=head.running.serial)
    return views.status(drafts.on(db, Head(replace(head.running, deadline=None), head.revision)))


def revert(db: Session, ctx: Context, caller: Caller, number: int | None) -> ConfigStatus:
    head = _lock_pending(db, ctx, number)
    record(db, caller, "config.revert", history.target(head.revision.number))
    if ctx.in_fleet:
        head.revision.revert_asked = True
        trials.end_now(db, head.revision)
        return views.status(drafts.on(db, trials.settle(db, ctx, reverted_by=caller)))
    ctx.daemon.ask("revert", timeout=COMPILE_SECONDS, serial=head.running.serial)
    return views.status(drafts.on(db, history.reconcile(db, ctx, reverted_by=caller)))


def admit_every_client(db: Session, ctx: Context) -> list[str]:
    """For whoever is at the box: empties `management.clients`, and returns what it held."""
    rescuer = Caller("", "", "", frozenset({"admin"}), via="system")
    head = history.lock(db, ctx)
    networks = listed(head.running.document)
    if networks and head.running.deadline:
        revert(db, ctx, rescuer, None)
        head = history.lock(db, ctx)
    if listed(head.running.document):
        document = deepcopy(head.running.document)
        del document["management"]["clients"]
        apply(db, ctx, rescuer, head, "commit", document, CommitRequest(comment="The administrator was reset."))
    return networks


def refuse_while_pending(head: Head) -> None:
    if head.running.deadline:
        raise Problem(409, "pending", f"Revision {head.revision.number} waits to be confirmed. Confirm or revert it.")


def _put_in_force(ctx: Context, head: Head, document: Tree, label: Label, seconds: int | None) -> dict[str, Any]:
    applied = ctx.daemon.ask(
        "apply",
        timeout=COMPILE_SECONDS,
        document=document,
        base_serial=head.running.serial,
        label=label.text(),
        confirm_seconds=seconds,
        allow_sensitive=bool(label.sensitive),
    )
    service.remember(ctx, document, time.monotonic())
    return applied


def _lock_pending(db: Session, ctx: Context, number: int | None) -> Head:
    head = history.lock(db, ctx)
    if ctx.in_fleet:
        nodes.lock(db, ctx)
        head = trials.settle(db, ctx)
    revision = head.revision
    if ctx.in_fleet and head.running.deadline and trials.is_over(db, revision):
        raise Problem(409, "not_pending", f"Revision {revision.number} is being reverted.")
    if head.running.deadline is None:
        cause = f" {revision.comment}" if revision.kind == "revert" else ""
        raise Problem(409, "not_pending", f"No revision waits to be confirmed.{cause}")
    if number not in (None, revision.number):
        raise Problem(409, "not_pending", f"The pending revision is {revision.number}, not {number}.", field="revision")
    return head


def _require_consent(db: Session, caller: Caller, kind: CommitKind, sensitive: list[str], consents: bool) -> None:
    findings = "; ".join(_first(sensitive))
    if not caller.can("admin"):
        record(db, caller, "config.denied", kind, sensitive=_first(sensitive))
        # The refusal would roll the row back.
        db.commit()
        raise Problem(403, "sensitive", f"Only an administrator may do this: {findings}")
    if not consents:
        raise Problem(409, "sensitive", f"Set allow_sensitive to do this: {findings}", field="allow_sensitive")


def _first(findings: list[str]) -> list[str]:
    rest = len(findings) - MAX_NAMED_FINDINGS
    return [*findings[:MAX_NAMED_FINDINGS], f"and {rest} more"] if rest > 0 else findings
