"""Runs the system's programs: from PATH, never through a shell, and never for ever."""

import subprocess

from .errors import Refusal


def attempt(*argv: object, input: str = "", timeout: float = 120) -> subprocess.CompletedProcess[str]:
    """Never raises. As in a shell, status 127 is a program that cannot start and 124 one that ran out of time."""
    words = [str(word) for word in argv]
    try:
        return subprocess.run(words, input=input, capture_output=True, text=True, errors="replace", timeout=timeout)
    except OSError as error:
        return subprocess.CompletedProcess(words, 127, "", str(error))
    except subprocess.TimeoutExpired:
        return subprocess.CompletedProcess(words, 124, "", f"no answer in {timeout:g} s")


def run(*argv: object, input: str = "", timeout: float = 120) -> str:
    """The program's output. A failure is the refusal `command_failed`."""
    done = attempt(*argv, input=input, timeout=timeout)
    if done.returncode:
        raise Refusal("command_failed", f"{' '.join(done.args)}: {complaint(done)}")
    return done.stdout


def complaint(done: subprocess.CompletedProcess[str]) -> str:
    return (done.stderr.strip() or done.stdout.strip() or f"status {done.returncode}")[-500:]
