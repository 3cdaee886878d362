"""Keeps the audit within its bounds."""

from sqlalchemy import delete, func, select

from margay_mgmt.audit.models import AuditEntry
from margay_mgmt.audit.service import record
from margay_mgmt.core.context import Context
from margay_mgmt.core.jobs import Job

PRUNED = "audit.prune"
MOST_ENTRIES = 500_000
MOST_BYTES = 256 << 20  # of targets and details


def prune(ctx: Context) -> None:
    """Drops the oldest entries, down to nine tenths of the bounds, and notes in the chain where it now begins."""
    size = func.octet_length(AuditEntry.detail) + func.octet_length(AuditEntry.target)
    newest_first = AuditEntry.position.desc()
    with ctx.sessions.begin() as db:
        if not db.scalar(select(func.pg_try_advisory_xact_lock(func.hashtext(PRUNED)))):
            return  # another node is at it
        entries, total = db.execute(select(func.count(), func.coalesce(func.sum(size), 0))).one()
        if entries <= MOST_ENTRIES and total <= MOST_BYTES:
            return
        running = select(
            AuditEntry.position,
            AuditEntry.hash,
            func.count().over(order_by=newest_first).label("entries"),
            func.sum(size).over(order_by=newest_first).label("bytes"),
        ).subquery()
        beyond = (running.c.entries > MOST_ENTRIES * 9 // 10) | (running.c.bytes > MOST_BYTES * 9 // 10)
        last = db.execute(select(running).where(beyond).order_by(running.c.position.desc()).limit(1)).one()
        db.execute(delete(AuditEntry).where(AuditEntry.position <= last.position))
        record(db, None, PRUNED, through=last.position, hash=last.hash)


JOBS = [Job("audit-prune", 600, prune)]
