"""Reaching folders whose paths are long, odd or behind a private parent, and writing files whole."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path


class HeldFolder:
    """An open folder. On Linux `path` leads to it through the descriptor, here and in a child that inherits `fd`.

    That path fits a socket's address, needs no quoting, and does not cross the folder's parents.
    """

    def __init__(self, folder: Path) -> None:
        self.fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        self.path = Path(f"/proc/self/fd/{self.fd}") if sys.platform == "linux" else folder

    def close(self) -> None:
        os.close(self.fd)


@contextlib.contextmanager
def short_path(file: Path) -> Iterator[str]:
    """A name for `file` that fits a Unix socket's address."""
    with contextlib.closing(HeldFolder(file.parent)) as folder:
        yield str(folder.path / file.name)


def write_whole(file: Path, content: bytes, *, replace: bool = True, mode: int = 0o600) -> None:
    """By default only its owner may read the file. A crash leaves the old content or the new."""
    descriptor, temporary = tempfile.mkstemp(dir=file.parent, prefix=f".{file.name}.")
    try:
        with open(descriptor, "wb") as output:
            os.fchmod(descriptor, mode)
            output.write(content)
            output.flush()
            os.fsync(descriptor)
        if replace:
            os.replace(temporary, file)
        else:
            with contextlib.suppress(FileExistsError):
                os.link(temporary, file)
    finally:
        Path(temporary).unlink(missing_ok=True)
    with contextlib.closing(HeldFolder(file.parent)) as folder:
        os.fsync(folder.fd)


def read_or_create(file: Path, content: bytes) -> bytes:
    """The file's content, which is `content` if it was missing. Of two processes that race, one wins."""
    if not file.exists():
        write_whole(file, content, replace=False)
    return file.read_bytes()
