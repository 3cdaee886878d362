"""Keeps the daemon's configuration as the running release understands it, for a rollback.

margayd uses the copy only if it understands no later one. The CAs are no part of it, so a retired one stays retired.
"""

import json
import os
from pathlib import Path
from typing import Any

from . import files
from .paths import Paths

# As margayd's own limit on a record.
MAX_BYTES = 16 << 20
UNCONFIGURED: dict[str, Any] = {
    "format": 1,
    "content": {"standing": {"serial": 0, "tested": 0}, "document": {"format": 1}},
}


def keep_configuration(paths: Paths) -> None:
    folder = paths.state / "control"
    if not folder.is_dir():
        return
    record = _read(folder / "configuration.json") or UNCONFIGURED
    # A restart undoes a change that awaits its confirmation.
    if record["content"]["standing"].get("pending"):
        record = _read(folder / "configuration-previous.json") or UNCONFIGURED
    kept, owner = folder / "configuration-kept.json", folder.stat()
    if record != _read(kept):
        files.write(kept, json.dumps(record, separators=(",", ":")), 0o600, (owner.st_uid, owner.st_gid))


def _read(path: Path) -> dict[str, Any] | None:
    """The folder is another user's, so a link in it is not followed."""
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            record = json.loads(file.read(MAX_BYTES))
    except (FileNotFoundError, ValueError):
        return None
    match record:
        case {"content": {"standing": dict()}}:
            return dict(record)
    return None
