"""The stack's processes: the order in which they start and stop, and what is published about them."""

import argparse
import contextlib
import fcntl
import gc
import json
import os
import shutil
import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path

from sqlalchemy.exc import DBAPIError

from margay_mgmt.core import membership, web
from margay_mgmt.core.context import Context, open_context, open_own_context
from margay_mgmt.core.daemon import Daemon
from margay_mgmt.core.jobs import all_jobs
from margay_mgmt.core.paths import write_whole
from margay_mgmt.core.problems import Problem
from margay_mgmt.migrations import migrate
from margay_mgmt.stack import ownership
from margay_mgmt.stack.forked import Forked
from margay_mgmt.stack.listener import Listener
from margay_mgmt.stack.nginx import Nginx
from margay_mgmt.stack.postgres import Cluster
from margay_mgmt.stack.programs import CannotStart, Program
from margay_mgmt.stack.supervisor import Interrupted, Supervisor, say

SETUP_CHECK_SECONDS = 2


def run(arguments: argparse.Namespace) -> None:
    try:
        Launcher(arguments).run()
    except Interrupted:
        pass
    except (CannotStart, OSError, ValueError, Problem, DBAPIError) as error:
        say(f"margay: {error}")
        sys.exit(error.status if isinstance(error, CannotStart) else 1)


