"""What the API may ask of the agent."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any

from . import clock, firmware, keeping, lending, machine, notices, status, trial
from .cluster import drain, relay
from .errors import Refusal, log
from .listener import Body
from .paths import Paths

type Reply = dict[str, Any]

# So that the API can pass the reply on before it is stopped.
GRACE_SECONDS = 1.0
OPTIONAL = type(None)
# Each operation's fields. The network checks its own values.
FIELDS: dict[str, dict[str, tuple[type, ...]]] = {
    "status": {},
    "settings": {},
    "apply_settings": {"settings": (dict,), "base_serial": (int,), "confirm_seconds": (int, OPTIONAL)},
    "confirm_settings": {"serial": (int,)},
    "firmware_status": {},
    "firmware_install": {"length": (int,), "allow_downgrade": (bool, OPTIONAL)},
    "firmware_progress": {},
    "firmware_rollback": {},
    "reboot": {},
    "power_off": {},
    "restart_management": {},
    "dismiss_notice": {"kind": (str,)},
    "lend_output": {"name": (str,), "loan": (str,)},
    "cluster_status": {},
    "cluster_drain": {},
    "cluster_rejoin": {},
}
TYPE_NAMES = {dict: "an object", int: "a whole number", bool: "true or false", str: "text"}


class Operations:
    def __init__(self, paths: Paths) -> None:
        self.paths = paths
        self.network = machine.network(paths)
        self.installer = firmware.Installer(paths)
        self.slots = threading.Lock()
        # Exists from an installation until the reboot.
        self.installed = paths.run / "installed"

    def answer(self, request: dict[str, Any], body: Body) -> Reply:
        op, fields = _checked(request)
        if op == "firmware_install":
            fields["body"] = body
        return getattr(self, op)(**fields) or {}

    def status(self) -> Reply:
        return status.describe(self.paths, self.network)

    def settings(self) -> Reply:
        return self.network.settings()

    def apply_settings(self, settings: object, base_serial: int, confirm_seconds: int | None) -> Reply:
        return self.network.apply_settings(settings, base_serial, confirm_seconds)

    def confirm_settings(self, serial: int) -> Reply:
        return self.network.confirm_settings(serial)

    def firmware_status(self) -> Reply:
        return firmware.status(self.paths)

    def firmware_progress(self) -> Reply:
        return {"progress": self.installer.progress}

    def firmware_install(self, length: int, allow_downgrade: bool | None, body: Body) -> Reply:
        if length < 0:
            raise Refusal("invalid", "length cannot be negative", "length")
        with self._slots_alone():
            reply = self.installer.install(body.pieces(length), length, bool(allow_downgrade))
            # The trial is armed, so the answer is yes whatever happens now.
            _try("prepare the trial", lambda: trial.prepare(self.paths))
            _try("note the installation", self.installed.touch)
            _try("keep the configuration", self.keep_configuration)
        return reply

    def firmware_rollback(self) -> Reply:
        with self._slots_alone():
            was_on_trial = firmware.status(self.paths)["on_trial"]
            firmware.rollback(self.paths)
            if was_on_trial:
                trial.note_failure(self.paths, "an operator gave the trial up")
            else:
                _try("prepare the trial", lambda: trial.prepare(self.paths))
            return firmware.status(self.paths)

    def reboot(self) -> None:
        self._stop(power_off=False)

    def power_off(self) -> None:
        self._stop(power_off=True)

    def restart_management(self) -> None:
        _soon("restart management", lambda: machine.system.restart_management(self.paths))

    def dismiss_notice(self, kind: str) -> None:
        notices.dismiss(self.paths, kind)

    def lend_output(self, name: str, loan: str) -> None:
        lending.lend_output(self.paths, name, loan)

    def cluster_status(self) -> Reply:
        return relay.status(self.paths, self._cluster_mode())

    def cluster_drain(self) -> Reply:
        drain.order(self.paths.drain_order, self._cluster_mode() != "off")
        return self.cluster_status()

    def cluster_rejoin(self) -> Reply:
        drain.order(self.paths.drain_order, False)
        return self.cluster_status()

    def keep_configuration(self) -> None:
        """Changes made between an installation and its reboot are kept too."""
        if self.installed.exists():
            keeping.keep_configuration(self.paths)

    def _cluster_mode(self) -> str:
        return str(self.network.settings()["settings"]["cluster"]["mode"])

    def _stop(self, power_off: bool) -> None:
        with self._slots_alone():
            self.paths.stopping.touch()
            _try("keep the configuration", self.keep_configuration)
            _try("record the time", lambda: clock.record(self.paths))
            _soon("stop the machine", lambda: machine.stop(self.paths, power_off=power_off))

    @contextlib.contextmanager
    def _slots_alone(self) -> Iterator[None]:
        if not self.slots.acquire(blocking=False):
            raise Refusal("busy", "the firmware is being changed")
        try:
            yield
        finally:
            self.slots.release()


def _checked(request: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    op = request.get("op")
    if not isinstance(op, str) or op not in FIELDS:
        raise Refusal("unknown_op", f"op must be one of {', '.join(FIELDS)}", "op")
    for name in request.keys() - FIELDS[op].keys() - {"op"}:
        raise Refusal("invalid", f"{op} has no such field", name[:100])
    for name, types in FIELDS[op].items():
        if type(request.get(name)) not in types:
            raise Refusal("invalid", f"{name} must be {TYPE_NAMES[types[0]]}", name)
    return op, {name: request.get(name) for name in FIELDS[op]}


def _try(purpose: str, action: Callable[[], None]) -> None:
    try:
        action()
    except (Refusal, OSError) as error:
        log(f"cannot {purpose}: {error}")


def _soon(purpose: str, action: Callable[[], None]) -> None:
    threading.Timer(GRACE_SECONDS, _try, (purpose, action)).start()
