"""The process that runs every domain's jobs, each in a thread."""

import signal
import threading
import time

from margay_mgmt.core import membership
from margay_mgmt.core.context import Context, open_context
from margay_mgmt.core.jobs import all_jobs
from margay_mgmt.core.logs import start_logging

# A job that takes longer to finish is cut off, and its transaction rolled back.
GRACE_SECONDS = 3
LOOK_SECONDS = 0.2


def run(ctx: Context) -> None:
    start_logging()
    stop, jobs = threading.Event(), all_jobs().values()
    endings = {signal.SIGTERM, signal.SIGINT}
    signal.pthread_sigmask(signal.SIG_BLOCK, endings)
    threads = [threading.Thread(target=job.repeat, args=(ctx, stop), name=job.name, daemon=True) for job in jobs]
    for thread in threads:
        thread.start()
    # When the box founds or joins a fleet, the launcher starts this again on the fleet's database.
    while not signal.sigtimedwait(endings, LOOK_SECONDS) and membership.exists(ctx.folder) == ctx.in_fleet:
        pass
    stop.set()
    deadline = time.monotonic() + GRACE_SECONDS
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))


if __name__ == "__main__":
    run(open_context())
