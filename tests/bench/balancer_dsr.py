"""Direct server return beside Pen's, in packets forwarded for all that the box's CPU does.

    client ── switch ── origin (nginx, on the virtual address)
                │
               box

Offloads are off, since Pen cannot forward merged frames. The client checks every body.
"""

import contextlib
import dataclasses
import json

from . import whole_core
from .contender import Contender, Figures, Proxy
from .harness import Metric
from .lab import CLIENT_IP, NODES, ORIGIN_IP, Lab, Node
from .margay import margay
from .process import Argv
from .report import Comparison
from .steered_lab import SteeredLab, Wiring
from .trial import Trial, Turns

VIRTUAL_IP = ORIGIN_IP
BACKEND_IPS = [f"10.77.3.{host}" for host in (1, 2, 3)]
OWN_IP = "10.77.3.100"
BOX_MAC = "02:00:00:00:00:b0"
PREFIX = 16
HTTP, HTTPS = 80, 443
RATE = "packets_per_cpu_s"


class SwitchedLab(SteeredLab):
    def __init__(self, stack: contextlib.ExitStack, box_cpus: int) -> None:
        super().__init__(stack, box_cpus, Wiring(bridged=True, offloads=False))

    def frames(self) -> int:
        """Only those that the box has sent on."""
        [link] = json.loads(self.run("box", "ip", "-json", "-statistics", "link", "show", "eth0"))
        return int(link["stats64"]["tx"]["packets"])

    def _wire(self) -> None:
        self.cpus["path"] = self.cpus["client"]
        nodes: tuple[Node, ...] = (*NODES, "path")
        for node in nodes:
            self._add_node(node)
            self.run(node, "sysctl", "net.ipv6.conf.default.disable_ipv6=1", "net.ipv4.ip_forward=0")
        self._ip("path", "link add switch up type bridge")
        for node in NODES:
            self._join("path", f"to-{node}", node, "eth0")
            self._ip("path", f"link set to-{node} master switch")
        # A switch that learnt from Pen's frames would send the replies to the box.
        self._ip("box", f"link set eth0 address {BOX_MAC}")
        self._ip("path", "link set to-box type bridge_slave learning off")
        self.run("path", "bridge", "fdb", "replace", BOX_MAC, "dev", "to-box", "master", "static")
        self._ip("client", f"address add {CLIENT_IP}/{PREFIX} dev eth0")
        self.run("origin", "sysctl", "net.ipv4.conf.all.arp_ignore=1", "net.ipv4.conf.all.arp_announce=2")
        own = (f"address add {address}/{PREFIX} dev eth0" for address in BACKEND_IPS)
        self._ip("origin", *own, f"address add {VIRTUAL_IP}/32 dev lo")

    def _start_origins(self) -> None:
        self.serve_origin("origin", VIRTUAL_IP)
        address = f"{VIRTUAL_IP}:{HTTP}"
        self.serve_files("origin", "plain-origin", address, f"listen {address} backlog=4096;")


def short_connections(trial: Trial) -> Turns[Figures]:
    """One request each, so that a new flow comes every few packets."""
    extra = ["-addr", f"{VIRTUAL_IP}:{HTTP}", "-path", f"/{trial.lab.small.name}"]
    return _rates((yield from whole_core.measure(trial, "plain", 64, extra)))


def downloads(trial: Trial) -> Turns[Figures]:
    """The box sees only the acknowledgements."""
    return _rates((yield from whole_core.measure(trial, "bulk", 16)))


def _rates(tally: whole_core.Tally) -> Figures:
    figures = tally.rates("packets", tally.frames)
    del figures["frames_per_packets"]
    return figures


def _margay(port: int) -> Contender:
    """On AF_PACKET, as Pen is."""
    server = {"name": "web", "kind": "dsr", "listen": f"{VIRTUAL_IP}:{port}", "pool": "web"}
    document = {
        "virtual_servers": [server | {"port": "eth0", "driver": "af_packet", "sources": [OWN_IP]}],
        "pools": [{"name": "web", "backends": [{"address": f"{address}:{port}"} for address in BACKEND_IPS]}],
    }

    def flags(lab: Lab) -> Argv:
        return ["--config", lab.write("margay.json", json.dumps(document))]

    return dataclasses.replace(margay("margay", flags=flags, decrypts=False, ingress=()), lab=SwitchedLab)


def _pen(port: int) -> Contender:
    def launch(lab: Lab, program: str) -> Proxy:
        """With its author's options for DSR, less the debug log."""
        lab.run("box", "ip", "address", "add", f"{OWN_IP}/{PREFIX}", "dev", "eth0")
        options = ["-f", "-O", "poll", "-O", "dsr_if eth0", "-S", str(len(BACKEND_IPS)), "-r"]
        process = lab.start("box", "pen", [program, *options, f"{VIRTUAL_IP}:{port}", *BACKEND_IPS])
        process.wait_until(lambda: bool(lab.run("box", "ss", "-H0")))
        return Proxy(process, lab.origin_ca.cert)

    return Contender("pen", "pen", launch, lab=SwitchedLab)


METRICS = [
    Metric("dsr-short", short_connections, [_margay(HTTP), _pen(HTTP)]),
    Metric("dsr-download", downloads, [_margay(HTTPS), _pen(HTTPS)]),
]

COMPARISONS = [
    Comparison("DSR / Pen, packets of short connections", "dsr-short", RATE, ["pen"], at_least=2),
    Comparison("DSR / Pen, packets of downloads", "dsr-download", RATE, ["pen"], at_least=2),
]
