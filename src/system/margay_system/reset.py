"""The factory reset. It is carried out early in the next boot, when nothing holds a key or a file."""

import os
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path

from . import files
from .errors import Refusal, log
from .machine import system
from .paths import Paths

# Of each file. Keys and passphrases are far smaller, and whole captures would take hours.
OVERWRITTEN_BYTES = 1 << 20
# What describes the hardware and its firmware, and not the owner.
SPARED = {"clock", "firmware", "trial.json", "fallback.json", "lost+found", ".snap", ".sujournal"}


def order(paths: Paths) -> None:
    files.write(paths.reset_order, "")


def carry_out(paths: Paths) -> None:
    """The order is removed last, so a reset that is cut short starts again."""
    if not paths.reset_order.exists():
        return
    log("factory reset: erasing keys, data and settings")
    if not paths.scratch and not paths.data.is_mount():
        system.format_data(paths)
    doomed = [*paths.data.iterdir(), *paths.cfg.iterdir()]
    doomed = [path for path in doomed if path != paths.reset_order and path.name not in SPARED]
    # fsck puts files there, keys included.
    doomed += paths.data.glob("lost+found/*")
    _overwrite([file for path in doomed for file in _regular_files(path)])
    for path in doomed:
        if stat.S_ISDIR(path.lstat().st_mode):
            shutil.rmtree(path)
        else:
            path.unlink()
    files.sync_folder(paths.data)
    files.sync_folder(paths.cfg)
    try:
        system.discard_free_space(paths)
    except Refusal as refusal:
        log(f"free space is not discarded: {refusal}")
    files.remove(paths.reset_order)
    log("factory reset: done")


def _regular_files(path: Path) -> Iterator[Path]:
    mode = path.lstat().st_mode
    if stat.S_ISREG(mode):
        yield path
    elif stat.S_ISDIR(mode):
        for entry in path.iterdir():
            yield from _regular_files(entry)


def _overwrite(victims: list[Path]) -> None:
    """Zeros that are still in the cache when their file is removed never reach the disk, hence the second pass."""
    for is_flush in (False, True):
        for path in victims:
            try:
                with path.open("r+b") as file:
                    if is_flush:
                        os.fsync(file.fileno())
                    else:
                        file.write(bytes(min(path.stat().st_size, OVERWRITTEN_BYTES)))
            except OSError as error:
                log(f"cannot overwrite {path}: {error}")
