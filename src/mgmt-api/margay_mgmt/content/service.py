"""STATE/content. Whatever is put there is readable by nginx's user, and no link is followed."""

import contextlib
import errno
import os
import shutil
import stat
import tempfile
import time
from collections.abc import AsyncIterator, Iterator
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import IO

from fastapi.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from margay_mgmt.content.schemas import ContentFile
from margay_mgmt.core.context import Context
from margay_mgmt.core.problems import Problem
from margay_mgmt.core.schemas import Page

MAX_BYTES = 1 << 40
# The lesser of these is left to the logs and the database.
SPARE_BYTES = 1 << 30
SPARE_SHARE = 0.1
MAX_DEPTH = 16
DRAFT = ".upload-"
ABANDONED_SECONDS = 3600


def listing(ctx: Context, after: str, limit: int) -> Page[ContentFile]:
    top = ctx.state / "content"
    found = list(islice(_walk(top, (), tuple(after.split("/"))), limit + 1))
    last = found[limit - 1] if len(found) > limit else None
    return Page(items=found[:limit], next_cursor=f"{last.folder}/{last.path}" if last else None)


def locate(ctx: Context, folder: str, path: str) -> Path:
    names = path.split("/")
    for name in names:
        if not name.isprintable() or not name or (name.startswith(".") and name != ".well-known"):
            raise Problem(422, "invalid", "A name in the path is empty, unprintable or starts with a dot.", "path")
        if len(name.encode()) > 255 or len(names) > MAX_DEPTH:
            raise Problem(422, "invalid", f"A path may have {MAX_DEPTH} names, each of 255 bytes.", "path")
    file = (ctx.state / "content").resolve().joinpath(folder, *names)
    if file.resolve() != file:
        raise Problem(409, "conflict", "The path leads through a symbolic link.", "path")
    return file


@contextlib.asynccontextmanager
async def receive(ctx: Context, body: AsyncIterator[bytes], declared: int) -> AsyncIterator[Path]:
    """A hidden file that holds the body, beside the folders so that it need not be copied."""
    try:
        top = ctx.state / "content"
        _make_folder(top)
        _need_room(top, declared)
        descriptor, name = tempfile.mkstemp(dir=top, prefix=DRAFT)
    except OSError as error:
        raise _unstored(error) from None
    try:
        try:
            with open(descriptor, "wb") as file:
                async for chunk in body:
                    await run_in_threadpool(_append, file, top, chunk)
                await run_in_threadpool(_finish, file)
        except ClientDisconnect:
            raise Problem(400, "incomplete", "The upload was cut short.", "body") from None
        except OSError as error:
            raise _unstored(error) from None
        yield Path(name)
    finally:
        Path(name).unlink(missing_ok=True)


def publish(draft: Path, file: Path, folder: str, path: str) -> ContentFile:
    """A download under way keeps the old content."""
    try:
        for parent in reversed(file.parents[: path.count("/") + 1]):
            _make_folder(parent)
        facts = draft.stat()
        draft.replace(file)
    except OSError as error:
        raise _unstored(error) from None
    return _describe(folder, path, facts)


def remove(file: Path, path: str) -> None:
    """Folders that this leaves empty go too."""
    if not file.is_file():
        raise Problem(404, "not_found", "There is no such file.")
    try:
        file.unlink(missing_ok=True)
    except OSError as error:
        raise Problem(409, "conflict", f"The file cannot be removed: {error.strerror}.") from None
    with contextlib.suppress(OSError):
        for parent in file.parents[: path.count("/") + 1]:
            parent.rmdir()


def drop_abandoned(ctx: Context) -> None:
    """What a crash left of uploads."""
    for draft in (ctx.state / "content").glob(f"{DRAFT}*"):
        with contextlib.suppress(FileNotFoundError):
            if draft.lstat().st_mtime < time.time() - ABANDONED_SECONDS:
                draft.unlink()


def _walk(folder: Path, names: tuple[str, ...], after: tuple[str, ...]) -> Iterator[ContentFile]:
    try:
        children = sorted(os.listdir(folder))
    except OSError:
        return
    for child in children:
        way = (*names, child)
        if way < after[: len(way)] or not child.isprintable() or (child.startswith(".") and child != ".well-known"):
            continue
        with contextlib.suppress(FileNotFoundError):
            facts = (folder / child).lstat()
            if stat.S_ISDIR(facts.st_mode) and len(way) <= MAX_DEPTH:
                yield from _walk(folder / child, way, after)
            elif stat.S_ISREG(facts.st_mode) and names and way > after:
                yield _describe(way[0], "/".join(way[1:]), facts)


def _describe(folder: str, path: str, facts: os.stat_result) -> ContentFile:
    modified = datetime.fromtimestamp(facts.st_mtime, UTC)
    return ContentFile(folder=folder, path=path, bytes=facts.st_size, modified=modified)


def _make_folder(folder: Path) -> None:
    with contextlib.suppress(FileExistsError):
        folder.mkdir()
        folder.chmod(0o755)


def _append(file: IO[bytes], top: Path, chunk: bytes) -> None:
    _need_room(top, len(chunk))
    file.write(chunk)


def _finish(file: IO[bytes]) -> None:
    file.flush()
    os.fchmod(file.fileno(), 0o644)
    os.fsync(file.fileno())


def _need_room(top: Path, size: int) -> None:
    disk = shutil.disk_usage(top)
    if disk.free - size < min(SPARE_BYTES, disk.total * SPARE_SHARE):
        raise Problem(507, "disk_full", "The file would leave too little of the disk to the logs and the database.")


def _unstored(error: OSError) -> Problem:
    if error.errno in (errno.EISDIR, errno.ENOTDIR, errno.ENOTEMPTY):
        return Problem(409, "conflict", "A file and a folder cannot share a name.", "path")
    return Problem(507, "disk_full", f"The upload cannot be stored: {error.strerror}.")
