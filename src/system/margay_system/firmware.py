"""margay-firmware, which does all the work on slots."""

import contextlib
import json
import subprocess
import threading
from collections.abc import Iterable
from typing import Any

from . import commands
from .errors import Refusal
from .paths import Paths

# From the last byte of a bundle: the slot is still to be read back.
FINISH_SECONDS = 1800


def status(paths: Paths) -> dict[str, Any]:
    reply = _parse(commands.run(*_command(paths, "status", "--json"), timeout=60))
    if "running" not in reply:
        raise Refusal("command_failed", "margay-firmware gave no status")
    return reply


def settle(paths: Paths) -> None:
    commands.run(*_command(paths, "settle"))


def confirm(paths: Paths) -> None:
    commands.run(*_command(paths, "confirm"))


def rollback(paths: Paths) -> None:
    done = commands.attempt(*_command(paths, "rollback", "--json"))
    if done.returncode:
        error = _parse(done.stdout).get("error") or {"code": "io", "detail": commands.complaint(done)}
        raise Refusal("no_rollback" if error["code"] == "no_previous" else error["code"], error["detail"])


class Installer:
    """Feeds a bundle to `margay-firmware install` as it arrives. `progress` is None between installations."""

    def __init__(self, paths: Paths) -> None:
        self.paths = paths
        self.progress: dict[str, Any] | None = None

    def install(self, pieces: Iterable[bytes], length: int, allow_downgrade: bool) -> dict[str, Any]:
        flags = ["--progress", "--allow-downgrade"] if allow_downgrade else ["--progress"]
        command = _command(self.paths, "install", *flags, "-")
        child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        assert child.stdin and child.stdout
        outcome: dict[str, Any] = {}
        self.progress = {"phase": "writing", "done": 0, "total": length}
        reader = threading.Thread(target=self._follow, args=(child.stdout, outcome), daemon=True)
        reader.start()
        try:
            # A refusal closes the pipe, and the output has the reason.
            with contextlib.suppress(BrokenPipeError), child.stdin:
                for piece in pieces:
                    child.stdin.write(piece)
                    child.stdin.flush()
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(FINISH_SECONDS)
        finally:
            child.kill()
            child.wait()
            reader.join()
            child.stdout.close()
            self.progress = None
        if "installed" in outcome:
            return {"installed": outcome["installed"]}
        if error := outcome.get("error"):
            raise Refusal(error["code"], error["detail"])
        raise Refusal("io", f"margay-firmware ended with status {child.returncode}: {outcome.get('last_words', '')}")

    def _follow(self, lines: Iterable[bytes], outcome: dict[str, Any]) -> None:
        for line in lines:
            report = _parse(line)
            if "phase" in report:
                self.progress = report
            else:
                outcome.update(report or {"last_words": line.decode(errors="replace").strip()})


def _command(paths: Paths, verb: str, *arguments: str) -> list[str]:
    scratch = ["--root", str(paths.root), "--disk", str(paths / "dev/disk")] if paths.scratch else []
    return ["margay-firmware", verb, *scratch, *arguments]


def _parse(text: str | bytes) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}
