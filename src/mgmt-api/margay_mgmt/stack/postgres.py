"""A private PostgreSQL cluster, reached only through a socket in its own folder."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
from collections.abc import Iterator
from pathlib import Path

from sqlalchemy import text
from sqlalchemy.exc import OperationalError

from margay_mgmt.core.context import DATABASE, DATABASE_USER, MOST_CONNECTIONS, connect
from margay_mgmt.core.paths import HeldFolder
from margay_mgmt.stack.programs import CannotStart, Program, account_named, hand_over

# A new cluster gets this version, or the nearest later one on a system that lacks it, and then keeps what it got.
MAJOR_VERSION = 15
WAL_SEGMENT_MIB = 4
SETTINGS = {
    "listen_addresses": "",
    "port": "5432",
    "max_connections": str(2 * MOST_CONNECTIONS + 20),  # the API, the jobs, and tools
    "shared_buffers": "256MB",
    "work_mem": "32MB",
    "temp_file_limit": "4GB",
    "max_wal_size": "1GB",
    "random_page_cost": "1.1",
    "jit": "off",  # compiling for each partition takes longer than our queries do
    "timezone": "UTC",
    # A statement or an error's detail may hold browsing history.
    "log_min_error_statement": "panic",
    "log_error_verbosity": "terse",
    "log_checkpoints": "off",
    "log_line_prefix": "",
}
NOT_DURABLE = {"fsync": "off", "full_page_writes": "off", "shared_buffers": "32MB"}


class Cluster:
    """`durable=False` is for tests: a crash of the machine may then damage the cluster."""

    def __init__(self, folder: Path, *, durable: bool = True) -> None:
        self.folder = folder
        self._durable = durable
        self._programs = _programs_for(folder / "data")
        # PostgreSQL refuses root, and initdb wants a user with a name.
        self._account = account_named("postgres", "nobody") if os.geteuid() == 0 else None
        hand_over(folder, self._account)
        self._held = HeldFolder(folder)
        self._maintenance = connect(folder, "postgres").execution_options(isolation_level="AUTOCOMMIT")

    def exists(self) -> bool:
        return (self.folder / "data").exists()

    def initialise(self) -> None:
        """Makes the cluster if there is none."""
        if not self.exists():
            with self.initialising():
                pass

    @contextlib.contextmanager
    def initialising(self) -> Iterator[None]:
        """Makes the cluster while the block runs. One that was cut short never gets the final name."""
        unfinished = self.folder / "data.new"
        shutil.rmtree(unfinished, ignore_errors=True)
        flags = [f"--pgdata={self._held.path / unfinished.name}", f"--username={DATABASE_USER}", "--encoding=UTF8"]
        flags += ["--locale=C", "--auth-local=trust", "--auth-host=reject", "--data-checksums"]
        # A start may need a new segment of the log, and on a full disk it must fit the file system's reserve.
        flags += [f"--wal-segsize={WAL_SEGMENT_MIB}"]
        flags += [] if self._durable else ["--no-sync"]
        initdb = self._program("initdb", flags).start(stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        yield
        _, errors = initdb.communicate()
        if initdb.returncode != 0:
            raise CannotStart(f"initdb failed: {errors.decode(errors='replace').strip()}", 1)
        unfinished.rename(self.folder / "data")

    def drop_empty_locks(self) -> None:
        """A power cut during a start can leave one, and PostgreSQL then waits for a person to remove it."""
        for lock in (self.folder / "data/postmaster.pid", self.folder / ".s.PGSQL.5432.lock"):
            with contextlib.suppress(FileNotFoundError):
                if lock.lstat().st_size == 0:
                    lock.unlink()

    def server(self) -> Program:
        settings = SETTINGS | {"unix_socket_directories": str(self._held.path)} | ({} if self._durable else NOT_DURABLE)
        flags = [f"--{name}={value}" for name, value in settings.items()]
        return self._program("postgres", ["-D", str(self._held.path / "data"), *flags])

    def answers(self) -> bool:
        try:
            with self._maintenance.connect():
                return True
        except OperationalError:
            return False

    def create_database(self, name: str = DATABASE, template: str = "template1") -> None:
        """Does nothing if it exists."""
        with self._maintenance.connect() as connection:
            if not connection.scalar(text("SELECT 1 FROM pg_database WHERE datname = :name"), {"name": name}):
                connection.execute(text(f'CREATE DATABASE "{name}" TEMPLATE "{template}"'))
        self._maintenance.dispose()

    def drop_database(self, name: str) -> None:
        with self._maintenance.connect() as connection:
            connection.execute(text(f'DROP DATABASE "{name}" WITH (FORCE)'))

    def _program(self, name: str, flags: list[str]) -> Program:
        return Program(
            name,
            [self._programs / name, *flags],
            account=self._account,
            descriptors=[self._held.fd],
            environment={"PATH": os.defpath, "LC_ALL": "C", "TZ": "UTC"},
            stop_signal=signal.SIGINT,  # SIGTERM would wait for every client to leave
        )


def _programs_for(data: Path) -> Path:
    installed = _installed()
    if (data / "PG_VERSION").exists():
        made_by = (data / "PG_VERSION").read_text().strip()
        if not made_by.isdecimal() or int(made_by) not in installed:
            raise CannotStart(
                f"the database in {data} needs PostgreSQL {made_by}, which is not installed: "
                "install it, or restore a backup onto an empty state folder"
            )
        return installed[int(made_by)]
    fit = [version for version in installed if version >= MAJOR_VERSION]
    if not fit:
        raise CannotStart(f"PostgreSQL {MAJOR_VERSION} is not installed, nor a later version")
    return installed[min(fit)]


def _installed() -> dict[int, Path]:
    """The folder of programs for each major version: Debian's places, and the PATH."""
    found = {
        int(server.parts[-3]): server.parent
        for server in Path("/usr/lib/postgresql").glob("*/bin/postgres")
        if server.parts[-3].isdecimal()
    }
    if on_path := shutil.which("postgres"):
        banner = subprocess.run([on_path, "--version"], capture_output=True, text=True, check=False).stdout
        if version := re.search(r"\d+", banner):
            found.setdefault(int(version[0]), Path(on_path).resolve().parent)
    return found
