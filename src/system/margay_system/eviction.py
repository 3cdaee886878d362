"""Old mirror files give way before the logs and the database run out of room: their caps may exceed a small disk."""

import contextlib
import re
from pathlib import Path

from .errors import log
from .paths import Paths

# The lesser of these is kept free.
SPARE_BYTES = 4 << 30
SPARE_SHARE = 0.2
ROTATED = re.compile(r".+\.[0-9]{6,}")
PCAPNG_MAGIC = b"\n\r\r\n"


def make_room(paths: Paths, disk_bytes: int, free_bytes: int) -> int:
    """Removes the oldest first, and returns how many bytes that freed."""
    lacking, freed = min(SPARE_BYTES, disk_bytes * SPARE_SHARE) - free_bytes, 0
    for _, file, size in sorted(_rotated_mirrors(paths.state / "outputs")) if lacking > 0 else []:
        file.unlink(missing_ok=True)
        log(f"removed {file.name}, because the data partition is short of room")
        if (freed := freed + size) >= lacking:
            break
    return freed


def _rotated_mirrors(folder: Path) -> list[tuple[float, Path, int]]:
    found = []
    for file in folder.glob("*"):
        # The daemon may remove one meanwhile.
        with contextlib.suppress(FileNotFoundError):
            if ROTATED.fullmatch(file.name) and not file.is_symlink() and file.is_file() and _is_pcapng(file):
                facts = file.stat()
                found.append((facts.st_mtime, file, facts.st_size))
    return found


def _is_pcapng(file: Path) -> bool:
    with file.open("rb") as content:
        return content.read(len(PCAPNG_MAGIC)) == PCAPNG_MAGIC
