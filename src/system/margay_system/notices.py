"""What happened with nobody watching. The API shows each notice as an alarm until it is dismissed."""

import contextlib
import fcntl
import os
import time
from collections.abc import Iterator
from typing import Any

from . import files
from .errors import log
from .paths import Paths


def current(paths: Paths) -> list[dict[str, Any]]:
    stored = files.read_json(paths.notices).get("notices")
    return [n for n in stored if isinstance(n, dict) and "kind" in n] if isinstance(stored, list) else []


def post(paths: Paths, kind: str, detail: str) -> None:
    """Replaces the last notice of this kind. Failing to store it does not stop the caller."""
    log(f"{kind}: {detail}")
    try:
        with _locked(paths):
            notice = {"kind": kind, "detail": detail, "time": int(time.time())}
            _store(paths, [*(n for n in current(paths) if n["kind"] != kind), notice])
    except OSError as error:
        log(f"cannot keep the notice: {error}")


def dismiss(paths: Paths, kind: str) -> None:
    with _locked(paths):
        before = current(paths)
        if (after := [n for n in before if n["kind"] != kind]) != before:
            _store(paths, after)


def _store(paths: Paths, notices: list[dict[str, Any]]) -> None:
    files.write_json(paths.notices, {"format": 1, "notices": notices})


@contextlib.contextmanager
def _locked(paths: Paths) -> Iterator[None]:
    paths.cfg.mkdir(parents=True, exist_ok=True)
    folder = os.open(paths.cfg, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    finally:
        os.close(folder)