class Launcher:
    def __init__(self, arguments: argparse.Namespace) -> None:
        """Finds what is wrong with the flags or the machine before anything runs."""
        self.state: Path = arguments.state.absolute()
        self.folder = self.state / "mgmt"
        self.margayd = None if arguments.no_daemon else _margayd(arguments, self.state)
        self.daemon = Daemon(self.state)
        self.system_socket: Path | None = arguments.system_socket and arguments.system_socket.absolute()
        self.cluster_socket: Path | None = arguments.cluster_socket and arguments.cluster_socket.absolute()
        # A daemon of our own admits only its own user, and its state folder may lie under private parents.
        self.account = ownership.API_ACCOUNT if arguments.no_daemon and os.geteuid() == 0 else None
        self.state.mkdir(mode=0o755, parents=True, exist_ok=True)
        self.folder.mkdir(mode=0o700, exist_ok=True)
        self._lock_state()
        ownership.open_passage(self.folder)
        self.listener = Listener(arguments.listen)
        self.cluster = Cluster(self.folder / "postgres", durable=not arguments.no_fsync)
        self.nginx = Nginx(self.folder / web.FOLDER, self.listener, arguments.webui)
        self.nginx.take_loans_from(self.account)
        self.supervisor = Supervisor(self.folder / "logs")
        # Never the fleet's database: it may be away, and it is the API that says where it is.
        self.ctx = self._open_context(open_own_context)
        if self.account:
            ownership.admit(self.folder, self.account)
            ownership.open_passage(self.folder)
        self.setup_code: str | None = None
        self._next_setup_check = 0.0
        self._published: dict[Path, object] = {}

    def run(self) -> None:
        try:
            self._start()
            self.supervisor.watch(self._tend)
        finally:
            # The jobs stay until margayd has written its last events, and the database until they are gone.
            self.supervisor.stop("nginx", "api", "margayd")
            self.supervisor.stop("jobs")
            self.supervisor.stop("postgres")
            for file in {self.folder / "stack.json", *self._published}:
                file.unlink(missing_ok=True)

    def _start(self) -> None:
        supervisor = self.supervisor
        if self.margayd:
            # Its output is not piped through here, so that traffic never waits for this process.
            supervisor.start(self.margayd, logged=False)
        signal.signal(signal.SIGHUP, self._hang_up)
        # The application is imported while the database is made, or else while it starts.
        if self.cluster.exists():
            self.cluster.drop_empty_locks()
            supervisor.start(self.cluster.server())
            api, jobs = self._application()
        else:
            with self.cluster.initialising():
                api, jobs = self._application()
            supervisor.start(self.cluster.server())
        supervisor.wait_until(self.cluster.answers, "PostgreSQL")
        self.cluster.create_database()
        migrate(self.ctx.engine)
        self._read_setup_code()
        if self.margayd:
            supervisor.wait_until(self._daemon_is_ready, "margayd")
        # Frozen objects are never visited, so the copies go on sharing their pages.
        gc.freeze()
        gc.enable()
        for program in (api, jobs, self.nginx.program):
            supervisor.start(program)
        supervisor.wait_until(self.nginx.reaches_the_api, "the API")
        self._tend()
        say(f"\nAddress:      {self.listener.url}")
        say(f"Certificate:  {self.nginx.certificate_file}")
        say(f"SHA-256:      {self.nginx.fingerprint}")
        say(f"Logs:         {self.folder / 'logs'}")
        # An appliance shows it on its consoles, and keeps it out of the system's log.
        if self.setup_code and not (self.system_socket and self.account):
            say(f"Set-up code:  {self.setup_code}  (it makes the first administrator, once)")
        say("\nmargay: ready")

    def _application(self) -> tuple[Forked, Forked]:
        from margay_mgmt import app, jobs, server

        app.create_app(None)
        all_jobs()

        def prepare_api() -> Callable[[], None]:
            listener = server.listen(self.folder)
            return lambda: server.serve(self._open_context(), listener)

        def prepare_jobs() -> Callable[[], None]:
            return lambda: jobs.run(self._open_context())

        return Forked("api", prepare_api, self.account), Forked("jobs", prepare_jobs, self.account)

    def _open_context(self, opener: Callable[..., Context] = open_context) -> Context:
        try:
            return opener(self.state, system_socket=self.system_socket, cluster_socket=self.cluster_socket)
        except PermissionError as error:
            raise CannotStart(f"user {os.geteuid()} cannot reach {error.filename}") from None

    def _read_setup_code(self) -> None:
        from margay_mgmt.access.service import needs_setup, setup_code

        self._next_setup_check = time.monotonic() + SETUP_CHECK_SECONDS
        try:
            # Asked without the accounts' lock, which a restore may hold for minutes.
            with self.ctx.sessions() as db:
                is_needed = needs_setup(db) and not membership.exists(self.folder)
            self.setup_code = (self.setup_code or setup_code(self.ctx)) if is_needed else None
        finally:
            self.ctx.engine.dispose()  # a copy must inherit no connection

    def _tend(self) -> None:
        with contextlib.suppress(OSError):  # a full disk must not end the supervision
            self.nginx.follow_upload(self.supervisor.children["nginx"].process)
        with contextlib.suppress(DBAPIError):
            if self.system_socket and self.setup_code and time.monotonic() > self._next_setup_check:
                self._read_setup_code()
        pids = {name: child.process.pid for name, child in self.supervisor.children.items()}
        self._publish(self.folder, pids=pids)
        if self.system_socket:
            self._publish(self.system_socket.parent, fingerprint=self.nginx.fingerprint, setup_code=self.setup_code)

    def _publish(self, folder: Path, **facts: object) -> None:
        file = folder / "stack.json"
        if self._published.get(file) != facts:
            with contextlib.suppress(OSError):
                write_whole(file, json.dumps({"format": 1, "url": self.listener.url, **facts}).encode())
                self._published[file] = facts

    def _lock_state(self) -> None:
        lock = os.open(self.folder / "stack.lock", os.O_CREAT | os.O_RDWR, 0o600)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise CannotStart(f"the state folder {self.state} is in use") from None
        if self.margayd and self._daemon_is_ready():
            raise CannotStart(f"the state folder {self.state} is in use by another margayd")

    def _daemon_is_ready(self) -> bool:
        try:
            roles = self.daemon.ask("status", timeout=5)["roles"]
        except Problem:
            return False
        return bool(roles) and all(role["ready"] for role in roles)

    def _hang_up(self, *_: object) -> None:
        """Reloads margayd, as it would alone; but if the terminal has closed, stops everything."""
        if _HAD_TERMINAL and not os.isatty(sys.stderr.fileno()):
            signal.raise_signal(signal.SIGTERM)
        elif self.margayd:
            self.supervisor.children["margayd"].process.send_signal(signal.SIGHUP)


_HAD_TERMINAL = os.isatty(2)


def _margayd(arguments: argparse.Namespace, state: Path) -> Program:
    if not (margayd := shutil.which(arguments.margayd)):
        raise CannotStart(f"--margayd: {arguments.margayd} is not a program")
    return Program("margayd", [margayd, "--state", state, *arguments.daemon_flags])
