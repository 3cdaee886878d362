from collections.abc import Iterator

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from sqlalchemy.orm import Session

from margay_mgmt.core.context import Context
from margay_mgmt.core.problems import Problem
from margay_mgmt.outputs import service

LABELS = ["output", "kind"]
TOTALS = {
    "flows": "Flows that were sent to an output or through a loop.",
    "bytes": "The plaintext that was sent there.",
    "lost_bytes": "The plaintext that could not be sent there.",
    "dropped_flows": "Flows that a loop's IPS stopped.",
}


def collect(_: Session, ctx: Context) -> Iterator[Metric]:
    try:
        statuses = service.statuses(ctx, timeout=5)
    except Problem:
        return
    up = GaugeMetricFamily("margay_output_up", "Whether an output or a loop that is switched on works.", labels=LABELS)
    delay = GaugeMetricFamily("margay_loop_round_trip_seconds", "A heartbeat's time through a loop.", labels=["output"])
    totals = {name: CounterMetricFamily(f"margay_output_{name}", text, labels=LABELS) for name, text in TOTALS.items()}
    for status in statuses:
        labels = [status.name, status.kind]
        if status.state != "off":
            up.add_metric(labels, status.state == "up")
        if status.round_trip_micros is not None:
            delay.add_metric([status.name], status.round_trip_micros / 1e6)
        for name, family in totals.items():
            family.add_metric(labels, getattr(status, name))
    yield from (up, delay, *totals.values())
