"""`margay-system boot`. A step that fails is logged and passed over: a box that half works can still be mended."""

from collections.abc import Callable

from . import clock, firmware, machine, reset
from .errors import log
from .paths import Paths


def main(paths: Paths) -> None:
    steps: list[tuple[str, Callable[[Paths], None]]] = [
        ("set the clock", clock.restore),
        ("finish the factory reset", reset.carry_out),
        ("grow the data partition", machine.system.grow_data),
        ("make the folders", _make_folders),
        ("record the time", clock.record),
        ("settle the firmware", firmware.settle),
        ("start the network", lambda paths: machine.network(paths).start()),
    ]
    for purpose, step in steps:
        try:
            step(paths)
        except Exception as error:
            log(f"cannot {purpose}: {error}")


def _make_folders(paths: Paths) -> None:
    """margayd and margay-stack give each folder inside to its user."""
    for folder in (paths.run, paths.state):
        folder.mkdir(parents=True, exist_ok=True)
        folder.chmod(0o755)
