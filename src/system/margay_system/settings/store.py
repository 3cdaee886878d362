"""Where the settings are kept. The caller holds the lock.

A change on trial lives in the run folder alone, so that a reboot undoes it whatever state the disk is in.
"""

import contextlib
import json
import time
from dataclasses import dataclass, replace
from pathlib import Path

from .. import files
from ..errors import Refusal, log
from ..paths import Paths
from . import cluster
from .document import FORMAT, Document, validate
from .values import whole

MAX_BYTES = 1 << 20


@dataclass(frozen=True)
class Revision:
    settings: Document
    serial: int
    # Of a change on trial, on the monotonic clock: a change may well set the other.
    deadline: float | None = None
    # Why the stored file was passed over.
    damage: str | None = None


class Store:
    def __init__(self, paths: Paths) -> None:
        self._file = paths.settings
        # Named for its format, so that a later release leaves it for a rollback to find.
        self._spare = paths.cfg / f"system-format{FORMAT}.json"
        self._unreadable = paths.cfg / "system-unreadable.json"
        # Apart, because it holds passwords, and a release that does not know it would refuse the whole file.
        self._cluster = paths.cluster_settings
        self._last_trial = paths.cfg / "system-trial.json"
        self._trial = paths.run / "network/trial.json"

    def in_force(self) -> Revision:
        stored, trial = self._stored(), files.read_json(self._trial)
        if trial and trial["serial"] > stored.serial:
            return Revision(trial["settings"], trial["serial"], trial["deadline"], stored.damage)
        # Undoing a change counts as one, so that no serial names two documents.
        tried = self._last_tried()
        return Revision(stored.settings, tried + 1 if tried > stored.serial else stored.serial, None, stored.damage)

    def begin_trial(self, settings: Document, serial: int, seconds: float) -> None:
        try:
            files.write_json(self._last_trial, {"format": 1, "serial": serial, "open": True})
            trial = {"settings": settings, "serial": serial, "deadline": time.monotonic() + seconds}
            files.write_json(self._trial, trial, 0o600)
        except OSError as error:
            raise Refusal("not_stored", f"the change cannot be stored: {error.strerror}") from error

    def keep(self, revision: Revision) -> None:
        content = revision.settings | {"serial": revision.serial}
        clustering = content.pop("cluster")
        try:
            if self._stored_without_cluster().damage:
                with contextlib.suppress(OSError):
                    self._file.replace(self._unreadable)
            if clustering == cluster.read({}, ""):
                files.remove(self._cluster)
            else:
                files.write_json(self._cluster, {"format": FORMAT, "cluster": clustering}, 0o600)
            files.write_json(self._file, content)
        except OSError as error:
            raise Refusal("not_stored", f"the change cannot be stored: {error.strerror}") from error
        files.remove(self._trial)
        try:
            files.write_json(self._spare, content)
        except OSError as error:
            log(f"cannot keep a spare copy of the settings: {error}")

    def end_trial(self) -> bool:
        """Undoes the change on trial. True if there was one, be it before this boot."""
        files.remove(self._trial)
        serial = self._last_tried()
        if serial <= self._stored().serial or not files.read_json(self._last_trial).get("open"):
            return False
        with contextlib.suppress(OSError):
            files.write_json(self._last_trial, {"format": 1, "serial": serial, "open": False})
        return True

    def _last_tried(self) -> int:
        serial = files.read_json(self._last_trial).get("serial")
        return serial if isinstance(serial, int) else 0

    def _stored(self) -> Revision:
        revision = self._stored_without_cluster()
        try:
            content = json.loads(self._cluster.read_bytes())
            revision.settings["cluster"] = validate(content)["cluster"]
        except FileNotFoundError:
            pass
        except (OSError, ValueError, RecursionError, Refusal) as error:
            damage = f"{self._cluster.name} cannot be used ({error}). This node announces nothing."
            return replace(revision, damage=revision.damage or damage)
        return revision

    def _stored_without_cluster(self) -> Revision:
        try:
            return _read(self._file)
        except FileNotFoundError:
            cause = None
        except (OSError, ValueError, RecursionError, Refusal) as error:
            cause = f"{self._file.name} cannot be used ({error})"
        try:
            spare = _read(self._spare)
        except (OSError, ValueError, RecursionError, Refusal):
            return Revision(validate({}), 0, damage=cause and f"{cause}. The factory settings are in force.")
        cause = cause or f"{self._file.name} is missing"
        return Revision(spare.settings, spare.serial, damage=f"{cause}. Its last good copy is in force.")


def _read(path: Path) -> Revision:
    with path.open("rb") as file:
        content = json.loads(file.read(MAX_BYTES))
    serial = content.pop("serial", 0) if isinstance(content, dict) else 0
    return Revision(validate(content), whole(0, 2**53)(serial, "serial"))
