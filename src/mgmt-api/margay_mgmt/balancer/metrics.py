from collections.abc import Iterator

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from sqlalchemy.orm import Session

from margay_mgmt.balancer import service
from margay_mgmt.balancer.schemas import PoolStatus, VirtualServerStatus
from margay_mgmt.core.context import Context
from margay_mgmt.core.problems import Problem


def collect(_: Session, ctx: Context) -> Iterator[Metric]:
    try:
        status = service.status(ctx, timeout=5)
    except Problem:
        return
    yield _servers(status.virtual_servers)
    yield from _backends(status.pools)


def _servers(servers: list[VirtualServerStatus]) -> Metric:
    meaning = "Whether a virtual server that is enabled can serve."
    up = GaugeMetricFamily("margay_virtual_server_up", meaning, labels=["virtual_server", "kind"])
    for server in servers:
        if server.state != "off":
            up.add_metric([server.name, server.kind], server.state != "down")
    return up


def _backends(pools: list[PoolStatus]) -> Iterator[Metric]:
    labels = ["pool", "backend"]
    up = GaugeMetricFamily("margay_backend_up", "Whether a backend that is checked passes.", labels=labels)
    active = GaugeMetricFamily("margay_backend_active", "0 while a backend drains or is disabled.", labels=labels)
    now = GaugeMetricFamily("margay_backend_open_connections", "Connections open to a backend.", labels=labels)
    total = CounterMetricFamily("margay_backend_connections", "Connections given to a backend.", labels=labels)
    for pool in pools:
        for backend in pool.backends:
            values = [pool.name, backend.address]
            if backend.healthy is not None:
                up.add_metric(values, backend.healthy)
            active.add_metric(values, backend.state == "active")
            now.add_metric(values, backend.connections)
            total.add_metric(values, backend.total)
    yield from (up, active, now, total)
