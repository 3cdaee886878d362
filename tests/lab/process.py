"""Running other programs, and waiting for things."""

import contextlib
import itertools
import os
import random
import signal
import socket
import subprocess
import time
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
# Generous, because the machine may be loaded. Only a failing test waits this long.
DEADLINE = 30.0
LONGEST_PAUSE = 0.15
# Above those that Linux gives to port 0 and to clients.
RESERVED_PORTS = range(61_000, 65_536)
_worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_own_ports = RESERVED_PORTS[_worker :: int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))]
_next_ports = itertools.cycle(random.sample(_own_ports, len(_own_ports)))


def wait_for(condition, what, timeout=DEADLINE, interval=0.01):
    """Returns the first true value of `condition()`."""
    asked = time.monotonic()
    give_up = asked + timeout
    while not (value := condition()):
        if (now := time.monotonic()) > give_up:
            raise TimeoutError(f"waited {timeout:.0f} s for {what}")
        # A costly question is asked less often, or it would take the processor from what it waits for.
        time.sleep(max(interval, min(4 * (now - asked), LONGEST_PAUSE)))
        asked = time.monotonic()
    return value


def environment(**extra):
    """Ours without proxy settings, which would send a test's traffic elsewhere."""
    return {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")} | extra


def run(*command, stdin=b"", check=True, timeout=4 * DEADLINE, env=None, cwd=None):
    """Runs a program to its end. Its output is bytes."""
    words = [str(word) for word in command]
    done = subprocess.run(
        words, input=stdin, capture_output=True, timeout=timeout, env=environment(**env or {}), cwd=cwd, check=False
    )
    if check and done.returncode != 0:
        output = (done.stdout[-2000:] + done.stderr[-4000:]).decode(errors="replace")
        raise AssertionError(f"{' '.join(words)} ended with {done.returncode}:\n{output}")
    return done


def free_port():
    """For programs that cannot be given port 0. No other test takes it before the program does."""
    for port in itertools.islice(_next_ports, len(_own_ports)):
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise OSError("no port is free")


class Background:
    """A program in a process group of its own, with its output in the file `log`."""

    def __init__(self, command, log, env=None, **popen):
        self.log = Path(log)
        with self.log.open("wb") as output:
            self.process = subprocess.Popen(
                [str(word) for word in command],
                env=environment(**env or {}),
                start_new_session=True,
                **{"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output} | popen,
            )

    @property
    def pid(self):
        return self.process.pid

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def output(self):
        return self.log.read_text(errors="replace")

    def wait_until(self, condition, what):
        """Like `wait_for`, but fails at once if the program ends first."""

        def check():
            status = self.process.poll()
            value = condition()
            assert value or status is None, f"{self.process.args[0]} ended with {status}:\n{self.output()[-4000:]}"
            return value

        return wait_for(check, what)

    def wait_output(self, text):
        self.wait_until(lambda: text in self.output(), f"{text!r} in {self.log}")

    def stop(self, timeout=10):
        """Returns the exit status."""
        self.process.terminate()
        try:
            self.process.wait(timeout)
        except subprocess.TimeoutExpired:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
        for pipe in (self.process.stdin, self.process.stdout):
            if pipe:
                pipe.close()
        return self.process.returncode
