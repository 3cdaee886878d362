"""Keeping programs running, and their logs within bounds."""

import contextlib
import logging
import os
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import IO

from margay_mgmt.stack.forked import Forked
from margay_mgmt.stack.programs import CannotStart, Program

TICK_SECONDS = 0.1
FIRST_DELAY_SECONDS = 0.1
LONGEST_DELAY_SECONDS = 5.0
# After running this long, a program that dies is restarted as if for the first time.
SETTLED_SECONDS = 30
# Enough for PostgreSQL to replay its log after a crash.
START_SECONDS = 600
STOP_SECONDS = 60
LOG_BYTES = 4 * 1024 * 1024
LONGEST_LINE = 8192


class Interrupted(Exception):
    pass


def say(text: str) -> None:
    with contextlib.suppress(OSError):  # the terminal may be gone
        print(text, file=sys.stderr, flush=True)


class Child:
    """Its output goes to `log_file` and one older file, or else to ours."""

    def __init__(self, program: Program | Forked, log_file: Path | None) -> None:
        self.program = program
        self._log = RotatingFileHandler(log_file, maxBytes=LOG_BYTES, backupCount=1) if log_file else None
        if self._log:
            self._log.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
        self._last_lines: deque[str] = deque(maxlen=5)
        self._copier: threading.Thread | None = None
        self._delay = FIRST_DELAY_SECONDS
        self._restart_at: float | None = None
        self._start()

    def revive(self) -> None:
        now = time.monotonic()
        if self._restart_at is None and self.process.poll() is not None:
            self._kill_group()
            say(f"margay: {self.epitaph()}; restarting it")
            if now - self._started > SETTLED_SECONDS:
                self._delay = FIRST_DELAY_SECONDS
            self._restart_at = now + self._delay
            self._delay = min(2 * self._delay, LONGEST_DELAY_SECONDS)
        if self._restart_at is None or now < self._restart_at:
            return
        try:
            self._start()
        except OSError as error:
            say(f"margay: cannot restart {self.program.name}: {error}")
            self._restart_at = now + LONGEST_DELAY_SECONDS
        else:
            self._restart_at = None

    def epitaph(self) -> str:
        status = self.process.returncode or 0
        if status < 0:
            return f"{self.program.name} was killed by signal {-status}"
        if self._copier:
            self._copier.join(1)
        return "\n    ".join([f"{self.program.name} ended with status {status}", *self._last_lines.copy()])

    def ask_to_stop(self) -> None:
        self.process.send_signal(self.program.stop_signal)

    def kill(self) -> None:
        if self.process.poll() is None:
            self._kill_group()
            self.process.wait()

    def _start(self) -> None:
        self._started = time.monotonic()
        self._last_lines.clear()
        if self._log is None:
            self.process = self.program.start()
            return
        self.process = self.program.start(stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        self._copier = threading.Thread(target=self._copy, args=(self.process.stdout, self._log), daemon=True)
        self._copier.start()

    def _copy(self, output: IO[bytes], log: logging.Handler) -> None:
        with output:
            while raw := output.readline(LONGEST_LINE):
                line = raw.decode(errors="replace").rstrip()
                self._last_lines.append(line)
                log.handle(logging.makeLogRecord({"msg": line}))

    def _kill_group(self) -> None:
        """nginx's workers outlive a master that was killed."""
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)


class Supervisor:
    def __init__(self, log_folder: Path) -> None:
        log_folder.mkdir(mode=0o700, exist_ok=True)
        logging.raiseExceptions = False  # a full disk loses lines, quietly
        self._log_folder = log_folder
        self._interruptions = 0
        self.children: dict[str, Child] = {}
        for ending in (signal.SIGINT, signal.SIGTERM):
            signal.signal(ending, self._interrupt)

    def start(self, program: Program | Forked, *, logged: bool = True) -> None:
        self.children[program.name] = Child(program, self._log_folder / f"{program.name}.log" if logged else None)

    def wait_until(self, is_ready: Callable[[], bool], what: str) -> None:
        """For the first start, when a program that dies ends the whole."""
        deadline = time.monotonic() + START_SECONDS
        while True:
            ready = is_ready()
            if self._interruptions:
                raise Interrupted
            for child in self.children.values():
                if (status := child.process.poll()) is not None:
                    raise CannotStart(child.epitaph(), 2 if status == 2 else 1)
            if ready:
                return
            if time.monotonic() > deadline:
                raise CannotStart(f"{what} did not start within {START_SECONDS} seconds", 1)
            time.sleep(TICK_SECONDS)

    def watch(self, each_tick: Callable[[], None]) -> None:
        """Until a signal asks us to stop."""
        while not self._interruptions:
            for child in self.children.values():
                child.revive()
            each_tick()
            time.sleep(TICK_SECONDS)

    def stop(self, *names: str) -> None:
        """A further signal is passed on, which makes margayd end its open flows at once."""
        children = [self.children[name] for name in names if name in self.children]
        deadline, passed_on = time.monotonic() + STOP_SECONDS, -1
        while any(child.process.poll() is None for child in children):
            if passed_on != self._interruptions:
                passed_on = self._interruptions
                for child in children:
                    child.ask_to_stop()
            for child in children:
                # margayd drains for as long as its configuration says.
                if time.monotonic() > deadline and child.program.name != "margayd":
                    child.kill()
            time.sleep(TICK_SECONDS / 4)

    def _interrupt(self, *_: object) -> None:
        self._interruptions += 1
