"""Running a part of this application in a copy of the launcher, which has imported it already."""

import contextlib
import os
import signal
import sys
import traceback
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import IO, Any, NoReturn

from margay_mgmt.stack.programs import Account, die_with

HANDLED_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# Far more than the launcher opens.
MOST_DESCRIPTORS = 1024


@dataclass(frozen=True)
class Forked:
    """Like a `Program`. `prepare` runs in the child with the launcher's rights, and what it returns without them."""

    name: str
    prepare: Callable[[], Callable[[], None]]
    account: Account | None = None
    stop_signal: signal.Signals = signal.SIGTERM

    def start(self, **_: Any) -> "Copy":
        """Its output and errors always go to one pipe."""
        parent, (reader, writer) = os.getpid(), os.pipe()
        # Until the child has dropped the launcher's handlers.
        signal.pthread_sigmask(signal.SIG_BLOCK, HANDLED_SIGNALS)
        try:
            # The other threads only copy logs, and `logging` renews its locks in a child.
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                pid = os.fork()
            if pid == 0:
                self._run(parent, writer)
        except OSError:
            os.close(reader)
            raise
        finally:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, HANDLED_SIGNALS)
            os.close(writer)
        return Copy(pid, open(reader, "rb"))

    def _run(self, parent: int, output: int) -> NoReturn:
        status = 1
        try:
            os.setsid()
            _keep_only(output)
            for number in HANDLED_SIGNALS:
                signal.signal(number, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, HANDLED_SIGNALS)
            main = self.prepare()
            if self.account:
                os.chdir("/")
                os.setgroups([])
                os.setgid(self.account.gid)
                os.setuid(self.account.uid)
            die_with(parent, self.stop_signal)
            main()
            status = 0
        except BaseException:
            traceback.print_exc()
            sys.stderr.flush()
        finally:
            os._exit(status)


class Copy:
    """As much of `subprocess.Popen` as the supervisor uses."""

    def __init__(self, pid: int, stdout: IO[bytes]) -> None:
        self.pid = pid
        self.stdout = stdout
        self.returncode: int | None = None

    def poll(self) -> int | None:
        return self._reap(os.WNOHANG)

    def wait(self) -> int | None:
        return self._reap(0)

    def send_signal(self, number: int) -> None:
        if self.poll() is None:
            os.kill(self.pid, number)

    def _reap(self, options: int) -> int | None:
        if self.returncode is None:
            pid, status = os.waitpid(self.pid, options)
            if pid:
                self.returncode = os.waitstatus_to_exitcode(status)
        return self.returncode


def _keep_only(output: int) -> None:
    """The launcher's descriptors are covered, not closed: its objects must never close a number that was reused."""
    os.dup2(output, 1)
    os.dup2(output, 2)
    null = os.open(os.devnull, os.O_RDONLY)
    os.dup2(null, 0)
    for descriptor in set(range(3, MOST_DESCRIPTORS)) - {null}:
        with contextlib.suppress(OSError):
            os.fstat(descriptor)
            os.dup2(null, descriptor, inheritable=False)
    os.close(null)
