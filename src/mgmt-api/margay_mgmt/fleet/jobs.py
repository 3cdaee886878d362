from margay_mgmt.core.context import Context
from margay_mgmt.core.jobs import Job
from margay_mgmt.fleet import draining, moving, nodes, reports, service, tokens


def _sweep(ctx: Context) -> None:
    if ctx.in_fleet:
        with ctx.sessions.begin() as db:
            tokens.sweep(db)
        service.finish_revoking(ctx)


_pulse = reports.Pulse()

JOBS = [
    Job("fleet.pulse", nodes.REPORT_SECONDS, _pulse.beat),
    Job("fleet.report", nodes.REPORT_SECONDS, reports.report),
    Job("fleet.obey", 1, draining.obey),
    Job("fleet.watch", 5, _pulse.watch_others),
    Job("fleet.sweep", 30, _sweep),
    Job("fleet.former_data", 3600, moving.forget_former_data),
]
