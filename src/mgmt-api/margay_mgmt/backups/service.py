"""Making backups, and keeping them in STATE/mgmt/backups."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import BinaryIO

from sqlalchemy import func, select, text
from sqlalchemy.orm import Session

from margay_mgmt.access.guard import Caller
from margay_mgmt.alarms.service import clear_alarm
from margay_mgmt.audit.attempt import attempt
from margay_mgmt.audit.service import record
from margay_mgmt.backups import accounts, archive, configuration, logs, ports
from margay_mgmt.backups.records import Manifest
from margay_mgmt.backups.schemas import Backup, BackupMade, ScheduleChange, ScheduleInfo, StoredSchedule
from margay_mgmt.ca import service as ca
from margay_mgmt.core import options
from margay_mgmt.core.context import Context
from margay_mgmt.core.problems import Problem
from margay_mgmt.files import service as files
from margay_mgmt.flows.privacy import pseudonym_key

MANIFEST = "manifest.json"
NAME = re.compile(r"^margay-([0-9]{8}T[0-9]{6}\.[0-9]{3}Z)(-scheduled)?(-logs)?\.backup$")
KEPT_ON_DEMAND = 10
ALARM = "backup_failed"


def create(db: Session, ctx: Context, caller: Caller | None, passphrase: str, with_logs: bool) -> BackupMade:
    """Without a caller it is a scheduled one."""
    now = datetime.now(UTC)
    marks = ("" if caller else "-scheduled") + ("-logs" if with_logs else "")
    path = _folder(ctx) / f"margay-{now:%Y%m%dT%H%M%S}.{now.microsecond // 1000:03}Z{marks}.backup"
    partial = path.with_name("partial")
    with attempt(db, caller, "backup.create", path.name, logs=with_logs), turn(db):
        try:
            with partial.open("wb") as file:
                warnings = _write(ctx, file, passphrase, with_logs, now)
                file.flush()
                os.fsync(file.fileno())
                if file.tell() > archive.MAX_BYTES:
                    raise Problem(409, "too_large", "The backup is too large to be restored. Leave out the logs.")
            partial.rename(path)
        finally:
            partial.unlink(missing_ok=True)
        keep = KEPT_ON_DEMAND if caller else options.load(db, StoredSchedule).keep
        # Never the new one, whatever the clock said when the others were made.
        others = [one for one in listing(ctx) if one.scheduled == (caller is None) and one.name != path.name]
        for old in others[keep - 1 :]:
            path.with_name(old.name).unlink(missing_ok=True)
    return BackupMade(**_describe(path).model_dump(), warnings=warnings)


@contextmanager
def turn(db: Session) -> Iterator[None]:
    """One backup or restore at a time on each node, until the transaction ends."""
    if not db.scalar(select(func.pg_try_advisory_xact_lock(func.hashtext(f"backup {db.info['node']}")))):
        raise Problem(409, "busy", "Another backup or restore is under way.")
    allow_long_statements(db)
    try:
        yield
    except OSError as error:
        raise Problem(507, "disk_full", f"The backup cannot be written: {error.strerror}.") from None


def allow_long_statements(db: Session) -> None:
    db.execute(text("SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0"))


def listing(ctx: Context) -> list[Backup]:
    """The newest first."""
    found = []
    for path in sorted(_folder(ctx).iterdir(), reverse=True):
        # A file may be pruned meanwhile, or be somebody's own.
        with suppress(FileNotFoundError, ValueError):
            found.append(_describe(path))
    return found


def open_kept(ctx: Context, name: str) -> BinaryIO:
    try:
        return (_folder(ctx) / name).open("rb")
    except FileNotFoundError:
        raise Problem(404, "not_found", "There is no such backup.") from None


def remove(db: Session, ctx: Context, caller: Caller, name: str) -> None:
    with open_kept(ctx, name):
        record(db, caller, "backup.delete", name)
        (_folder(ctx) / name).unlink(missing_ok=True)


def schedule(db: Session, ctx: Context) -> ScheduleInfo:
    stored, now = options.load(db, StoredSchedule), datetime.now(UTC)
    # One from the future, made under a wrong clock, must not hold up the rest.
    made = (one.created_at for one in listing(ctx) if one.scheduled and one.created_at <= now)
    due = next((time + timedelta(hours=stored.every_hours) for time in made), now)
    return ScheduleInfo(
        **stored.model_dump(exclude={"sealed_passphrase"}),
        has_passphrase=stored.sealed_passphrase is not None,
        next_at=due if stored.enabled else None,
    )


def set_schedule(db: Session, ctx: Context, caller: Caller, change: ScheduleChange) -> ScheduleInfo:
    settings = change.model_dump(exclude={"passphrase"})
    sealed = ctx.vault.seal(change.passphrase) if change.passphrase else None
    sealed = sealed or options.load(db, StoredSchedule).sealed_passphrase
    if change.enabled and sealed is None:
        raise Problem(422, "invalid", "Scheduled backups need a passphrase.", field="passphrase")
    options.store(db, StoredSchedule(**settings, sealed_passphrase=sealed))
    record(db, caller, "backup.schedule", **settings, passphrase_changed=change.passphrase is not None)
    if not change.enabled:
        clear_alarm(db, ctx, ALARM)
    return schedule(db, ctx)


def _write(ctx: Context, file: BinaryIO, passphrase: str, with_logs: bool, now: datetime) -> list[str]:
    cas = ca.ask(ctx, "backup", passphrase=passphrase)["data"]
    warnings: list[str] = []
    traffic = ports.saved_traffic(ctx, warnings)
    with ctx.sessions.begin() as db:
        document = configuration.confirmed(db, ctx)
    with ctx.sessions.begin() as db, archive.writing(file, passphrase) as saved:
        db.connection(execution_options={"isolation_level": "REPEATABLE READ"})
        allow_long_statements(db)
        files.hold(db)
        configuration.save_history(db, saved)
        accounts.save(db, ctx, saved)
        parts = {
            "files": configuration.save_files(db, ctx, saved, document),
            "starters": configuration.save_starters(ctx, saved),
            "tables": logs.save(db, saved) if with_logs else {},
        }
        origin = {"created_at": now, "node": ctx.node, "document": document, "cas": cas, "traffic": traffic}
        origin["pseudonym_key"] = pseudonym_key(ctx).hex()
        saved.add_records(MANIFEST, [Manifest.model_validate(origin | parts)])
    return [*warnings, *configuration.machine_files(document)]


def _describe(path: Path) -> Backup:
    if not (name := NAME.fullmatch(path.name)):
        raise ValueError("not a backup")
    time, scheduled, with_logs = name.groups()
    return Backup(
        name=path.name,
        bytes=path.stat().st_size,
        created_at=datetime.fromisoformat(time),
        scheduled=bool(scheduled),
        logs=bool(with_logs),
    )


def _folder(ctx: Context) -> Path:
    folder = ctx.folder / "backups"
    folder.mkdir(mode=0o700, exist_ok=True)
    return folder
