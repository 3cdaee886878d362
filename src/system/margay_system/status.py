"""The state of the box, for the API and the menu."""

import os
import time
from typing import TYPE_CHECKING, Any

from . import machine, notices
from .paths import Paths

if TYPE_CHECKING:
    from .network import Network


def describe(paths: Paths, network: "Network") -> dict[str, Any]:
    release = machine.release(paths)
    return {
        "hostname": network.hostname(),
        "version": release["version"],
        "platform": release["platform"],
        "time": int(time.time()),
        "time_synchronised": network.time_synchronised(),
        "uptime_seconds": int(machine.uptime()),
        "boot_id": machine.system.boot_id(),
        "disks": disks(paths),
        "ports": network.ports(),
        "notices": notices.current(paths),
    }


def disks(paths: Paths) -> list[dict[str, Any]]:
    """`free_bytes` is what the services can use, without root's reserve."""
    found = []
    for folder in filter(os.path.isdir, (paths.data, paths.cfg)):
        disk = os.statvfs(folder)
        free = max(disk.f_bavail, 0) if disk.f_favail or not disk.f_files else 0
        found.append({"name": folder.name, "bytes": disk.f_blocks * disk.f_frsize, "free_bytes": free * disk.f_frsize})
    return found
