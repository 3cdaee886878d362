"""A box without a battery must not start in the past: its certificates would be out of date."""

import time

from . import files
from .errors import log
from .machine import release, system
from .paths import Paths

# margayd calls a later time implausible, so it is no floor.
YEAR_2100 = 4_102_444_800


def restore(paths: Paths) -> None:
    floor = max(_built(paths), _last_known(paths))
    if (behind := floor - time.time()) > 0:
        system.set_clock(paths, floor)
        log(f"the clock was {behind:.0f} s before its last known time, and is set to that")


def record(paths: Paths, *, synchronised: bool = False) -> None:
    """Only a time server may take the record back, so one wrong date does not bind the box for ever."""
    now = int(time.time())
    if synchronised or now > _last_known(paths):
        files.write_json(paths.clock, {"format": 1, "time": now})


def _last_known(paths: Paths) -> int:
    return _plausible(files.read_json(paths.clock).get("time"))


def _built(paths: Paths) -> int:
    modified = int(paths.release.stat().st_mtime) if paths.release.exists() else 0
    return _plausible(release(paths).get("built", modified))


def _plausible(seconds: object) -> int:
    return seconds if isinstance(seconds, int) and 0 < seconds < YEAR_2100 else 0
