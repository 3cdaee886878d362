"""Letting an API that is not root into STATE/mgmt, without letting it touch what root acts on."""

import os
import stat
import sys
from pathlib import Path

from margay_mgmt.core import web
from margay_mgmt.stack.programs import Account, hand_over

# The next after nginx's. margayd and margay-system admit this group to their sockets.
API_ACCOUNT = Account(60806, 60806)
READ_BY_THE_API = {"secret.key": 0o640, "node": 0o640, "postgres": 0o750}
THE_LAUNCHERS = {*READ_BY_THE_API, web.FOLDER, "logs", "stack.lock", "stack.json"}


def admit(folder: Path, account: Account) -> None:
    """The folder is sticky, so the API can add files but cannot replace the launcher's, which must exist by now."""
    for name, mode in READ_BY_THE_API.items():
        os.chown(folder / name, -1, account.gid)
        (folder / name).chmod(mode)
    # What an API that was root has left. A link is never followed.
    for entry in folder.iterdir():
        found = entry.lstat()
        if entry.name in THE_LAUNCHERS or found.st_uid == account.uid:
            continue
        if stat.S_ISDIR(found.st_mode):
            hand_over(entry, account)
        elif stat.S_ISREG(found.st_mode) and found.st_nlink == 1:
            os.chown(entry, *account)
    os.chown(folder, 0, account.gid)
    folder.chmod(0o1770)


def open_passage(folder: Path, platform: str = sys.platform) -> None:
    """Only on Linux can nginx and PostgreSQL reach their folders by descriptor. All that lies here has its own mode."""
    if platform != "linux" and os.geteuid() == 0:
        folder.chmod(folder.stat().st_mode | stat.S_IXOTH)
