"""The clock, the disk and init on FreeBSD."""

import functools
import re
from pathlib import Path

from .commands import alter, run
from .errors import Refusal
from .paths import Paths

DATA = "margay-data"
# In sectors. Alignment and the backup table leave less than this unused.
SLACK = 8192


def set_clock(paths: Paths, seconds: int) -> None:
    alter(paths, "date", "-u", "-f", "%s", seconds)


def stop(paths: Paths, power_off: bool) -> None:
    # Unlike reboot(8), this lets the services stop.
    alter(paths, "shutdown", "-p" if power_off else "-r", "now")


def restart_management(paths: Paths) -> None:
    # Detached, or the new service would hold our pipes open.
    alter(paths, "daemon", "-f", "service", "margay_management", "restart")


@functools.cache
def boot_id() -> str:
    return run("sysctl", "-n", "-x", "kern.boot_id").split()[-1].rpartition("0x")[2]


def consoles(paths: Paths) -> list[Path]:
    """Not /dev/console, which reaches only the first of them, and is copied to the system's log."""
    return [paths / "dev/ttyu0", paths / "dev/ttyv0"]


def grow_data(paths: Paths) -> None:
    """Each step is whole by itself and may be repeated, so the next boot finishes what a power cut left."""
    found = re.search(rf"^\s*gpt/{DATA}\s+\S+\s+(\S+)p(\d+)$", run("glabel", "status", "-s"), re.MULTILINE)
    if not found:
        raise Refusal("io", f"there is no partition {DATA}")
    disk, index = found.groups()
    # A table whose backup is not at the disk's end counts as corrupt, and takes no change.
    if "CORRUPT" in run("gpart", "show", disk):
        alter(paths, "gpart", "recover", disk)
    last = run("gpart", "show", disk).strip().splitlines()[-1].split()
    if "free" in last and int(last[1]) > SLACK:
        alter(paths, "gpart", "resize", "-i", index, "-a", "1m", disk)
    try:
        alter(paths, "growfs", "-y", paths / "dev/gpt" / DATA, timeout=1800)
    except Refusal as refusal:
        if not re.search("not larger than|is equal to", refusal.error):
            raise


def format_data(paths: Paths) -> None:
    device = paths / "dev/gpt" / DATA
    alter(paths, "newfs", "-U", "-j", "-t", device, timeout=1800)
    alter(paths, "mount", "-o", "nosuid,noatime", device, paths.data)


def discard_free_space(paths: Paths) -> None:
    """UFS trims blocks as it frees them, if it was made with `newfs -t`."""
