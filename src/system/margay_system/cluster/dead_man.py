"""Demotes a node whose agent has died or hangs, since BIRD, keepalived and CARP would go on calling it healthy.

Run as a program, it waits for a pause in its standard input, or for its end, and then runs its arguments.
"""

import fcntl
import os
import select
import subprocess
import sys
from pathlib import Path

PATIENCE_SECONDS = 15


class DeadMan:
    def __init__(self, folder: Path, demotion: list[str]) -> None:
        with (folder / "dead-man.lock").open("a") as lock:
            # Held until the demotion is done, so that a killed agent's cannot undo what its successor does.
            fcntl.flock(lock, fcntl.LOCK_EX)
            reading, self._pulse = os.pipe()
            try:
                self._process = subprocess.Popen(
                    [sys.executable, "-IS", __file__, *demotion],
                    stdin=reading,
                    stdout=subprocess.DEVNULL,
                    pass_fds=[lock.fileno()],
                    start_new_session=True,
                )
            finally:
                os.close(reading)
        os.set_blocking(self._pulse, False)

    def is_held(self) -> bool:
        """Also gives the sign of life."""
        try:
            os.write(self._pulse, b".")
        except OSError:
            return False
        return True

    def dismiss(self) -> None:
        self._process.kill()
        self._process.wait()
        os.close(self._pulse)


if __name__ == "__main__":
    while select.select([0], [], [], PATIENCE_SECONDS)[0] and os.read(0, 4096):
        pass
    subprocess.run(sys.argv[1:], timeout=PATIENCE_SECONDS)
