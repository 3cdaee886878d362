"""Putting a backup back. The database changes in one transaction, and the configuration is on trial until the end."""

from typing import BinaryIO

from sqlalchemy.orm import Session

from margay_mgmt.access import service as access
from margay_mgmt.access.guard import Caller
from margay_mgmt.audit.attempt import attempt
from margay_mgmt.audit.service import record
from margay_mgmt.backups import accounts, archive, configuration, envelope, logs, machine_paths, ports, service
from margay_mgmt.backups.records import Manifest
from margay_mgmt.backups.schemas import RestoreChoices, Restored
from margay_mgmt.ca import service as ca
from margay_mgmt.configuration import commits, drafts, history
from margay_mgmt.configuration.admission import admits
from margay_mgmt.configuration.documents import Tree, sparse
from margay_mgmt.configuration.schemas import CommitRequest, Revision
from margay_mgmt.configuration.service import COMPILE_SECONDS
from margay_mgmt.core import options
from margay_mgmt.core.context import Context
from margay_mgmt.core.paths import write_whole
from margay_mgmt.core.problems import Problem
from margay_mgmt.fleet.nodes import require_lone
from margay_mgmt.flows.privacy import RESTORED_KEY

# Longer than the signer may take over the CAs.
TRIAL_SECONDS = 300


def restore(
    db: Session, ctx: Context, caller: Caller, source: BinaryIO, passphrase: str, choices: RestoreChoices
) -> Restored:
    require_lone(ctx, "A backup cannot be restored onto a node of a fleet. Restore it onto a box that is in none.")
    with (
        attempt(db, caller, "backup.restore", **choices.model_dump(include=set(RestoreChoices.model_fields))),
        service.turn(db),
        archive.reading(source, passphrase, ctx.folder) as saved,
    ):
        manifest = next(saved.records(service.MANIFEST, Manifest), None)
        if manifest is None:
            raise envelope.damaged("its manifest is empty")
        result = Restored(created_at=manifest.created_at, node=manifest.node)
        is_new = _claim(db, caller)
        commits.refuse_while_pending(history.lock(db, ctx))
        if choices.configuration:
            ports.remap(ctx, manifest, choices.port_map, result.warnings)
            configuration.restore_files(db, ctx, saved, manifest, result)
            configuration.restore_history(db, saved, is_new, result)
        logs.restore(db, ctx.node, saved, manifest, is_new, result)
        accounts.restore(db, ctx, caller, saved, is_new, result)
        db.flush()
        trial = None
        with ports.traffic_restored(ctx, manifest.traffic if choices.configuration else None, result.warnings):
            if choices.configuration:
                trial = _try_configuration(db, ctx, caller, saved, manifest, choices, result)
            _restore_cas(ctx, manifest, passphrase, trial, result)
        if trial and choices.confirm_seconds is None:
            commits.confirm(db, ctx, caller, trial.number)
        if is_new or result.flows:
            write_whole(ctx.folder / RESTORED_KEY, bytes.fromhex(manifest.pseudonym_key))
        record(db, caller, "backup.restored", **result.model_dump())
        return result


def _claim(db: Session, caller: Caller) -> bool:
    """Whether the box has no account yet. The set-up code is then spent."""
    access.lock_accounts(db)
    is_new = access.needs_setup(db)
    if is_new:
        options.store(db, access.SetupCode())
    elif caller.user_id is None:
        raise Problem(409, "already_set_up", "An account exists already. Sign in.")
    return is_new


def _try_configuration(
    db: Session,
    ctx: Context,
    caller: Caller,
    saved: archive.Reader,
    manifest: Manifest,
    choices: RestoreChoices,
    result: Restored,
) -> Revision | None:
    head = history.lock(db, ctx)
    document = configuration.adapted(db, ctx, caller, saved, manifest, head.running.document, choices, result)
    if not machine_paths.remove_foreign(ctx, document, head.running.document, result.warnings):
        _leave_in_draft(db, ctx, caller, document, result)
        return None
    document = sparse(document)
    if document == head.running.document:
        return None
    if choices.confirm_seconds is None and not admits(document, caller.address):
        detail = f"The backup's management.clients would shut out {caller.address}. Restore with confirm_seconds."
        raise Problem(422, "locks_out", detail, field="confirm_seconds")
    request = CommitRequest(
        comment=f"Restored from the backup of {manifest.created_at:%Y-%m-%d %H:%M} UTC.",
        confirm_seconds=choices.confirm_seconds or TRIAL_SECONDS,
    )
    committed = commits.apply(db, ctx, caller, head, "rollback", document, request, consents=choices.allow_sensitive)
    result.revision = committed.revision.number
    result.warnings += committed.warnings + committed.sensitive
    return committed.revision


def _leave_in_draft(db: Session, ctx: Context, caller: Caller, document: Tree, result: Restored) -> None:
    """A policy with parts missing could decrypt what it used to spare, so a person has to commit it."""
    if drafts.lock(db, ctx, "*").row:
        outcome = "is left out, because the draft has edits: commit or discard them, and restore again"
    else:
        result.in_draft = drafts.replace(db, ctx, caller, "*", "config.import", document).row is not None
        outcome = "waits in the draft: supply what it lacks, and commit it" if result.in_draft else "is unchanged"
    result.warnings.append(f"the configuration {outcome}")


def _restore_cas(ctx: Context, manifest: Manifest, passphrase: str, trial: Revision | None, result: Restored) -> None:
    """Last, because it cannot be undone, and because the configuration may hold a token's PIN."""
    try:
        reply = ca.ask(ctx, "restore", data=manifest.cas, passphrase=passphrase)
    except Problem:
        if trial:
            ctx.daemon.ask("revert", timeout=COMPILE_SECONDS, serial=trial.serial)
        raise
    result.cas = reply["restored"]
    result.warnings += reply["warnings"]
