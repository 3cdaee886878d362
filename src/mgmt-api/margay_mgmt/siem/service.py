"""Keeping destinations."""

import uuid
from datetime import UTC, datetime

import httpx
from sqlalchemy import select, text
from sqlalchemy.orm import Session

from margay_mgmt.access.guard import Caller
from margay_mgmt.audit.service import record
from margay_mgmt.core.context import Context
from margay_mgmt.core.problems import Problem
from margay_mgmt.siem import feeds, tls
from margay_mgmt.siem.courier import error_text, open_sender
from margay_mgmt.siem.kafka import broker_urls
from margay_mgmt.siem.models import CursorRow, DestinationRow
from margay_mgmt.siem.schemas import Destination, DestinationInput, DestinationTrial, FeedProgress, Settings
from margay_mgmt.siem.sender import Undelivered

MOST_DESTINATIONS = 16
# Whoever changes one of these decides who receives the secret, or in what form.
_RECIPIENT = ("kind", "url", "ca", "mechanism")


def rows(db: Session, ctx: Context) -> list[DestinationRow]:
    """In a fleet a destination is everyone's, whichever node made it."""
    query = select(DestinationRow).order_by(DestinationRow.id)
    return list(db.scalars(query if ctx.in_fleet else query.filter_by(node=ctx.node)))


def find(db: Session, ctx: Context, destination_id: int) -> DestinationRow:
    row = db.get(DestinationRow, destination_id)
    if row is None or not (ctx.in_fleet or row.node == ctx.node):
        raise Problem(404, "not_found", "There is no such destination.")
    return row


def create(db: Session, ctx: Context, caller: Caller, given: DestinationInput) -> Destination:
    _take_turn(db)
    if len(rows(db, ctx)) >= MOST_DESTINATIONS:
        raise Problem(409, "too_many", f"There may be at most {MOST_DESTINATIONS} destinations.")
    return _store(db, ctx, caller, "destination.create", DestinationRow(node=ctx.node, settings={}), given)


def replace(db: Session, ctx: Context, caller: Caller, destination_id: int, given: DestinationInput) -> Destination:
    _take_turn(db)
    return _store(db, ctx, caller, "destination.update", find(db, ctx, destination_id), given)


def remove(db: Session, ctx: Context, caller: Caller, destination_id: int) -> None:
    _take_turn(db)
    row = find(db, ctx, destination_id)
    db.delete(row)
    db.flush()
    record(db, caller, "destination.delete", row.settings["name"])


def describe(db: Session, row: DestinationRow) -> Destination:
    cursors = {cursor.feed: cursor for cursor in _cursors(db, row)}
    progress = [_progress(db, cursors[feed]) for feed in row.settings["feeds"] if feed in cursors]
    return Destination(
        **row.settings,
        id=row.id,
        has_secret=row.sealed_secret is not None,
        state="disabled" if not row.settings["enabled"] else "failing" if row.failing_since else "ok",
        lag_events=sum(feed.lag_events for feed in progress),
        lag_seconds=max((feed.lag_seconds for feed in progress), default=0.0),
        last_delivery_at=row.last_delivery_at,
        last_error=row.last_error,
        last_error_at=row.last_error_at,
        progress=progress,
    )


def send_trial(db: Session, ctx: Context, caller: Caller, destination_id: int) -> DestinationTrial:
    row = find(db, ctx, destination_id)
    sender = open_sender(ctx, row)
    record(db, caller, "destination.test", row.settings["name"])
    # The audit log must not stay locked while a destination is slow.
    db.commit()
    event_id = f"test-{uuid.uuid4().hex}"
    event = {
        "@timestamp": datetime.now(UTC).isoformat(timespec="milliseconds"),
        "message": "A test event from Margay.",
        "event": {"id": event_id, "kind": "event", "action": "test"},
        "observer": {"name": ctx.node, "product": "Margay"},
    }
    try:
        if rejected := sender.send(sender.target.settings.feeds[0], [event]):
            raise Undelivered(rejected[0])
        sender.settle()
    except Undelivered as error:
        return DestinationTrial(ok=False, detail=error_text(sender, str(error)), event_id=event_id)
    finally:
        sender.close()
    return DestinationTrial(ok=True, detail="The destination took a test event.", event_id=event_id)


def _take_turn(db: Session) -> None:
    db.execute(text("SELECT pg_advisory_xact_lock(hashtext('siem_destinations'))"))


