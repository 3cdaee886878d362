"""`make bench-monitor`: what is measured, beside whom, and the targets."""

import sys

from . import monitored
from .harness import Metric, main
from .report import Comparison

RATE = "gbit_per_cpu_s"

METRICS = [Metric("bulk", monitored.bulk, monitored.CONTENDERS)]

COMPARISONS = [
    Comparison("mirror port on / off", "bulk", RATE, ["margay"], "margay-port"),
    Comparison("pcap file on / off", "bulk", RATE, ["margay"], "margay-pcap"),
    Comparison("through a loop without offloads / no loop", "bulk", RATE, ["margay"], "margay-loop-plain"),
    Comparison("mirror port / SSLsplit's", "bulk", RATE, ["sslsplit-port"], "margay-port", at_least=2),
    Comparison("port: bytes counted as lost", "bulk", "lost_bytes", (), "margay-port", at_most=0),
    Comparison("port: bytes missing at the sensor", "bulk", "missing_bytes", (), "margay-port", at_most=0),
    Comparison("pcap file / SSLsplit's", "bulk", RATE, ["sslsplit-pcap"], "margay-pcap", at_least=2),
    Comparison("file: bytes counted as lost", "bulk", "lost_bytes", (), "margay-pcap", at_most=0),
    Comparison("file: bytes missing from it", "bulk", "missing_bytes", (), "margay-pcap", at_most=0),
    Comparison("through a loop / no loop", "bulk", RATE, ["margay"], "margay-loop", at_least=0.4),
]

if __name__ == "__main__":
    sys.exit(main(METRICS, COMPARISONS, seconds=3))
