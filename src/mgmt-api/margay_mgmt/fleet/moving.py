"""Leaving the private database for the fleet's."""

import contextlib
from collections.abc import Iterator

from sqlalchemy import Connection, Table, delete, func, select, text, update
from sqlalchemy.exc import OperationalError
from sqlalchemy.orm import Session

from margay_mgmt.access.models import User
from margay_mgmt.alarms.models import Alarm, AlarmChange
from margay_mgmt.audit.models import AuditEntry
from margay_mgmt.backups.logs import BATCH_BYTES, FLOW_TABLES
from margay_mgmt.backups.service import allow_long_statements
from margay_mgmt.core import domains, membership
from margay_mgmt.core.context import Context
from margay_mgmt.core.db import Base, driver
from margay_mgmt.core.options import Option
from margay_mgmt.core.problems import Problem
from margay_mgmt.fleet.models import FleetNode, SpoolPlace
from margay_mgmt.flows import models as flow_log
from margay_mgmt.siem.models import CursorRow, DestinationRow

LOCK_TRIES = 60
_OTHER_SESSIONS = "pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"


@contextlib.contextmanager
def leaving(ctx: Context) -> Iterator[Session]:
    """Nobody else changes the private database during the block, which is to end by writing the membership."""
    with ctx.sessions.begin() as own:
        allow_long_statements(own)
        _lock_all(own)
        if membership.exists(ctx.folder):
            raise Problem(409, "in_fleet", "This box is in a fleet already.")
        yield own
        # A write that waits for the locks must fail, not succeed where nobody will read it.
        own.execute(text(f"SELECT pg_terminate_backend(pid) FROM {_OTHER_SESSIONS} AND usename = current_user"))
        # The alarms that still hold are raised again, under the node's new name.
        for model in (Alarm, AlarmChange, Option):
            own.execute(delete(model))
        _forget_credentials(own)


def copy_all(own: Session, fleet: Connection, old_name: str, name: str) -> None:
    for table in _tables():
        if table.name == Alarm.__tablename__:
            continue
        _copy(own.connection(), fleet, table)
        if (serial := table.autoincrement_column) is not None:
            sequence = func.pg_get_serial_sequence(table.name, serial.name)
            fleet.execute(select(func.setval(sequence, func.max(serial))))
        # The audit's hashes cover the name.
        if "node" in table.c and table.name != AuditEntry.__tablename__:
            fleet.execute(update(table).where(table.c.node == old_name).values(node=name))


def enter(own: Session, fleet: Session, member: membership.Membership, url: str) -> None:
    """Adds the node. The fleet's log takes up its spool where its own log ends."""
    fleet.add(FleetNode(name=member.node, url=url, role=member.database.user))
    spool_id, sequence = own.execute(select(flow_log.state.c.spool_id, flow_log.state.c.sequence)).first() or ("", 0)
    fleet.add(SpoolPlace(node=member.node, spool_id=spool_id, sequence=sequence))
    fleet.flush()


def has_flows(own: Session) -> bool:
    return own.scalar(select(flow_log.flows.c.position).limit(1)) is not None


def forget_former_data(ctx: Context) -> None:
    """Neither retention nor an erasure reaches a member's private database, so no flow may stay in it."""
    if not ctx.in_fleet:
        return
    with ctx.local.sessions.begin() as own:
        _forget_credentials(own)
        if own.scalar(select(flow_log.state.c.id)):
            for span in own.scalars(select(flow_log.spans.c.id)).all():
                own.execute(text(f"DROP TABLE IF EXISTS flows_{span:d}"))
            own.execute(text(f"TRUNCATE {', '.join(table.name for table in FLOW_TABLES)}"))


def _lock_all(own: Session) -> None:
    """A writer may hold one table and want another, so this lets go again before it counts as a deadlock."""
    own.execute(text("SET LOCAL lock_timeout = '500ms'"))
    for _ in range(LOCK_TRIES):
        with contextlib.suppress(OperationalError), own.begin_nested():
            own.execute(text(f"LOCK {', '.join(table.name for table in _tables())} IN EXCLUSIVE MODE"))
            # Also against reading: a batch that is sent now could not be noted, and would be sent again.
            own.execute(text(f"LOCK {CursorRow.__tablename__}"))
            own.execute(text("SET LOCAL lock_timeout = 0"))
            return
    raise Problem(409, "busy", "Another change is under way on this box. Try again.")


def _forget_credentials(own: Session) -> None:
    """Else one that the fleet has since revoked would work again on a box that leaves it."""
    for model in (User, DestinationRow):
        own.execute(delete(model))


def _tables() -> list[Table]:
    """In an order in which they can be filled: a span's row makes the partition for its flows."""
    domains.modules("models")
    return sorted(Base.metadata.sorted_tables, key=lambda table: table is flow_log.flows)


def _copy(source: Connection, target: Connection, table: Table) -> None:
    columns = ", ".join(f'"{column.name}"' for column in table.columns)
    with (
        driver(source).cursor().copy(f"COPY (SELECT {columns} FROM {table.name}) TO STDOUT".encode()) as rows,
        driver(target).cursor().copy(f"COPY {table.name} ({columns}) FROM STDIN".encode()) as sink,
    ):
        batch = bytearray()
        for row in rows:
            batch += row
            if len(batch) >= BATCH_BYTES:
                sink.write(bytes(batch))
                batch.clear()
        sink.write(bytes(batch))
