"""A thread for each destination, so that a dead one delays no other; and the alarms about them."""

import logging
import threading
from datetime import UTC, datetime, timedelta

from sqlalchemy.exc import SQLAlchemyError

from margay_mgmt.alarms.service import clear_alarm, raise_alarm
from margay_mgmt.core.context import Context
from margay_mgmt.core.jobs import Job
from margay_mgmt.core.lease import Lease
from margay_mgmt.fleet.nodes import speaks_for_all
from margay_mgmt.siem import service
from margay_mgmt.siem.courier import Courier, note_failure
from margay_mgmt.siem.models import DestinationRow
from margay_mgmt.siem.sender import Undelivered

log = logging.getLogger(__name__)

_IDLE_SECONDS = 0.5
_STANDBY_SECONDS = 2.0
_LONGEST_PAUSE_SECONDS = 15.0
# A receiver that restarts is no cause for alarm.
_FAILING_BEFORE_ALARM = timedelta(seconds=60)
_LOSS_ALARM_LASTS = timedelta(hours=1)


class _Route(threading.Thread):
    def __init__(self, ctx: Context, row: DestinationRow) -> None:
        super().__init__(name=f"siem-{row.id}", daemon=True)
        self.ctx, self.row = ctx, row
        self.stopping = threading.Event()
        self._lease = Lease(ctx, f"destination {row.id}")

    def run(self) -> None:
        try:
            courier = Courier(self.ctx, self.row)
            try:
                self._deliver(courier)
                courier.settle()
            finally:
                self._lease.release()  # first, so that a close that fails cannot keep every node from delivering
                courier.close()
        except (Undelivered, SQLAlchemyError) as error:
            log.warning("destination %d stopped unsettled: %s", self.row.id, type(error).__name__)
        except Exception as error:
            log.exception("destination %d failed", self.row.id)
            note_failure(self.ctx, self.row.id, f"Margay failed ({type(error).__name__}); its log says where.")
            self.stopping.wait(_LONGEST_PAUSE_SECONDS)

    def _deliver(self, courier: Courier) -> None:
        pause = 0.0
        while not self.stopping.wait(pause):
            try:
                if self._lease.hold():
                    pause = 0.0 if courier.step() else _IDLE_SECONDS
                else:
                    courier.stand_by()
                    pause = _STANDBY_SECONDS
            except (Undelivered, SQLAlchemyError) as error:
                if isinstance(error, Undelivered):
                    self._lease.release()  # another node may have a way there
                pause = min(max(pause * 2, 1.0), _LONGEST_PAUSE_SECONDS)


_routes: dict[int, _Route] = {}


def follow_destinations(ctx: Context) -> None:
    with ctx.sessions() as db:
        wanted = {row.id: row for row in service.rows(db, ctx) if row.settings["enabled"]}
    for destination_id, route in list(_routes.items()):
        if not route.is_alive():
            del _routes[destination_id]
        elif destination_id not in wanted or _definition(wanted[destination_id]) != _definition(route.row):
            route.stopping.set()
    for destination_id in wanted.keys() - _routes.keys():
        _routes[destination_id] = _Route(ctx, wanted[destination_id])
        _routes[destination_id].start()


def watch_destinations(ctx: Context) -> None:
    now = datetime.now(UTC)
    with ctx.sessions.begin() as db:
        rows = [row for row in service.rows(db, ctx) if row.settings["enabled"]]
        failing = [row for row in rows if row.failing_since and now - row.failing_since > _FAILING_BEFORE_ALARM]
        losing = [row for row in rows if row.last_loss_at and now - row.last_loss_at < _LOSS_ALARM_LASTS]
        for kind, affected, words in (
            ("destination_failing", failing, "Events are held for"),
            ("destination_lost_events", losing, "Events were rejected by, or aged out before reaching,"),
        ):
            if affected and speaks_for_all(db, ctx):
                raise_alarm(db, ctx, kind, f"{words} {', '.join(row.settings['name'] for row in affected)}.")
            else:
                clear_alarm(db, ctx, kind)


def _definition(row: DestinationRow) -> object:
    return row.settings, row.sealed_secret, row.sealed_key


JOBS = [Job("siem-delivery", 1, follow_destinations), Job("siem-alarms", 5, watch_destinations)]
