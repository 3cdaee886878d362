from datetime import UTC, datetime

from margay_mgmt.alarms.service import clear_alarm, raise_alarm
from margay_mgmt.backups import service
from margay_mgmt.backups.schemas import StoredSchedule
from margay_mgmt.core import options
from margay_mgmt.core.context import Context
from margay_mgmt.core.jobs import Job
from margay_mgmt.core.problems import Problem


def back_up_if_due(ctx: Context) -> None:
    with ctx.sessions() as db:
        stored, due = options.load(db, StoredSchedule), service.schedule(db, ctx).next_at
        if due is None:
            # Another node may have switched the schedule off.
            clear_alarm(db, ctx, service.ALARM)
            db.commit()
        if due is None or due > datetime.now(UTC) or stored.sealed_passphrase is None:
            return
        try:
            service.create(db, ctx, None, ctx.vault.open(stored.sealed_passphrase), stored.logs)
        except Problem as problem:
            if problem.code != "busy":
                raise_alarm(db, ctx, service.ALARM, f"The scheduled backup failed: {problem}")
        else:
            clear_alarm(db, ctx, service.ALARM)
        db.commit()


JOBS = [Job("backups.scheduled", 600, back_up_if_due)]
