"""One node's turn in the rollout of a revision."""

from uuid import uuid4

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from margay_mgmt.audit.service import record
from margay_mgmt.configuration import history, nodes, own_settings, service, trials
from margay_mgmt.configuration.label import CommitKind, Label
from margay_mgmt.configuration.models import ConfigRevision, NodeConfiguration
from margay_mgmt.configuration.service import COMPILE_SECONDS, Running
from margay_mgmt.core.context import Context
from margay_mgmt.core.problems import Problem
from margay_mgmt.files import sharing
from margay_mgmt.rollouts import service as rollouts
from margay_mgmt.rollouts.procedure import DoesNotApply, Procedure, Turn

MOST_NAMED = 20
# The founder may still be handing in the files that it had before there was a fleet.
TRIES_FOR_FILES = 120
_KINDS: dict[str, CommitKind] = {"rollback": "rollback", "bypass": "bypass"}


def take_revision(ctx: Context, turn: Turn) -> str | None:
    with ctx.sessions.begin() as db:
        nodes.lock(db, ctx)
        revision = history.head(db, ctx).revision
        is_pending = revision.state == "pending"
        if revision.number != turn.plan["revision"] or (is_pending and trials.is_over(db, revision)):
            raise DoesNotApply("The revision is no longer the fleet's.")
        row, running = nodes.enrolled(db, ctx, revision), service.running(ctx)
        if is_pending and row.trial_revision == revision.number:
            return "It has this revision already."
        if row.trial_revision or (running.deadline and running.label):
            return None  # until the earlier trial is settled
        document = own_settings.for_node(revision.document, row.own)
        if document == running.document and not is_pending:
            row.applied_own = row.own
            nodes.note(row, revision.number, running)
            return "It has this revision already."
        if not sharing.fetch(ctx, document) and (tries := turn.progress.get("tries", 0)) < TRIES_FOR_FILES:
            turn.save("Waiting for a stored file.", tries=tries + 1)
            return None
        sensitive = ctx.daemon.ask("check", timeout=COMPILE_SECONDS, document=document)["sensitive"]
        if sensitive and not turn.progress.get("allow_sensitive"):
            _require_consent(db, row, running, revision, sensitive)
        seconds = (revision.deadline - rollouts.now(db)).total_seconds() if is_pending and revision.deadline else None

        def audit() -> None:
            """It also proves that the change has not cut the node off from the database."""
            with ctx.sessions.begin() as apart:
                record(apart, None, "config.follow", turn.target, sensitive=sensitive[:MOST_NAMED])

        label = _label(revision, sensitive)
        applied = nodes.put_in_force(ctx, row, revision.number, revision.document, label, seconds, audit)
        return "; ".join(["Applied", *applied["warnings"][:MOST_NAMED]]) + "."


def _require_consent(
    db: Session, row: NodeConfiguration, running: Running, revision: ConfigRevision, sensitive: list[str]
) -> None:
    """Passes only what an administrator chose: by joining the node, or in the commits that it has yet to take."""
    if row.revision is None:
        return
    if running.digest == row.digest:
        since = ConfigRevision.number.between(row.revision + 1, revision.number)
        vetted = db.scalar(select(func.count()).where(since, ConfigRevision.unvetted.is_not(True)))
        if vetted == revision.number - row.revision:
            return
    consented = revision.sensitive if row.revision < revision.number else []
    if unasked := [finding for finding in sensitive if finding not in consented]:
        findings = "; ".join(unasked[:MOST_NAMED])
        raise Problem(409, "sensitive", f"At this node it needs an administrator's allow_sensitive: {findings}")


def _label(revision: ConfigRevision, sensitive: list[str]) -> Label:
    return Label(
        id=revision.commit_id or uuid4().hex,
        kind=_KINDS.get(revision.kind, "commit"),
        time=revision.time,
        author=revision.author or "",
        comment=revision.comment,
        sensitive=sensitive,
    )


PROCEDURES = [Procedure("configuration", take_revision)]
