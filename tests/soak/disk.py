"""A small file system of the daemon's own, which can be filled."""

import contextlib
import errno
import threading

from lab.process import run

SIZE = "128m"


class Disk:
    """Hold `room` while removing files, so that none goes while the disk should be full."""

    def __init__(self, stack, path):
        self.path, self.room = path, threading.Lock()
        path.mkdir()
        run("mount", "-t", "tmpfs", "-o", f"size={SIZE},mode=0700", "tmpfs", path)
        stack.callback(run, "umount", "--lazy", path)

    @contextlib.contextmanager
    def full(self):
        filler, stop = self.path / "filler", threading.Event()

        def keep_full():
            while not stop.wait(0.05):
                _fill(filler)

        with self.room:
            _fill(filler)
            (thread := threading.Thread(target=keep_full, daemon=True)).start()
            try:
                yield
            finally:
                stop.set()
                thread.join()
                filler.unlink()


def _fill(path):
    try:
        with path.open("ab", buffering=0) as file:
            while True:
                file.write(bytes(1 << 20))
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
