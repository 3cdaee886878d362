"""`make bench-balancer`: what is measured, beside whom, and the targets."""

import sys

from . import balancer_dsr
from .balancer_tls import HAPROXY, NGINX, kernel_tls_obstacle, streaming, terminating
from .harness import Metric, main
from .report import Comparison
from .trial import Trial

SLOW_CLIENTS = 10_000
BULK, CONNECTIONS = "gbit_per_cpu_s", "conn_per_cpu_s"
OBSTACLE = kernel_tls_obstacle()

MARGAY = terminating("margay")
IN_KERNEL = [] if OBSTACLE else [terminating("margay-ktls", kernel=True)]

METRICS = [
    *balancer_dsr.METRICS,
    Metric("bulk", Trial.bulk, [MARGAY, HAPROXY, *IN_KERNEL]),
    Metric("handshake", Trial.handshake, [MARGAY, HAPROXY, *IN_KERNEL]),
    Metric("stream-bulk", Trial.bulk, [] if OBSTACLE else [streaming("margay-ktls", kernel=True), NGINX]),
    Metric("slow", lambda trial: trial.slow_clients(SLOW_CLIENTS), [streaming("margay")], most_runs=1),
]

COMPARISONS = [
    Comparison("kTLS on / off, terminated bulk", "bulk", BULK, ["margay"], "margay-ktls"),
    Comparison("kTLS on / off, new connections", "handshake", CONNECTIONS, ["margay"], "margay-ktls"),
    Comparison("kTLS on / off, streamed bulk", "stream-bulk", BULK, ["nginx"], "margay-ktls"),
    *balancer_dsr.COMPARISONS,
    Comparison("terminated bulk / HAProxy", "bulk", BULK, ["haproxy"], at_least=1.2),
    Comparison("new connections / HAProxy", "handshake", CONNECTIONS, ["haproxy"], at_least=1),
    Comparison("slow clients streamed to at once", "slow", "held", at_least=SLOW_CLIENTS),
]

if __name__ == "__main__":
    if OBSTACLE:
        print(f"Kernel TLS is not measured: {OBSTACLE}.", file=sys.stderr)
    sys.exit(main(METRICS, COMPARISONS, seconds=2))
