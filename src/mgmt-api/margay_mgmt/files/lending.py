"""Large downloads, which nginx sends itself: by sendfile, over kernel TLS where there is one, and with ranges.

nginx's user can reach no capture or backup. So a file gets a second name, for a minute, in a folder that it can reach.
"""

import contextlib
import os
import secrets
import stat
import time
from pathlib import Path

from fastapi import Response

from margay_mgmt.core import web
from margay_mgmt.core.context import Context
from margay_mgmt.core.problems import Problem
from margay_mgmt.files.download import BYTES, download
from margay_mgmt.system.agent import Agent

# nginx opens the file as soon as it has the API's answer.
LOAN_SECONDS = 60


def lend(ctx: Context, file: Path, name: str, media_type: str = BYTES) -> Response | None:
    """None if the API has to send it. The file must lie in a private folder, for its own mode lets all read it."""
    folder = ctx.folder / web.FOLDER / web.LOANS
    loan = f"{int(time.time())}-{secrets.token_hex(16)}"
    try:
        if file.lstat().st_uid == os.geteuid() or os.geteuid() == 0:
            os.link(file, folder / loan, follow_symlinks=False)
            _let_nginx_read(folder / loan)
        elif ctx.system_socket and file.parent == ctx.state / "outputs":
            Agent(ctx.system_socket).ask("lend_output", name=file.name, loan=loan)
        else:
            return None
    except (OSError, Problem):
        return None
    response = download(b"", name, media_type)
    response.headers["X-Accel-Redirect"] = f"{web.LOAN_PREFIX}{loan}"
    return response


def end_loans(ctx: Context) -> None:
    for loan in (ctx.folder / web.FOLDER / web.LOANS).glob("*"):
        made = loan.name.partition("-")[0]
        if not made.isdecimal() or abs(time.time() - int(made)) > LOAN_SECONDS:
            with contextlib.suppress(FileNotFoundError):
                loan.unlink()


def _let_nginx_read(file: Path) -> None:
    descriptor = os.open(file, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        os.fchmod(descriptor, stat.S_IMODE(os.fstat(descriptor).st_mode) | stat.S_IRGRP | stat.S_IROTH)
    finally:
        os.close(descriptor)
