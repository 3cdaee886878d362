"""A member's watch over its own daemon. What it finds there never becomes the fleet's configuration."""

from sqlalchemy.orm import Session

from margay_mgmt.alarms.service import clear_alarm, raise_alarm
from margay_mgmt.audit.service import record
from margay_mgmt.configuration import history, nodes, service, trials
from margay_mgmt.configuration.models import NodeConfiguration
from margay_mgmt.configuration.service import Running
from margay_mgmt.core.context import Context
from margay_mgmt.rollouts import service as rollouts

ALARM = "config_out_of_step"


def follow(ctx: Context) -> None:
    if not ctx.in_fleet:
        return
    with ctx.sessions.begin() as db:
        if not nodes.try_lock(db, ctx):
            return
        head = history.head(db, ctx)
        row, running = nodes.enrolled(db, ctx, head.revision), service.running(ctx)
        if row.trial_revision or running.deadline or head.running.deadline:
            # Waiting for this lock while holding the node's could deadlock with a commit.
            if not history.try_lock(db):
                return
            head, running = trials.settle(db, ctx), service.running(ctx)
        number, is_pending = head.revision.number, head.revision.state == "pending"
        if row.trial_revision or (is_pending and trials.is_over(db, head.revision)):
            return
        is_behind = row.revision != number or row.own != row.applied_own
        _note_drift(db, row, running, is_behind)
        if is_behind:
            # With this lock, a commit is either seen here or has yet to start its rollout.
            rollouts.lock(db, "configuration")
            if history.head(db, ctx).revision.number != number:
                return
            rollouts.enlist(db, ctx, "configuration", history.target(number), {"revision": number})
        _keep_alarm(db, ctx, row, number, is_behind)


def _note_drift(db: Session, row: NodeConfiguration, running: Running, is_behind: bool) -> None:
    has_drifted = not is_behind and running.digest != row.digest
    if has_drifted and not row.has_drifted:
        label = running.label.model_dump(include={"author", "comment", "sensitive"}) if running.label else {}
        record(db, None, "config.drift", row.node, serial=running.serial, **label)
    row.has_drifted = has_drifted


def _keep_alarm(db: Session, ctx: Context, row: NodeConfiguration, number: int, is_behind: bool) -> None:
    rollout = rollouts.newest(db, "configuration") if is_behind else None
    if row.has_drifted:
        raise_alarm(db, ctx, ALARM, f"This node's configuration was changed here, and is no longer revision {number}.")
    elif rollout and rollout.state in ("failed", "cancelled"):
        raise_alarm(db, ctx, ALARM, f"This node lacks revision {number}. {rollout.detail}")
    else:
        clear_alarm(db, ctx, ALARM)
