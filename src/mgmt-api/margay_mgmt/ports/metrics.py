from collections.abc import Iterator

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily
from sqlalchemy.orm import Session

from margay_mgmt.core.context import Context
from margay_mgmt.core.problems import Problem
from margay_mgmt.ports import service


def collect(_: Session, ctx: Context) -> Iterator[Metric]:
    try:
        ports = service.ports(ctx, timeout=5)
    except Problem:
        return
    links = GaugeMetricFamily("margay_port_link", "Whether a port that has a role has a link.", labels=["port", "role"])
    for port in ports:
        if port.role:
            links.add_metric([port.name, port.role], port.link)
    yield links
