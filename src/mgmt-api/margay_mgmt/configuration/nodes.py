"""This node's daemon as a member of a fleet: what it has taken, and putting a revision in force here."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from margay_mgmt.configuration import own_settings, service
from margay_mgmt.configuration.documents import Tree
from margay_mgmt.configuration.label import Label
from margay_mgmt.configuration.models import ConfigRevision, NodeConfiguration
from margay_mgmt.configuration.service import COMPILE_SECONDS, Running
from margay_mgmt.core.context import Context
from margay_mgmt.core.daemon import Refused
from margay_mgmt.core.problems import Problem
from margay_mgmt.status.service import SELF_TEST_SECONDS, self_test

# A change is on trial until it has passed the self-test, so the daemon undoes it if this process is lost.
TRIAL_SECONDS = SELF_TEST_SECONDS + 60


def revision_of(db: Session, node: str) -> int | None:
    latest = func.coalesce(NodeConfiguration.trial_revision, NodeConfiguration.revision)
    number: int | None = db.scalar(select(latest).where(NodeConfiguration.node == node))
    return number


def lock(db: Session, ctx: Context) -> None:
    """Makes this the only one to change this node's daemon. It comes after history's lock, if that is wanted."""
    db.execute(select(func.pg_advisory_xact_lock(_key(ctx))))


def try_lock(db: Session, ctx: Context) -> bool:
    return bool(db.scalar(select(func.pg_try_advisory_xact_lock(_key(ctx)))))


def enrolled(db: Session, ctx: Context, head: ConfigRevision) -> NodeConfiguration:
    """This node's row, under its lock. At first sight the node keeps what is its own."""
    if row := db.get(NodeConfiguration, ctx.node, populate_existing=True):
        return row
    running = service.running(ctx)
    own = own_settings.differences(head.document, running.document)
    row = NodeConfiguration(node=ctx.node, own=own, applied_own=own, has_drifted=False)
    if own_settings.for_node(head.document, own) == running.document and head.state != "pending":
        note(row, head.number, running)
    elif running.deadline and running.label and running.label.id == head.commit_id:
        # The founder, with a commit that is not confirmed yet.
        row.revision, row.digest = head.number - 1, ""
        note(row, head.number, running)
    db.add(row)
    db.flush()
    return row


def note(row: NodeConfiguration, number: int, running: Running) -> None:
    """The daemon runs this revision now."""
    if running.deadline:
        row.trial_revision, row.trial_serial = number, running.serial
    else:
        row.revision, row.digest, row.trial_revision, row.trial_serial = number, running.digest, None, None
    row.has_drifted = False


def put_in_force(
    ctx: Context,
    row: NodeConfiguration,
    number: int,
    document: Tree,
    label: Label,
    confirm_seconds: float | None,
    before_keeping: Callable[[], object],
) -> dict[str, Any]:
    """The daemon's answer. If the self-test or `before_keeping` fails, the node returns to what it had.

    The caller has the consent for the label's findings.
    """
    before, own, known_faults = service.running(ctx), row.own, _faults(ctx)
    applied = ctx.daemon.ask(
        "apply",
        timeout=COMPILE_SECONDS,
        document=own_settings.for_node(document, own),
        base_serial=before.serial,
        label=label.text(),
        confirm_seconds=TRIAL_SECONDS if confirm_seconds is None else max(math.ceil(confirm_seconds), 1),
        allow_sensitive=bool(label.sensitive),
    )
    try:
        faults = _faults(ctx)
        # What was wrong already is not held against a change, which may be a step towards the remedy.
        if new := [f"{name}: {detail}" for name, detail in faults.items() if name not in known_faults]:
            raise Problem(422, "self_test_failed", f"The self-test failed, so the change was undone: {new[0]}")
        applied["warnings"] += [f"the self-test fails as before: {name}: {faults[name]}" for name in faults]
        before_keeping()
    except Exception:
        with suppress(Problem):
            ctx.daemon.ask("revert", timeout=COMPILE_SECONDS, serial=applied["serial"])
        service.remember(ctx, before.document, time.monotonic())
        raise
    if confirm_seconds is None:
        ctx.daemon.ask("confirm", timeout=COMPILE_SECONDS, serial=applied["serial"])
        applied["pending"] = None
    after = service.running(ctx)
    if after.serial != applied["serial"]:
        raise Refused("The change was undone before its self-test had ended.", "not_pending")
    if before.digest != row.digest:
        row.digest = None
    row.applied_own = own
    note(row, number, after)
    return applied


def _faults(ctx: Context) -> dict[str, str | None]:
    return {check.name: check.detail for check in self_test(ctx).checks if not check.ok}


def _key(ctx: Context) -> Any:
    return func.hashtext(f"configuration of {ctx.node}")
