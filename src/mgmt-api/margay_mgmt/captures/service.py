"""The files of the mirror, the tap and on-demand captures in STATE/outputs. They hold plaintext."""

import os
import re
import stat
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

from margay_mgmt.captures import on_demand
from margay_mgmt.captures.schemas import Capture
from margay_mgmt.configuration.service import in_force
from margay_mgmt.core.context import Context
from margay_mgmt.core.problems import Problem

# The event file may share the folder, and the mirror may have had other names, so a capture is known by its start.
PCAPNG = b"\n\r\r\n"
# A rotated file, or an on-demand capture.
NUMBERED = re.compile(r".+\.[0-9]{6,}|capture-[0-9]+\.pcapng")


def captures(ctx: Context) -> list[Capture]:
    """The newest first."""
    current = _being_written(ctx)
    found = []
    for path in (ctx.state / "outputs").glob("*"):
        if file := _open(path):
            with file:
                facts = os.fstat(file.fileno())
            modified = datetime.fromtimestamp(facts.st_mtime, UTC)
            growing = f"output:{path.name}" in current
            found.append(Capture(name=path.name, bytes=facts.st_size, modified=modified, growing=growing))
    return sorted(found, key=lambda capture: (capture.growing, capture.modified, capture.name), reverse=True)


def open_capture(ctx: Context, name: str) -> tuple[BinaryIO, int]:
    """The file and its present size."""
    file = None if "/" in name else _open(ctx.state / "outputs" / name)
    if file is None:
        raise Problem(404, "not_found", "There is no such capture. It may have been rotated or evicted.")
    return file, os.fstat(file.fileno()).st_size


def is_finished(ctx: Context, name: str) -> bool:
    """Whether it will never be written again. The daemon refuses to reopen a file that has a second name."""
    return bool(NUMBERED.fullmatch(name)) and f"output:{name}" not in _being_written(ctx)


def _being_written(ctx: Context) -> list[str | None]:
    document = in_force(ctx)
    files = [document.get("mirror", {}).get("pcap"), document.get("bridge", {}).get("tap", {}).get("file")]
    # The files are there to be had while the daemon is down.
    with suppress(Problem):
        if (capture := on_demand.status(ctx, timeout=3).capture) and capture.state == "running":
            files.append(f"output:{capture.file}")
    return files


def _open(path: Path) -> BinaryIO | None:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError:
        return None
    if stat.S_ISREG(os.fstat(descriptor).st_mode) and os.pread(descriptor, len(PCAPNG), 0) == PCAPNG:
        return os.fdopen(descriptor, "rb")
    os.close(descriptor)
    return None
