"""Whether margayd can take flows: it answers, and its last self-test passed."""

import threading
import time
from pathlib import Path
from typing import Any, NoReturn

from ..network import daemon

POLL_SECONDS = 0.4
# The supervisor replaces a role faster than this.
MISSES = 2
RETEST_SECONDS = 5
# Each of the test's steps may take ten.
TEST_PATIENCE_SECONDS = 60
UNTESTED = "the self-test has not run yet"


class Health:
    """Two threads keep it current, so that a slow test does not hide a daemon that has died."""

    def __init__(self, state: Path) -> None:
        self._state = state
        # How often to test. While it is None, margayd is left alone.
        self.interval: float | None = None
        self.open_flows = 0
        self._misses = 0
        self._absence: str | None = None
        self._failure: str | None = UNTESTED
        # A change of the roles or of the configuration calls for a test at once.
        self._shape: object = None
        for loop in (self._poll, self._test):
            threading.Thread(target=loop, daemon=True).start()

    @property
    def fault(self) -> str | None:
        return self._absence or self._failure

    def _poll(self) -> NoReturn:
        while True:
            if self.interval:
                self._look()
            else:
                self._shape, self._failure = None, UNTESTED
            time.sleep(POLL_SECONDS)

    def _look(self) -> None:
        try:
            status, counters = daemon.requests(self._state, "status", "counters")
            self._shape = (status["revision"], [(role["pid"], role["ready"]) for role in status["roles"]])
            self.open_flows, self._misses = counters["open_flows"], 0
            self._absence = "margayd is stopping" if status["draining"] else None
        except (OSError, ValueError, KeyError, TypeError):
            self._misses += 1
            if self._misses >= MISSES:
                self._absence, self._failure = "margayd does not answer", UNTESTED
                self._shape, self.open_flows = None, 0

    def _test(self) -> NoReturn:
        tested, when = None, 0.0
        while True:
            shape, interval = self._shape, self.interval
            if shape is None or interval is None:
                tested = None
            elif shape != tested or time.monotonic() > when + min(
                interval, RETEST_SECONDS if self._failure else interval
            ):
                self._failure = self._run_test()
                tested, when = shape, time.monotonic()
            time.sleep(POLL_SECONDS / 2)

    def _run_test(self) -> str | None:
        try:
            return _failure_in(*daemon.requests(self._state, "self_test", patience=TEST_PATIENCE_SECONDS))
        except (OSError, ValueError, KeyError, TypeError):
            return "margayd did not finish the self-test"


def _failure_in(reply: dict[str, Any]) -> str | None:
    if reply["ok"]:
        return None
    causes = [f"{check['name']}: {check['detail']}" for check in reply.get("checks", []) if not check["ok"]]
    return "; ".join([reply["error"], *causes[:1]])
