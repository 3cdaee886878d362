"""The flow log's background work."""

import shutil
from weakref import WeakKeyDictionary

from margay_mgmt.core.context import Context
from margay_mgmt.core.jobs import Job
from margay_mgmt.flows import retention
from margay_mgmt.flows.ingest import Intake

# The lesser of these, as for the appliance's notice `disk_full`.
FULL_BYTES = 32 << 20
FULL_SHARE = 0.02

_intakes: WeakKeyDictionary[Context, Intake] = WeakKeyDictionary()


def _ingest(ctx: Context) -> bool:
    if ctx.system_socket and not ctx.in_fleet and _is_full(ctx):
        return False
    if ctx not in _intakes:
        _intakes[ctx] = Intake()
    return not _intakes[ctx].is_quiet(ctx) and _intakes[ctx].step(ctx)


def _is_full(ctx: Context) -> bool:
    """A database without room does not start, and an appliance has no shell to make some."""
    disk = shutil.disk_usage(ctx.folder)
    return disk.free < min(FULL_BYTES, disk.total * FULL_SHARE)


JOBS = [
    Job("flows.ingest", 0.25, _ingest),
    Job("flows.retention", 10, retention.enforce),
    Job("flows.sweep", 60, retention.sweep),
]
