"""The machine that this is: its operating system, its release and its network."""

import time
from typing import TYPE_CHECKING, Any

from . import files, notices
from .errors import Refusal
from .paths import FREEBSD, Paths

if TYPE_CHECKING:
    from .network import Network

if FREEBSD:
    from . import freebsd as system
else:
    from . import linux as system  # type: ignore[no-redef]

__all__ = ["system"]


def release(paths: Paths) -> dict[str, Any]:
    return {"version": "unknown", "platform": "unknown"} | files.read_json(paths.release)


def uptime() -> float:
    """Both systems start this clock at boot, so all processes agree on it."""
    return time.clock_gettime(time.CLOCK_MONOTONIC)


def network(paths: Paths) -> "Network":
    from .network import Network

    return Network(paths.root, lambda kind, detail: notices.post(paths, kind, detail))


def owns_network(paths: Paths) -> bool:
    """A scratch tree has to say that the process has a network stack to itself."""
    return not paths.scratch or (paths / "own-network").exists()


def stop(paths: Paths, *, power_off: bool = False) -> None:
    """Reboots or powers off. From here on no trial is confirmed, so a release on trial is left."""
    files.write(paths.stopping, "")
    try:
        system.stop(paths, power_off)
    except Refusal:
        files.remove(paths.stopping)
        raise
