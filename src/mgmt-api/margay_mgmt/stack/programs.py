"""Starting another program so that it drops root and dies with us."""

import ctypes
import os
import pwd
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

_LINUX_PR_SET_PDEATHSIG = 1
_FREEBSD_P_PID = 0
_FREEBSD_PROC_PDEATHSIG_CTL = 11
_libc = ctypes.CDLL(None)


class CannotStart(Exception):
    def __init__(self, cause: str, status: int = 2) -> None:
        super().__init__(cause)
        self.status = status


class Account(NamedTuple):
    uid: int
    gid: int


def account_named(*names: str) -> Account:
    for name in names:
        try:
            entry = pwd.getpwnam(name)
        except KeyError:
            continue
        return Account(entry.pw_uid, entry.pw_gid)
    raise CannotStart(f"this machine has no user {' or '.join(names)}")


def hand_over(folder: Path, account: Account | None) -> None:
    """Makes the folder if it is missing, and gives it and its content to the account."""
    folder.mkdir(mode=0o700, exist_ok=True)
    if account and folder.stat().st_uid != account.uid:
        for _, folders, files, parent in os.fwalk(folder):
            for name in folders + files:
                os.chown(name, *account, dir_fd=parent, follow_symlinks=False)
        os.chown(folder, *account)


@dataclass(frozen=True)
class Program:
    name: str
    command: Sequence[str | Path]
    account: Account | None = None
    descriptors: Sequence[int] = ()
    environment: Mapping[str, str] = field(default_factory=lambda: os.environ)
    stop_signal: signal.Signals = signal.SIGTERM

    def start(self, **streams: Any) -> subprocess.Popen[bytes]:
        """In a session of its own, so that Ctrl-C reaches the launcher alone, which stops things in order."""
        parent = os.getpid()
        return subprocess.Popen(
            self.command,
            stdin=subprocess.DEVNULL,
            env=self.environment,
            pass_fds=self.descriptors,
            start_new_session=True,
            cwd="/" if self.account else None,
            user=self.account.uid if self.account else None,
            group=self.account.gid if self.account else None,
            extra_groups=[] if self.account else None,
            # It runs after the change of user, which would undo it.
            preexec_fn=lambda: die_with(parent, self.stop_signal),
            **streams,
        )


def die_with(parent: int, how: signal.Signals) -> None:
    if sys.platform == "linux":
        _libc.prctl(_LINUX_PR_SET_PDEATHSIG, ctypes.c_ulong(how))
    elif sys.platform.startswith("freebsd"):
        _libc.procctl(_FREEBSD_P_PID, ctypes.c_int64(0), _FREEBSD_PROC_PDEATHSIG_CTL, ctypes.byref(ctypes.c_int(how)))
    if os.getppid() != parent:
        os._exit(1)
