"""Keeps the DHCP and NTP clients and the cluster's programs running, whichever of the agent's processes started them.

A client's standard input is a locked file, so the lock tells whether it lives, and a reused process id cannot mislead.
"""

import contextlib
import fcntl
import json
import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable
from pathlib import Path

from .. import files
from ..errors import Refusal

RESTART_SECONDS = 5
STOP_SECONDS = 3


class Client:
    def __init__(self, folder: Path, name: str) -> None:
        self._name = name
        self._lock = folder / f"{name}.lock"
        self._record = folder / f"{name}.json"

    @property
    def pid(self) -> int | None:
        return files.read_json(self._record).get("pid")

    def keep(self, purpose: object, command: Callable[[], list[str]]) -> None:
        """Starts it afresh when `purpose` changes, and stops it while there is none."""
        record = files.read_json(self._record)
        if record and record["purpose"] == purpose:
            if self._is_running():
                return
            if time.monotonic() < record["started"] + RESTART_SECONDS:
                raise Refusal("command_failed", f"the {self._name} client ended as soon as it was started")
        elif record:
            self._stop(record["pid"])
        if purpose:
            self._start(purpose, command())

    def _start(self, purpose: object, command: list[str]) -> None:
        with self._lock.open("a+") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            quiet = subprocess.DEVNULL
            process = subprocess.Popen(command, stdin=lock, stdout=quiet, stderr=quiet, start_new_session=True)
        threading.Thread(target=process.wait, daemon=True).start()
        files.write(self._record, json.dumps({"purpose": purpose, "pid": process.pid, "started": time.monotonic()}))

    def _stop(self, pid: int) -> None:
        for how in (signal.SIGTERM, signal.SIGKILL):
            if self._is_running():
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(pid, how)
            give_up = time.monotonic() + STOP_SECONDS
            while self._is_running() and time.monotonic() < give_up:
                time.sleep(0.02)
        files.remove(self._record)

    def _is_running(self) -> bool:
        with self._lock.open("a+") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
            fcntl.flock(lock, fcntl.LOCK_UN)
        return False
