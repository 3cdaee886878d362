"""`margay-system serve`: the socket, the judge, and the chores. Each has a thread, so none holds up another."""

import signal
import sys
import threading
import time
from collections.abc import Callable

from . import banner, clock, eviction, files, listener, machine, notices, status
from .errors import log
from .operations import Operations
from .paths import Paths
from .trial import Judge

# Seldom, to spare flash. A power cut sets the clock's floor back by this at most.
CLOCK_SECONDS = 600
DISK_SECONDS = 5
# /data is full below the lesser of these, and has room again at twice that.
FULL_BYTES = 32 << 20
FULL_SHARE = 0.02


def main(paths: Paths) -> None:
    paths.run.mkdir(parents=True, exist_ok=True)
    files.lock_for_life(paths.run / "agent.lock", "another margay-system is serving already")
    operations, chores = Operations(paths), Chores(paths)
    server = listener.bind(paths.socket)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    _repeat("judge the trial", 5, lambda: Judge(paths, chores.announce).run(), once=True)
    _repeat("show the banner", 1, chores.follow_banner)
    _repeat("watch the disk", DISK_SECONDS, chores.watch_disk)
    _repeat("keep the configuration", DISK_SECONDS, operations.keep_configuration)
    _repeat("record the time", CLOCK_SECONDS, chores.record_time)
    _repeat("tend the network", 1, machine.network(paths).tick)
    log("ready")
    try:
        listener.serve(server, operations.answer)
    finally:
        paths.socket.unlink(missing_ok=True)
        clock.record(paths)
        operations.keep_configuration()


class Chores:
    def __init__(self, paths: Paths) -> None:
        self.paths = paths
        self.network = machine.network(paths)
        self.version: str | None = None
        self.shown = ""
        self.is_full: bool | None = None

    def announce(self, message: str) -> None:
        log(message)
        banner.show(self.paths, message)
        self.version = None

    def follow_banner(self) -> None:
        self.version = version = self.version or banner.version_line(self.paths)
        text = banner.text(self.paths, self.network.management_addresses(), version)
        if text != self.shown:
            banner.show(self.paths, f"{text}\nPress Enter for the menu.")
            self.shown = text

    def watch_disk(self) -> None:
        for disk in status.disks(self.paths):
            if disk["name"] == "data":
                free = disk["free_bytes"] + eviction.make_room(self.paths, disk["bytes"], disk["free_bytes"])
                least = min(FULL_BYTES, disk["bytes"] * FULL_SHARE) * (2 if self.is_full else 1)
                self._note_disk(free < least)

    def record_time(self) -> None:
        clock.record(self.paths, synchronised=self.network.time_synchronised())

    def _note_disk(self, is_full: bool) -> None:
        if is_full and not self.is_full:
            detail = "The data partition is full. Traffic goes on, but logs and changes may not be stored."
            notices.post(self.paths, "disk_full", detail)
        elif not is_full and self.is_full is not False:
            notices.dismiss(self.paths, "disk_full")
        self.is_full = is_full


def _repeat(purpose: str, seconds: float, chore: Callable[[], None], *, once: bool = False) -> None:
    """With `once`, until it succeeds. The same failure is not logged twice in a row."""

    def loop() -> None:
        last = None
        while True:
            try:
                chore()
                if once:
                    return
                last = None
            except Exception as error:
                if str(error) != last:
                    log(f"cannot {purpose}: {error}")
                last = str(error)
            time.sleep(seconds)

    threading.Thread(target=loop, name=purpose, daemon=True).start()
