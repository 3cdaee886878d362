"""Whose turn it is. Every node watches the others too, so a rollout needs no leader."""

import logging

from sqlalchemy import func, select
from sqlalchemy.exc import OperationalError
from sqlalchemy.orm import Session

from margay_mgmt.alarms.service import clear_alarm, raise_alarm
from margay_mgmt.audit.service import record
from margay_mgmt.core.context import Context
from margay_mgmt.core.daemon import Unavailable
from margay_mgmt.core.problems import Problem
from margay_mgmt.fleet.models import FleetNode
from margay_mgmt.fleet.nodes import UNREACHABLE_AFTER
from margay_mgmt.rollouts import service
from margay_mgmt.rollouts.models import Rollout, Step
from margay_mgmt.rollouts.procedure import DoesNotApply, Procedure, Turn

DAEMON_SECONDS = 5

log = logging.getLogger(__name__)


def take(ctx: Context, procedure: Procedure) -> None:
    """Runs this node's step, if its turn has come."""
    if not ctx.in_fleet:
        return
    with ctx.sessions() as db:
        if not _is_busy(db, ctx, procedure):
            return
    is_ready = _daemon_answers(ctx)
    with ctx.sessions.begin() as db:
        turn = _claim(db, ctx, procedure, is_ready)
    if turn and (outcome := _run(ctx, procedure, turn)):
        with ctx.sessions.begin() as db:
            service.lock(db, procedure.kind)
            rollout = service.find(db, turn.rollout)
            _end(db, rollout, db.get_one(Step, (rollout.id, ctx.node)), *outcome)


def keep_alarm(ctx: Context) -> None:
    """A node has the alarm while the newest rollout of some kind is stopped at it."""
    if not ctx.in_fleet:
        return
    with ctx.sessions.begin() as db:
        newest = select(func.max(Rollout.id)).group_by(Rollout.kind)
        stopped = select(Rollout).join(Step).where(Rollout.id.in_(newest), Rollout.state == "failed")
        rollout = db.scalar(stopped.where(Step.node == ctx.node, Step.state == "failed").limit(1))
        if rollout:
            raise_alarm(db, ctx, "rollout_failed", f"Rollout {rollout.id}, of {rollout.target}. {rollout.detail}")
        else:
            clear_alarm(db, ctx, "rollout_failed")


def _is_busy(db: Session, ctx: Context, procedure: Procedure) -> bool:
    """One query, since every node asks this all day."""
    newest = select(func.max(Rollout.id)).filter_by(kind=procedure.kind).correlate(None).scalar_subquery()
    is_missed = (Rollout.id == newest) & (Rollout.state == "done") & (Step.state == "passed_over")
    is_open = (Rollout.state == "running") | (Step.state == "running")
    is_due = is_open | (is_missed & (Step.node == ctx.node)) if procedure.catches_up else is_open
    return db.scalar(select(Rollout.id).join(Step).where(Rollout.kind == procedure.kind, is_due).limit(1)) is not None


def _missed(rollout: Rollout, ctx: Context, procedure: Procedure) -> Step | None:
    step = rollout.step_of(ctx.node)
    may_catch_up = procedure.catches_up and rollout.state in ("running", "done")
    return step if may_catch_up and step and step.state == "passed_over" else None


def _under_way(db: Session, kind: str) -> Step | None:
    """There is at most one, and it may belong to a rollout that has been superseded."""
    return db.scalar(select(Step).join(Rollout).where(Rollout.kind == kind, Step.state == "running").limit(1))


def _claim(db: Session, ctx: Context, procedure: Procedure, is_ready: bool) -> Turn | None:
    service.lock(db, procedure.kind)
    if step := _under_way(db, procedure.kind):
        rollout = service.find(db, step.rollout)
        if step.node == ctx.node:
            return _turn(ctx, rollout, step)
        silence = _silence(db, step.node)
        if silence is None:
            _end(db, rollout, step, "failed", "The node was revoked in the middle of its turn.")
        # A node that is just back may take its turn before it has reported.
        elif min(silence, (service.now(db) - step.updated_at).total_seconds()) > procedure.patience_seconds:
            _end(db, rollout, step, "failed", f"The node fell silent in the middle of its turn. {step.detail}")
        return None
    latest = service.newest(db, procedure.kind)
    if latest and is_ready and (missed := _missed(latest, ctx, procedure)):
        service.reopen(db, latest, missed, missed.progress)
    return _claim_next(db, ctx, latest, is_ready) if latest and latest.state == "running" else None


def _claim_next(db: Session, ctx: Context, rollout: Rollout, is_ready: bool) -> Turn | None:
    for step in rollout.steps:
        if step.state != "waiting":
            continue
        if step.node == ctx.node and is_ready:
            service.mark(db, step, "running")
            return _turn(ctx, rollout, step)
        if step.node == ctx.node:
            service.mark(db, step, "passed_over", "Its daemon does not answer.")
        elif (silence := _silence(db, step.node)) is None:
            service.mark(db, step, "skipped", "The node is revoked.")
        elif silence > UNREACHABLE_AFTER.total_seconds():
            service.mark(db, step, "passed_over", "The node is away.")
        else:
            break
    service.conclude(db, rollout)
    return None


def _turn(ctx: Context, rollout: Rollout, step: Step) -> Turn:
    return Turn(ctx, rollout.id, rollout.target, rollout.plan, dict(step.progress), rollout.state == "cancelled")


def _run(ctx: Context, procedure: Procedure, turn: Turn) -> tuple[str, str] | None:
    """The step's last state and its detail, or None if it goes on."""
    try:
        detail = procedure.run(ctx, turn)
    except DoesNotApply as reason:
        return "cancelled" if turn.is_cancelled else "skipped", str(reason)
    except Problem as problem:
        return "failed", problem.detail
    except OperationalError:
        raise
    except Exception as error:
        # Repeating it for ever would hold up every later rollout of the kind.
        log.exception("The step of rollout %d failed", turn.rollout)
        return "failed", f"{type(error).__name__}. The node's log of jobs has the cause."
    return None if detail is None else ("done", detail)


def _end(db: Session, rollout: Rollout, step: Step, state: str, detail: str) -> None:
    service.mark(db, step, state, detail)
    service.conclude(db, rollout)
    if state == "failed":
        record(db, None, "rollout.failed", rollout.target, id=rollout.id, node=step.node, detail=step.detail)


def _silence(db: Session, node: str) -> float | None:
    """None for a revoked node. Time that the database itself was down is held against nobody."""
    heard = func.greatest(FleetNode.last_seen, FleetNode.joined_at, func.pg_postmaster_start_time())
    since = db.scalar(select(heard).where(FleetNode.name == node, FleetNode.revoked_at.is_(None)))
    return None if since is None else float((service.now(db) - since).total_seconds())


def _daemon_answers(ctx: Context) -> bool:
    try:
        ctx.daemon.ask("status", timeout=DAEMON_SECONDS)
    except Unavailable:
        return False
    return True
