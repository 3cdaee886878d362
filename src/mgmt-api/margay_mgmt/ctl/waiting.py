"""Waiting for what the nodes do in their own time."""

import time
from collections.abc import Iterator
from typing import Any

from margay_mgmt.ctl import inputs
from margay_mgmt.ctl.commands import Call, arg
from margay_mgmt.ctl.failure import Exit, Failure

_POLL_SECONDS = 0.5

WAIT = arg("--wait", "until it is done, but at most this long, such as 10m", type=inputs.seconds, metavar="DURATION")


def polled(call: Call, path: str, unfinished: str) -> Iterator[Any]:
    """The answers to `path`, until `--wait` is over. An outage is sat out, as an upgrade reboots this box too."""
    give_up = time.monotonic() + call.args.wait
    while True:
        late = Failure(f"{unfinished}, and --wait is over. It goes on.", Exit.REFUSED)
        try:
            yield call.api.get(path)
        except Failure as failure:
            if failure.exit != Exit.UNAVAILABLE:
                raise
            late = failure
        if time.monotonic() >= give_up:
            raise late
        time.sleep(_POLL_SECONDS)
