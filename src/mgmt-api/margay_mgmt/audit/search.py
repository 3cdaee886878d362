"""Finding entries, newest first."""

from datetime import UTC, datetime

from sqlalchemy import select
from sqlalchemy.orm import Session

from margay_mgmt.audit.models import AuditEntry
from margay_mgmt.audit.schemas import AuditItem, AuditSearch
from margay_mgmt.core.schemas import Page


def search(db: Session, wanted: AuditSearch) -> Page[AuditItem]:
    query = select(AuditEntry).where(AuditEntry.position.is_not(None)).order_by(AuditEntry.position.desc())
    if wanted.actor:
        query = query.where(AuditEntry.actor == wanted.actor.lower())
    if wanted.action:
        query = query.where((AuditEntry.action + ".").startswith(f"{wanted.action}.", autoescape=True))
    if wanted.target:
        query = query.where(AuditEntry.target == wanted.target)
    if wanted.address:
        query = query.where(AuditEntry.address == wanted.address)
    if wanted.node:
        query = query.where(AuditEntry.node == wanted.node)
    if wanted.since:
        query = query.where(AuditEntry.time >= _in_utc(wanted.since))
    if wanted.until:
        query = query.where(AuditEntry.time < _in_utc(wanted.until))
    if wanted.cursor:
        query = query.where(AuditEntry.position < int(wanted.cursor))
    found = [AuditItem.of(entry) for entry in db.scalars(query.limit(wanted.limit + 1))]
    items = found[: wanted.limit]
    return Page(items=items, next_cursor=str(items[-1].position) if len(found) > len(items) else None)


def _in_utc(time: datetime) -> datetime:
    """PostgreSQL refuses offsets beyond 16 hours, and Python cannot shift the first and the last day."""
    return min(max(time, datetime(1970, 1, 1, tzinfo=UTC)), datetime(9999, 1, 1, tzinfo=UTC)).astimezone(UTC)
