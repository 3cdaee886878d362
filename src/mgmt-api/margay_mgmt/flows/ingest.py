"""From the spool into the log. Rows, roll-ups and the place in the spool commit together, so each event counts once."""

import logging
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import psycopg
from sqlalchemy import Row
from sqlalchemy.orm import Session

from margay_mgmt.alarms.service import raise_alarm
from margay_mgmt.core import options
from margay_mgmt.core.context import Context
from margay_mgmt.core.db import driver
from margay_mgmt.flows import layout, rollups, splitting
from margay_mgmt.flows.dictionaries import UNUSABLE, Dictionaries
from margay_mgmt.flows.privacy import Screen
from margay_mgmt.flows.reading import Reader, Reading
from margay_mgmt.flows.schemas import LogSettings
from margay_mgmt.spool import Spool

BATCH_EVENTS = 8000
GAP_ALARM = "flow_log_gap"
# While no event comes, only a restore can make work, by moving the log's place in the spool.
QUIET_SECONDS = 3

_IDS = "position, span, client_id, name_id, facet_id, shape_id, hello_id, certificate_id, forged_id"
_COPY = f"COPY flows ({_IDS}, {splitting.COLUMNS}) FROM STDIN"

log = logging.getLogger(__name__)


class Intake:
    """For one thread. It remembers dictionary ids for as long as nobody else changes the log."""

    def __init__(self) -> None:
        self._dictionaries = Dictionaries()
        self._left_at: tuple[int, int] | None = None
        self._acknowledged: tuple[str, int] | None = None
        self._reader = Reader()
        self._quiet_until = 0.0

    def is_quiet(self, ctx: Context) -> bool:
        """Whether a step can be spared. This asks only the spool, which costs far less than the database."""
        if self._acknowledged is None or time.monotonic() > self._quiet_until:
            return False
        batch = Spool(ctx.state).read(self._acknowledged[1], 1, 0)
        return (batch.spool_id, batch.newest) == self._acknowledged

    def step(self, ctx: Context) -> bool:
        """Stores one batch. Returns whether more is waiting."""
        with ctx.sessions() as db:
            spool_id, sequence = layout.spool_place(db, ctx)
            screen = Screen(db, ctx, options.load(db, LogSettings))
        batch = self._reader.read(ctx.state, spool_id, sequence, BATCH_EVENTS, screen)
        if batch.events:
            with ctx.sessions() as db:
                before = layout.lock(db)
                settings = options.load(db, LogSettings)
                # An erasure or a new setting may have come while the batch was read.
                moved = layout.spool_place(db, ctx) != (spool_id, sequence)
                if moved or not screen.is_like(Screen(db, ctx, settings)):
                    return True
                position = self._take(db, ctx, before, batch, settings)
                db.commit()
            self._left_at = (before.generation, position)
            spool_id, sequence = batch.spool_id, batch.last
        if batch.spool_id == spool_id and self._acknowledged != (spool_id, sequence):
            Spool(ctx.state).acknowledge(sequence)
            self._acknowledged = (spool_id, sequence)
        self._quiet_until = 0 if batch.events else time.monotonic() + QUIET_SECONDS
        return batch.is_behind

    def _take(self, db: Session, ctx: Context, before: Row[Any], batch: Reading, settings: LogSettings) -> int:
        if self._left_at != (before.generation, before.position):
            self._dictionaries = Dictionaries()
        self._left_at = None  # until this commits, the remembered ids may be rolled back
        lost, unreadable = batch.first - batch.after - 1, batch.unreadable
        position: int = before.position
        if batch.keys:
            count = len(batch.keys.texts)
            run = layout.Run(rollups.open_span(db, settings), position + 1, position + count)
            cursor = driver(db.connection()).cursor()
            unreadable += count - _copy(cursor, self._rows(cursor, run, batch.keys))
            rollups.add(db, run)
            position += count
        layout.advance(db, ctx, batch.spool_id, batch.last, position)
        if lost or unreadable:
            counts = {"lost": before.lost + lost, "unreadable": before.unreadable + unreadable}
            layout.note(db, last_loss=datetime.now(UTC), **counts)
            detail = f"up to event {batch.last}, {lost} had left the spool and {unreadable} could not be read"
            log.warning("The flow log has a gap: %s", detail)
            raise_alarm(db, ctx, GAP_ALARM, detail)
        return position

    def _rows(self, cursor: psycopg.Cursor[Any], run: layout.Run, keys: splitting.Keys) -> list[str]:
        known = self._dictionaries
        columns = zip(
            range(run.first, run.last + 1),
            known.clients.ids(cursor, keys.clients),
            known.names.ids(cursor, keys.names),
            known.facets.ids(cursor, keys.shapes),
            known.shapes.ids(cursor, keys.shapes),
            known.hellos.ids(cursor, keys.hellos),
            known.certificates.ids(cursor, keys.certificates),
            known.certificates.ids(cursor, keys.forged),
            keys.texts,
            strict=True,
        )
        form = f"%d\t{run.span}" + "\t%d" * 7 + "\t%s\n"
        return [form % row for row in columns if UNUSABLE not in row]


def _copy(cursor: psycopg.Cursor[Any], rows: Sequence[str]) -> int:
    """Stores the rows that PostgreSQL takes, finding the others by halving. Returns how many it took."""
    try:
        with cursor.connection.transaction(), cursor.copy(_COPY) as copy:
            copy.write("".join(rows))
    except (psycopg.DataError, psycopg.IntegrityError):
        half = len(rows) // 2
        return _copy(cursor, rows[:half]) + _copy(cursor, rows[half:]) if half else 0
    return len(rows)
