"""The archive. A box that is partly broken needs it most, so a part that cannot be read is named and left out."""

import errno
import io
import json
import logging
import os
import platform
import tarfile
from datetime import datetime

from pydantic_core import to_jsonable_python

from margay_mgmt.core.context import Context
from margay_mgmt.core.problems import Problem
from margay_mgmt.support.parts import PARTS, Part
from margay_mgmt.support.redaction import redacted

FORMAT = 1

log = logging.getLogger(__name__)


def name_at(now: datetime) -> str:
    return f"margay-support-{now:%Y%m%d-%H%M%S}"


def make(ctx: Context, now: datetime) -> bytes:
    files: dict[str, object] = {}
    missing = {}
    for part in PARTS:
        try:
            files[part.name] = _read(ctx, part)
        except Problem as problem:
            missing[part.name] = problem.code
        except OSError as error:
            missing[part.name] = errno.errorcode.get(error.errno or 0, "OSError")
        except Exception as error:
            log.exception("The support bundle lacks %s", part.name)
            missing[part.name] = type(error).__name__
    manifest = {
        "format": FORMAT,
        "time": now.isoformat(timespec="seconds"),
        "node": ctx.node,
        "platform": f"{platform.system()} {platform.release()} {platform.machine()}",
        "python": platform.python_version(),
        "cores": os.cpu_count(),
        "load": os.getloadavg(),
        "parts": list(files),
        "missing": missing,
    }
    return _packed({"manifest": manifest} | files, now)


def _read(ctx: Context, part: Part) -> object:
    with ctx.sessions() as db:
        return redacted(to_jsonable_python(part.read(db, ctx)), part.paths(), part.words)


def _packed(files: dict[str, object], now: datetime) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, value in files.items():
            content = json.dumps(value, indent=2).encode() + b"\n"
            entry = tarfile.TarInfo(f"{name_at(now)}/{name}.json")
            entry.size, entry.mtime = len(content), int(now.timestamp())
            archive.addfile(entry, io.BytesIO(content))
    return packed.getvalue()
