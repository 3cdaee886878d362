"""Carrying the feeds to one destination, at least once."""

import time
from datetime import UTC, datetime

from sqlalchemy import func, select, update
from sqlalchemy.orm import Session

from margay_mgmt.core.context import Context
from margay_mgmt.siem import feeds, tls
from margay_mgmt.siem.elasticsearch import ElasticsearchSender
from margay_mgmt.siem.formats import without_controls
from margay_mgmt.siem.kafka import KafkaSender
from margay_mgmt.siem.models import CursorRow, DestinationRow
from margay_mgmt.siem.schemas import Settings
from margay_mgmt.siem.sender import Sender, Target, Undelivered
from margay_mgmt.siem.splunk import SplunkSender
from margay_mgmt.siem.syslog import SyslogSender

BATCH_EVENTS = 1000
# How much is sent again to a syslog receiver whose connection broke.
WINDOW_SECONDS = 30.0

_SENDERS: dict[str, type[Sender]] = {
    "syslog": SyslogSender,
    "splunk": SplunkSender,
    "elasticsearch": ElasticsearchSender,
    "kafka": KafkaSender,
}


class Courier:
    """No transaction is open while it waits for the network, so a slow destination holds nothing that others need."""

    def __init__(self, ctx: Context, row: DestinationRow) -> None:
        self._ctx = ctx
        self._id = row.id
        self._sender = open_sender(ctx, row)
        # For each feed, how far the present connection has carried it beyond what is settled.
        self._unsettled: dict[str, int] = {}
        self._window_began = 0.0

    def step(self) -> bool:
        """Sends a batch of each feed, and says whether more waits. A failure is recorded, and raised."""
        try:
            self._sender.check()
            more = [self._carry(feed) for feed in self._sender.target.settings.feeds]
            if time.monotonic() - self._window_began > WINDOW_SECONDS:
                self.settle()
        except Undelivered as error:
            self._unsettled.clear()
            note_failure(self._ctx, self._id, error_text(self._sender, str(error)))
            raise
        return any(more)

    def settle(self) -> None:
        if not self._unsettled:
            return
        self._sender.settle()
        with self._ctx.sessions.begin() as db:
            for feed, position in sorted(self._unsettled.items()):
                db.execute(update(CursorRow).filter_by(destination_id=self._id, feed=feed).values(settled=position))
        self._unsettled.clear()

    def stand_by(self) -> None:
        """Another node of the fleet delivers now, from what is settled."""
        self._unsettled.clear()

    def close(self) -> None:
        """What is not settled will be sent again."""
        self._sender.close()

    def _carry(self, feed: str) -> bool:
        with self._ctx.sessions.begin() as db:
            if (cursor := db.get(CursorRow, (self._id, feed))) is None:
                return False
            after = self._unsettled.get(feed, cursor.settled)
            batch = feeds.read(db, feed, after, BATCH_EVENTS)
            if not batch.events:
                if after > feeds.newest(db, feed):
                    # The log was replaced by a shorter one, as by a restore.
                    cursor.sent = cursor.settled = feeds.oldest(db, feed) - 1
                    self._unsettled.pop(feed, None)
                return False
        rejected = self._sender.send(feed, batch.events)
        with self._ctx.sessions.begin() as db:
            self._account(db, feed, batch, rejected)
        if not self._sender.acknowledges:
            if not self._unsettled:
                self._window_began = time.monotonic()
            self._unsettled[feed] = batch.positions[-1]
        return len(batch.events) == BATCH_EVENTS

    def _account(self, db: Session, feed: str, batch: feeds.Batch, rejected: list[str]) -> None:
        row = db.get(DestinationRow, self._id, with_for_update=True)
        cursor = db.scalar(select(CursorRow).filter_by(destination_id=self._id, feed=feed))
        if row is None or cursor is None:
            return
        now = datetime.now(UTC)
        # What is sent again is not counted again.
        aged_out = min(batch.aged_out, max(batch.positions[0] - cursor.sent - 1, 0))
        cursor.aged_out += aged_out
        cursor.rejected += len(rejected)
        cursor.delivered += sum(position > cursor.sent for position in batch.positions) - len(rejected)
        cursor.sent = max(cursor.sent, batch.positions[-1])
        if self._sender.acknowledges:
            cursor.settled = batch.positions[-1]
        row.failing_since, row.last_delivery_at = None, now
        if rejected:
            row.last_error = error_text(self._sender, f"an event was rejected: {rejected[-1]}")
            row.last_error_at = now
        if rejected or aged_out:
            row.last_loss_at = now


def open_sender(ctx: Context, row: DestinationRow) -> Sender:
    settings = Settings.model_validate(row.settings)
    secret, key = (sealed and ctx.vault.open(sealed) for sealed in (row.sealed_secret, row.sealed_key))
    context = tls.client_context(settings.ca, settings.client_certificate, key)
    return _SENDERS[settings.kind](Target(settings, secret, context, ctx.node, ctx.in_fleet))


def error_text(sender: Sender, text: str) -> str:
    """Short, on one line, and without the secret, which a server may echo."""
    for secret in sender.secrets():
        text = text.replace(secret, "[secret]")
    return without_controls(text)[:500]


def note_failure(ctx: Context, destination_id: int, text: str) -> None:
    since = func.coalesce(DestinationRow.failing_since, func.now())
    change = update(DestinationRow).filter_by(id=destination_id)
    with ctx.sessions.begin() as db:
        db.execute(change.values(failing_since=since, last_error=text, last_error_at=func.now()))