def _store(
    db: Session, ctx: Context, caller: Caller, action: str, row: DestinationRow, given: DestinationInput
) -> Destination:
    if any(other is not row and other.settings["name"] == given.name for other in rows(db, ctx)):
        raise Problem(409, "name_taken", "Another destination has this name.", field="name")
    for address in broker_urls(given.url) if given.kind == "kafka" else [given.url]:
        _check_address(given.kind, address)
    _check_kind(given)
    if given.kind == "kafka" and given.username:
        given.mechanism = given.mechanism or "scram-sha-512"
    given.feeds = list(dict.fromkeys(given.feeds))
    settings = given.model_dump(include=set(Settings.model_fields))
    if given.mechanism is None:
        del settings["mechanism"]  # so that a release without Kafka can still read the other kinds
    moved = any(row.settings.get(key) != settings.get(key) for key in _RECIPIENT)
    row.sealed_secret = _sealed_secret(ctx, row, given, moved)
    row.sealed_key = _sealed_key(ctx, row, given)
    row.settings, row.failing_since = settings, None
    db.add(row)
    db.flush()
    _follow_feeds(db, row, given)
    record(db, caller, action, given.name, kind=given.kind, url=given.url, feeds=given.feeds, enabled=given.enabled)
    return describe(db, row)


def _check_address(kind: str, address: str) -> None:
    scheme = "tls" if kind in ("syslog", "kafka") else "https"
    try:
        url = httpx.URL(address)
        usable = url.scheme == scheme and url.host and b"%" not in url.raw_host
        usable = usable and (url.port is None or 0 < url.port < 65536)
    except (httpx.InvalidURL, UnicodeError):
        usable = False
    if not usable or "?" in address or "#" in address or (scheme == "tls" and url.path != "/"):
        raise _invalid("url", f"The address of this kind of destination is {scheme}://HOST:PORT.")
    if url.userinfo:
        raise _invalid("url", "Give credentials in username and secret, not in the address.")


def _check_kind(given: DestinationInput) -> None:
    if given.format == "cef" and given.kind != "syslog":
        raise _invalid("format", "CEF is for syslog only.")
    if given.username and given.kind not in ("elasticsearch", "kafka"):
        raise _invalid("username", "A user name is for Elasticsearch, OpenSearch and Kafka only.")
    if given.mechanism and given.kind != "kafka":
        raise _invalid("mechanism", "A SASL mechanism is for Kafka only.")
    if given.kind == "kafka" and (given.mechanism or given.secret) and not given.username:
        raise _invalid("username", "SASL needs a user name.")


def _sealed_secret(ctx: Context, row: DestinationRow, given: DestinationInput, moved: bool) -> str | None:
    takes_none = given.kind == "syslog" or (given.kind == "kafka" and not given.username)
    if given.secret is None and row.sealed_secret and not takes_none:
        if moved or row.settings["username"] != given.username:
            raise _invalid("secret", "The kind, address, CA, user or mechanism has changed, so give the secret again.")
        return row.sealed_secret
    # Tokens are pasted with a line break; a password may really end in a space.
    secret = (given.secret or "") if given.username else (given.secret or "").strip()
    if not secret:
        if given.kind == "splunk" or given.username:
            raise _invalid("secret", "This destination needs a token or password.")
        return None
    if given.kind == "syslog":
        raise _invalid("secret", "Syslog takes no secret. Use a client certificate.")
    if not given.username and not (secret.isascii() and secret.isprintable()):
        raise _invalid("secret", "A token has only printable ASCII.")
    return ctx.vault.seal(secret)


def _sealed_key(ctx: Context, row: DestinationRow, given: DestinationInput) -> str | None:
    if not given.client_certificate:
        if given.client_key:
            raise _invalid("client_certificate", "A key needs its certificate.")
        return None
    key = given.client_key or (row.sealed_key and ctx.vault.open(row.sealed_key))
    if not key:
        raise _invalid("client_key", "A client certificate needs its key.")
    try:
        tls.client_context(given.ca, given.client_certificate, key)
    except ValueError as error:
        raise _invalid("client_key", str(error)) from None
    return ctx.vault.seal(key)


def _follow_feeds(db: Session, row: DestinationRow, given: DestinationInput) -> None:
    cursors = {cursor.feed: cursor for cursor in _cursors(db, row)}
    for feed in given.feeds:
        if cursors.pop(feed, None) is None:
            start = feeds.newest(db, feed) if given.start == "now" else feeds.oldest(db, feed) - 1
            db.add(CursorRow(destination_id=row.id, feed=feed, sent=start, settled=start))
    for dropped in cursors.values():
        db.delete(dropped)
    db.flush()


def _cursors(db: Session, row: DestinationRow) -> list[CursorRow]:
    return list(db.scalars(select(CursorRow).filter_by(destination_id=row.id)))


def _progress(db: Session, cursor: CursorRow) -> FeedProgress:
    events, seconds = feeds.lag(db, cursor.feed, cursor.sent)
    counts = {"delivered": cursor.delivered, "rejected": cursor.rejected, "aged_out": cursor.aged_out}
    return FeedProgress.model_validate({"feed": cursor.feed, "lag_events": events, "lag_seconds": seconds, **counts})


def _invalid(field: str, detail: str) -> Problem:
    return Problem(422, "invalid", detail, field=field)
