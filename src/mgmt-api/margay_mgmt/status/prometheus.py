"""Metrics, gathered when they are asked for. A domain adds its own with `collect` in a metrics.py."""

from collections.abc import Iterator
from typing import Any

from prometheus_client import CollectorRegistry, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from margay_mgmt.core import domains
from margay_mgmt.core.context import Context
from margay_mgmt.core.daemon import Unavailable

MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_DOMAINS = domains.modules("metrics")


def exposition(db: Session, ctx: Context) -> bytes:
    registry = CollectorRegistry()
    registry.register(_Box(db, ctx))
    return generate_latest(registry)


class _Box(Collector):
    def __init__(self, db: Session, ctx: Context) -> None:
        self.db = db
        self.ctx = ctx

    def collect(self) -> Iterator[Metric]:
        try:
            ask = self.ctx.daemon.ask
            of_daemon = [*_status(ask("status", timeout=5)), *_counters(ask("counters", timeout=5))]
        except Unavailable:
            of_daemon = []
        yield GaugeMetricFamily("margay_daemon_up", "Whether margayd answers.", bool(of_daemon))
        yield from of_daemon
        size = self.db.scalar(select(func.pg_database_size(func.current_database())))
        yield GaugeMetricFamily("margay_database_bytes", "The size of the database.", size)
        for domain in _DOMAINS:
            yield from domain.collect(self.db, self.ctx)


def _status(status: dict[str, Any]) -> Iterator[Metric]:
    info = GaugeMetricFamily("margay_info", "The daemon's version and mode.", labels=["version", "mode"])
    info.add_metric([status["version"], status["mode"] or ""], 1)
    yield info
    yield GaugeMetricFamily("margay_decrypting", "0 while an operator has stopped decryption.", status["decrypting"])
    ready = GaugeMetricFamily("margay_role_ready", "Whether a process serves.", labels=["role", "index"])
    cpu = CounterMetricFamily("margay_worker_cpu_seconds", "The processor time of a worker.", labels=["index"])
    for role in status["roles"]:
        ready.add_metric([role["role"], str(role["index"])], role["ready"])
        if role.get("cpu_seconds") is not None:
            cpu.add_metric([str(role["index"])], role["cpu_seconds"])
    yield from (ready, cpu)
    if kernel := status.get("kernel_tls"):
        offloaded = GaugeMetricFamily("margay_kernel_tls_in_use", "Whether the kernel encrypts.", labels=["user"])
        for user in ("engine", "streaming"):
            if kernel[user] in ("kernel", "user_space"):
                offloaded.add_metric([user], kernel[user] == "kernel")
        yield offloaded


def _counters(reply: dict[str, Any]) -> Iterator[Metric]:
    yield GaugeMetricFamily("margay_open_flows", "Flows that are open.", reply["open_flows"])
    for name, count in reply["counters"].items():
        yield CounterMetricFamily(f"margay_{name}", f"The daemon's counter {name}.", count)
    yield _labelled("margay_flows_ended", "Ended flows.", "reason", reply["reasons"])
    yield _labelled("margay_rule_hits", "Flows that a rule decided.", "rule", reply["rules"])


def _labelled(name: str, meaning: str, label: str, counts: dict[str, int]) -> Metric:
    family = CounterMetricFamily(name, meaning, labels=[label])
    for value, count in counts.items():
        family.add_metric([value], count)
    return family
