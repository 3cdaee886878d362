"""The trial of a new release: its record, its judge, and the notice if it fell back."""

import contextlib
import time
from collections.abc import Callable
from typing import Any

from . import files, firmware, machine, notices, probes
from .errors import log
from .paths import Paths

TRIAL_SECONDS = 600
PAUSE_SECONDS = 5.0
PROBE_SECONDS = 120
# Failed self-tests in a row, with the API up, that end a trial early.
CLEAR_FAILURES = 6


def prepare(paths: Paths) -> None:
    """Once a trial is armed: notes what is wrong already, so that it is not held against the next release."""
    record = {"format": 1, "boot_id": machine.system.boot_id(), "known_fault": probes.live_fault(paths, 30)}
    files.write_json(paths.trial, record)


def note_failure(paths: Paths, why: str) -> None:
    """For the notice that the old release posts."""
    try:
        files.write_json(paths.trial, {"format": 1} | files.read_json(paths.trial) | {"failure": why})
    except OSError as error:
        log(f"cannot record why the trial failed: {error}")


class Judge:
    """`announce` shows a line on the consoles."""

    def __init__(self, paths: Paths, announce: Callable[[str], None]) -> None:
        self.paths = paths
        self.announce = announce
        self.version = machine.release(paths)["version"]
        self.record = files.read_json(paths.trial)
        self.is_from_earlier_boot = bool(self.record) and self.record.get("boot_id") != machine.system.boot_id()
        seconds = files.read_json(paths.appliance).get("trial_seconds")
        self.seconds = seconds if isinstance(seconds, int) and seconds > 0 else TRIAL_SECONDS
        self.deadline = self._start() + self.seconds
        self.failures = 0
        self.is_on_trial = False

    def run(self) -> None:
        """Returns when there is no trial, or no more."""
        while True:
            while self.paths.stopping.exists():
                time.sleep(PAUSE_SECONDS)
            try:
                fault = self._hear()
            except Exception as error:
                fault = str(error)
            if fault is None:
                return
            if self.failures >= CLEAR_FAILURES:
                return self._reject(fault)
            if machine.uptime() >= self.deadline:
                return self._reject(f"after {self.seconds} s, {fault}")
            time.sleep(PAUSE_SECONDS)

    def _hear(self) -> str | None:
        """What still stands against the release. With nothing, the case is closed."""
        if not self.is_on_trial:
            status = firmware.status(self.paths)
            self.is_on_trial = status["on_trial"]
            if not self.is_on_trial:
                self._close_earlier_trial(status)
                return None
        if fault := self._examine():
            return fault
        # An operator may have given the trial up meanwhile.
        if self.paths.stopping.exists() or "failure" in files.read_json(self.paths.trial):
            return "an operator gave the trial up"
        firmware.confirm(self.paths)
        self.is_on_trial = self.is_from_earlier_boot = False
        files.remove(self.paths.trial)
        notices.dismiss(self.paths, "firmware_fallback")
        self.announce(f"Release {self.version} is confirmed.")
        return None

    def _examine(self) -> str | None:
        health = probes.api_status(self.paths, min(self._patience(), 30))
        # With 503 the API is up, and says that the daemon or the database is not.
        if health not in (200, 503):
            self.failures = 0
            return "the API does not answer" if health is None else f"the API answers with status {health}"
        fault = probes.live_fault(self.paths, self._patience())
        if fault and health == 200 and self._is_excused(fault):
            fault = probes.private_fault(self._patience())
        # A token may come within reach yet, or a person may unlock the key.
        self.failures = self.failures + 1 if fault and probes.NOT_RUN not in fault else 0
        if fault:
            return f"the dataplane fails its self-test: {fault}"
        return None if health == 200 else "the API's database does not answer"

    def _is_excused(self, fault: str) -> bool:
        return fault == self.record.get("known_fault") or probes.waits_for_a_person(self.paths, fault)

    def _reject(self, why: str) -> None:
        if self.is_on_trial:
            note_failure(self.paths, why)
        elif self.is_from_earlier_boot:
            # margay-firmware cannot say whether this is a trial. Without the record, one reboot is all it costs.
            files.remove(self.paths.trial)
        else:
            return log(f"cannot tell whether this release is on trial: {why}")
        self.announce(f"Release {self.version} failed its trial: {why}")
        machine.stop(self.paths)

    def _close_earlier_trial(self, status: dict[str, Any]) -> None:
        """A fallback gets one notice, so that a dismissed one does not return at each boot."""
        reported = self.paths.cfg / "fallback.json"
        if (fallback := status.get("fallback")) and fallback != files.read_json(reported).get("fallback"):
            why = self.record.get("failure", "it did not boot, or the box was restarted before it was confirmed")
            failed = f"release {fallback['version']} in slot {fallback['slot']}"
            notices.post(
                self.paths, "firmware_fallback", f"Back on {self.version}, as {failed} failed its trial: {why}"
            )
            files.write_json(reported, {"format": 1, "fallback": fallback})
        if self.is_from_earlier_boot:
            self.is_from_earlier_boot = False
            files.remove(self.paths.trial)

    def _start(self) -> float:
        """A restart of the agent does not prolong the trial."""
        path = self.paths.run / "judging-since"
        with contextlib.suppress(OSError, ValueError):
            return float(path.read_text())
        files.write(path, str(now := machine.uptime()))
        return now

    def _patience(self) -> float:
        return min(max(self.deadline - machine.uptime(), PAUSE_SECONDS), PROBE_SECONDS)
