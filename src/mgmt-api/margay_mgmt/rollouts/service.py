"""Starting, retrying and cancelling rollouts."""

from datetime import datetime
from typing import Any

from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from margay_mgmt.access.roles import Caller
from margay_mgmt.audit.service import record
from margay_mgmt.core.context import Context
from margay_mgmt.core.problems import Problem
from margay_mgmt.fleet.models import FleetNode
from margay_mgmt.rollouts.models import BundlePiece, Rollout, Step
from margay_mgmt.rollouts.procedure import procedures, shortened

KEPT_OF_A_KIND = 200


def start(
    db: Session,
    ctx: Context,
    caller: Caller | None,
    kind: str,
    target: str,
    plan: dict[str, Any],
    done_here: str | None = None,
) -> Rollout:
    """Supersedes the earlier ones of its kind. With `done_here`, this node has had its turn, with that detail."""
    require_fleet(ctx)
    lock(db, kind)
    if (earlier := newest(db, kind)) and earlier.state == "running":
        _stop(db, earlier, f"Superseded by {target}.")
    author = caller.name or None if caller else None
    rollout = Rollout(kind=kind, target=target, plan=plan, state="running", detail="", author=author, steps=[])
    rollout.started_at = now(db)
    if done_here:
        mark(db, _add_step(db, rollout, ctx.node), "done", done_here)
    _add_missing_steps(db, rollout)
    db.add(rollout)
    db.flush()
    conclude(db, rollout)
    kept = select(Rollout.id).filter_by(kind=kind).order_by(Rollout.id.desc()).limit(KEPT_OF_A_KIND)
    db.execute(delete(Rollout).where(Rollout.kind == kind, Rollout.id.not_in(kept)))
    return rollout


def enlist(db: Session, ctx: Context, kind: str, target: str, plan: dict[str, Any]) -> None:
    """Gives this node a turn, if it has none to come and the rollout of `target` was not stopped."""
    lock(db, kind)
    rollout = newest(db, kind)
    if rollout is None or rollout.target != target:
        start(db, ctx, None, kind, target, plan)
    elif rollout.state in ("running", "done"):
        step = rollout.step_of(ctx.node)
        if step is None or step.state in ("done", "skipped"):
            reopen(db, rollout, step or _add_step(db, rollout, ctx.node), {})


def retry(db: Session, ctx: Context, caller: Caller, number: int, allow_sensitive: bool) -> Rollout:
    rollout = _lock_for(db, ctx, caller, number)
    if allow_sensitive and not caller.can("admin"):
        raise Problem(403, "sensitive", "Only an administrator may set allow_sensitive.", field="allow_sensitive")
    if rollout is not newest(db, rollout.kind):
        raise Problem(409, "superseded", "A later rollout has taken the place of this one.")
    if rollout.state == "running":
        raise Problem(409, "running", "This rollout is still running.")
    if rollout.kind == "firmware" and not db.scalar(select(func.count()).where(BundlePiece.rollout == rollout.id)):
        raise Problem(409, "no_bundle", "The bundle is no longer kept. Upload it again.")
    _add_missing_steps(db, rollout)
    # A node's configuration may have been changed since its turn, and one that is in step does nothing.
    again = [it for it in rollout.steps if it.state != "done" or rollout.kind == "configuration"]
    if not again:
        raise Problem(409, "no_changes", "Every node has had its turn.")
    kept = procedures()[rollout.kind].kept_for_retry
    for step in again:
        if step.state != "running":
            left = {key: step.progress[key] for key in kept if key in step.progress}
            reopen(db, rollout, step, left | ({"allow_sensitive": True} if allow_sensitive else {}))
    rollout.state, rollout.detail, rollout.ended_at = "running", "", None
    record(db, caller, "rollout.retry", rollout.target, id=rollout.id, allow_sensitive=allow_sensitive)
    return rollout


def cancel(db: Session, ctx: Context, caller: Caller, number: int) -> Rollout:
    rollout = _lock_for(db, ctx, caller, number)
    if rollout.state not in ("running", "failed"):
        raise Problem(409, "not_running", f"This rollout is {rollout.state} already.")
    _stop(db, rollout, f"Cancelled by {caller.name}.")
    record(db, caller, "rollout.cancel", rollout.target, id=rollout.id)
    return rollout


def find(db: Session, number: int) -> Rollout:
    rollout = db.get(Rollout, number, populate_existing=True)
    if rollout is None:
        raise Problem(404, "not_found", f"There is no rollout {number}.")
    return rollout


def page(db: Session, kind: str | None, before: int | None, limit: int) -> list[Rollout]:
    query = select(Rollout).order_by(Rollout.id.desc()).limit(limit).execution_options(populate_existing=True)
    query = query.filter_by(kind=kind) if kind else query
    return list(db.scalars(query.where(Rollout.id < before) if before else query))


def newest(db: Session, kind: str) -> Rollout | None:
    return next(iter(page(db, kind, None, 1)), None)


def require_fleet(ctx: Context) -> None:
    if not ctx.in_fleet:
        raise Problem(409, "not_in_fleet", "This box is in no fleet.")


def lock(db: Session, kind: str) -> None:
    """Every change of state takes this. It comes after the locks of the configuration."""
    db.execute(select(func.pg_advisory_xact_lock(func.hashtext(f"rollouts {kind}"))))


def now(db: Session) -> datetime:
    """By the database's clock, the only one that all nodes share."""
    time: datetime = db.execute(select(func.clock_timestamp())).scalar_one()
    return time


def mark(db: Session, step: Step, state: str, detail: str = "") -> None:
    step.updated_at, step.state, step.detail = now(db), state, shortened(detail)


def reopen(db: Session, rollout: Rollout, step: Step, progress: dict[str, Any]) -> None:
    mark(db, step, "waiting")
    step.progress = progress
    rollout.state, rollout.ended_at = "running", None


def conclude(db: Session, rollout: Rollout) -> None:
    """Ends a running rollout that has a failure, or no turn left."""
    if rollout.state != "running":
        return
    if failed := next((step for step in rollout.steps if step.state == "failed"), None):
        rollout.state, rollout.detail = "failed", f"Stopped at {failed.node}: {failed.detail}"
    elif not any(step.state in ("waiting", "running") for step in rollout.steps):
        rollout.state = "done"
    else:
        return
    rollout.ended_at = now(db)


def _lock_for(db: Session, ctx: Context, caller: Caller, number: int) -> Rollout:
    require_fleet(ctx)
    kind = find(db, number).kind
    if kind != "configuration" and not caller.can("admin"):
        raise Problem(403, "forbidden", "Only an administrator steers this kind of rollout.")
    lock(db, kind)
    return find(db, number)


def _stop(db: Session, rollout: Rollout, why: str) -> None:
    for step in rollout.steps:
        if step.state == "waiting":
            mark(db, step, "cancelled")
    rollout.state, rollout.detail, rollout.ended_at = "cancelled", why, now(db)


def _add_missing_steps(db: Session, rollout: Rollout) -> None:
    for name in db.scalars(select(FleetNode.name).filter_by(revoked_at=None).order_by(FleetNode.name)).all():
        if rollout.step_of(name) is None:
            _add_step(db, rollout, name)


def _add_step(db: Session, rollout: Rollout, node: str) -> Step:
    step = Step(node=node, position=len(rollout.steps), state="waiting", detail="", progress={}, updated_at=now(db))
    rollout.steps.append(step)
    return step
