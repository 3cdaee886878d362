"""Lets the console's nginx send a capture, which only root may link."""

import contextlib
import os
import re
import stat

from .errors import Refusal
from .paths import Paths

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,254}")
LOANS = ("mgmt", "web", "loans")
FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


def lend_output(paths: Paths, name: str, loan: str) -> None:
    """Only a file that the API's group can read already. Its folder keeps everyone else out, whatever its mode."""
    for field, value in (("name", name), ("loan", loan)):
        if not NAME.fullmatch(value):
            raise Refusal("invalid", f"{field} must be a plain file name", field)
    with contextlib.ExitStack() as held:

        def hold(path: str | os.PathLike[str], flags: int, parent: int | None = None) -> int:
            held.callback(os.close, descriptor := os.open(path, flags, dir_fd=parent))
            return descriptor

        loans = state = hold(paths.state, FOLDER)
        outputs = hold("outputs", FOLDER, state)
        for step in LOANS:
            loans = hold(step, FOLDER, loans)
        file = hold(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, outputs)
        mode = os.fstat(file).st_mode
        if not stat.S_ISREG(mode) or not mode & stat.S_IRGRP:
            raise Refusal("invalid", "that is not a shared file", "name")
        os.link(name, loan, src_dir_fd=outputs, dst_dir_fd=loans, follow_symlinks=False)
        os.fchmod(file, stat.S_IMODE(mode) | stat.S_IROTH)
