"""The appliance's network: its settings, their confirmation, and the two stacks that follow them."""

import contextlib
import fcntl
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NoReturn

from ..errors import Refusal, log
from ..machine import owns_network
from ..paths import FREEBSD, Paths
from ..settings import Document, cluster, validate, values
from ..settings.document import check_cluster
from ..settings.store import Store
from . import daemon
from .model import System
from .stacks import Stacks

MAX_CONFIRM_SECONDS = 3600
RETRY_SECONDS = 10
# A port may just be slow to appear, so only a fault that lasts this long becomes a notice.
FAULT_SECONDS = 30
# What `ntp_adjtime` returns for a clock that nothing disciplines.
TIME_ERROR = 5


class Network:
    """All state is in files under one lock, so each thread or process may have its own."""

    def __init__(self, root: Path, notify: Callable[[str, str], None]) -> None:
        self._paths, self._notify = Paths(root), notify
        self._store = Store(self._paths)
        self._system = _system(self._paths)
        self._stacks = Stacks(self._paths, self._system) if self._system else None
        self._faulty_since: float | None = None
        self._retried = time.monotonic()
        self._reported: list[str] = []

    def start(self) -> None:
        with self._locked():
            if self._store.end_trial():
                self._notify("network_reverted", "The box restarted before a change of its settings was confirmed.")
            revision = self._store.in_force()
            if revision.damage:
                self._notify("settings_damaged", revision.damage)
            for fault in self._converge(revision.settings, None, insist=True):
                log(fault)

    def tick(self) -> None:
        told = daemon.ask(self._paths.state)
        with self._locked():
            self._revert_if_late()
            now = time.monotonic()
            retry = self._faulty_since is not None and now > self._retried + RETRY_SECONDS
            self._retried = now if retry else self._retried
            faults = self._converge(self._store.in_force().settings, told, insist=retry)
        self._faulty_since = (self._faulty_since or now) if faults else None
        if not faults:
            self._reported = []
        elif now > (self._faulty_since or now) + FAULT_SECONDS and not set(faults) <= set(self._reported):
            self._reported = faults
            self._notify("network_fault", "; ".join(faults)[:2000])

    def settings(self) -> dict[str, Any]:
        revision, pending = self._store.in_force(), None
        if revision.deadline is not None:
            left = max(0.0, revision.deadline - time.monotonic())
            pending = {"deadline": round(time.time() + left), "seconds_left": round(left)}
        shown = revision.settings | {"cluster": cluster.hide_passwords(revision.settings["cluster"])}
        return {"settings": shown, "serial": revision.serial, "pending": pending}

    def apply_settings(self, settings: object, base_serial: object, confirm_seconds: object = None) -> dict[str, Any]:
        new = validate(settings)
        check_cluster(new)
        values.whole(0, 2**53)(base_serial, "base_serial")
        seconds = values.optional(values.whole(1, MAX_CONFIRM_SECONDS))(confirm_seconds, "confirm_seconds")
        told = daemon.ask(self._paths.state)
        with self._locked():
            self._revert_if_late()
            old = self._store.in_force()
            if old.deadline is not None:
                raise Refusal("pending", "another change awaits its confirmation")
            if base_serial != old.serial:
                raise Refusal("stale", f"the settings have changed since: they are now at serial {old.serial}")
            cluster.restore_passwords(new["cluster"], old.settings["cluster"])
            if self._stacks:
                self._stacks.check(new, old.settings, told)
            known = self._converge(old.settings, told)
            # With no time to run, the trial is undone by the next tick if this process dies.
            self._store.begin_trial(new, old.serial + 1, 0)
            try:
                if faults := [fault for fault in self._converge(new, told) if fault not in known]:
                    raise Refusal("not_applied", f"the change was undone: {'; '.join(faults)}")
                if seconds:
                    self._store.begin_trial(new, old.serial + 1, seconds)
                else:
                    self._store.keep(self._store.in_force())
            except Refusal:
                self._store.end_trial()
                self._converge(old.settings, told)
                raise
            return self.settings()

    def confirm_settings(self, serial: object) -> dict[str, Any]:
        values.whole(0, 2**53)(serial, "serial")
        with self._locked():
            self._revert_if_late()
            revision = self._store.in_force()
            if revision.deadline is None or serial != revision.serial:
                raise Refusal("not_pending", f"no change with the serial {serial} awaits confirmation")
            self._store.keep(revision)
            return self.settings()

    def ports(self) -> list[dict[str, Any]]:
        return self._stacks.ports() if self._stacks else []

    def management_addresses(self) -> list[str]:
        return self._stacks.management_addresses() if self._stacks else []

    def hostname(self) -> str:
        return str(self._store.in_force().settings["hostname"])

    def time_synchronised(self) -> bool:
        import ctypes  # Here, since boot does not need it.

        # A `struct timex` of zeros only asks.
        return 0 <= int(ctypes.CDLL(None).ntp_adjtime(ctypes.create_string_buffer(512))) < TIME_ERROR

    def exec_dataplane(self, command: list[str]) -> NoReturn:
        if self._system is None:
            os.execvp(command[0], command)
        with self._locked():
            self._system.make_stack()
            # The fetcher's sandbox admits only a file that exists when it starts.
            (self._paths.run / "resolv.conf").touch()
        self._system.execute_inside(command)

    def _revert_if_late(self) -> None:
        deadline = self._store.in_force().deadline
        if deadline is not None and time.monotonic() >= deadline:
            self._store.end_trial()
            self._converge(self._store.in_force().settings, None)
            self._notify("network_reverted", "A change of the system settings was not confirmed in time.")

    def _converge(self, settings: Document, told: dict[str, Any] | None, insist: bool = False) -> list[str]:
        try:
            return self._stacks.converge(settings, told, insist) if self._stacks else []
        except (Refusal, OSError) as error:
            return [str(error)]

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        folder = self._paths.run / "network"
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / "lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield


def _system(paths: Paths) -> System | None:
    """None on a scratch tree that shares the machine's network, which is then left alone."""
    if not owns_network(paths):
        return None
    if FREEBSD:
        from .freebsd import FreeBsd

        return FreeBsd(paths)
    from .linux import Linux

    return Linux(paths)
