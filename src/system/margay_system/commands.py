"""Runs the system's programs: from PATH, never through a shell, and never for ever."""

import shutil
import subprocess
from pathlib import Path

from .errors import Refusal
from .paths import Paths


def attempt(*argv: object, input: str = "", timeout: float = 120) -> subprocess.CompletedProcess[str]:
    """Never raises. As in a shell, status 127 is a program that cannot start and 124 one that ran out of time."""
    words = [str(word) for word in argv]
    try:
        return subprocess.run(words, input=input, capture_output=True, text=True, errors="replace", timeout=timeout)
    except OSError as error:
        return subprocess.CompletedProcess(words, 127, "", str(error))
    except subprocess.TimeoutExpired:
        return subprocess.CompletedProcess(words, 124, "", f"no answer in {timeout:g} s")


def run(*argv: object, input: str = "", timeout: float = 120, good: tuple[int, ...] = (0,)) -> str:
    """The program's output. A status that is not `good` is the refusal `command_failed`."""
    done = attempt(*argv, input=input, timeout=timeout)
    if done.returncode not in good:
        raise Refusal("command_failed", f"{' '.join(done.args)}: {complaint(done)}")
    return done.stdout


def alter(
    paths: Paths, program: str, *arguments: object, input: str = "", timeout: float = 120, good: tuple[int, ...] = (0,)
) -> str:
    """Runs a program that changes the machine. On a scratch tree, only a stand-in from that tree is run."""
    if paths.scratch and not Path(shutil.which(program) or "/").is_relative_to(paths.root):
        raise Refusal("not_an_appliance", f"{program} is not run for the scratch tree {paths.root}")
    return run(program, *arguments, input=input, timeout=timeout, good=good)


def require(program: str, package: str) -> None:
    if not shutil.which(program):
        raise Refusal("command_failed", f"{program} is not installed; it is in the package {package}")


def complaint(done: subprocess.CompletedProcess[str]) -> str:
    return (done.stderr.strip() or done.stdout.strip() or f"status {done.returncode}")[-500:]
