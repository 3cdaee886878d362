"""The clock, the disk and init on Linux."""

import os
import signal
from pathlib import Path

from .commands import alter
from .errors import Refusal
from .paths import Paths

DATA = "margay-data"
# In sectors of 512 bytes. Alignment and the backup table leave less than this unused.
SLACK = 8192
# As in the image's mount-disks.sh.
MOUNT_OPTIONS = "nosuid,nodev,noexec,noatime,errors=remount-ro,resuid=60810,resgid=60800"


def set_clock(paths: Paths, seconds: int) -> None:
    alter(paths, "date", "-u", "-s", f"@{seconds}")


def stop(paths: Paths, power_off: bool) -> None:
    # The shutdown stops the caller's service, and may end systemctl with it.
    ended = (0, -signal.SIGTERM, -signal.SIGHUP)
    alter(paths, "systemctl", "--no-block", "poweroff" if power_off else "reboot", good=ended)


def restart_management(paths: Paths) -> None:
    alter(paths, "systemctl", "--no-block", "restart", "margay-management.service")


def boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


def consoles(paths: Paths) -> list[Path]:
    names = (paths / "sys/class/tty/console/active").read_text().split()
    return [paths / "dev" / name for name in names]


def grow_data(paths: Paths) -> None:
    """Each step is whole by itself and may be repeated, so the next boot finishes what a power cut left."""
    device = paths.data.stat().st_dev
    partition = (paths / f"sys/dev/block/{os.major(device)}:{os.minor(device)}").resolve()
    if not partition.exists() or f"PARTNAME={DATA}" not in (partition / "uevent").read_text().splitlines():
        raise Refusal("io", f"{DATA} is not mounted on {paths.data}")
    start, size, number = (int((partition / name).read_text()) for name in ("start", "size", "partition"))
    if int((partition.parent / "size").read_text()) - start - size > SLACK:
        disk = paths / "dev" / partition.parent.name
        in_use = ("--no-reread", "--no-tell-kernel")
        # First the backup table goes to the disk's end, where it is looked for if a cut tears the primary one.
        alter(paths, "sfdisk", *in_use, "--relocate", "gpt-bak-std", disk)
        alter(paths, "sfdisk", *in_use, "--wipe-partitions", "never", "-N", number, disk, input=",+\n")
        alter(paths, "partx", "--update", "--nr", number, disk)
    # While it is mounted, so that the journal covers the growth.
    alter(paths, "resize2fs", paths / "dev" / partition.name, timeout=1800)


def format_data(paths: Paths) -> None:
    device = paths / "dev/disk/by-partlabel" / DATA
    alter(paths, "mkfs.ext4", "-q", "-F", "-L", DATA, device, timeout=1800)
    alter(paths, "mount", "-o", MOUNT_OPTIONS, device, paths.data)


def discard_free_space(paths: Paths) -> None:
    alter(paths, "fstrim", "--quiet-unsupported", paths.data, timeout=600)
