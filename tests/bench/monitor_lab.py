"""The steered lab, with a mirror port and a loop through a plain wire, and what a sensor or a file received.

These cables are not steered: the sensor's receiving and the wire's forwarding are on the box's bill, and no queue
between CPUs can drop a frame.
"""

import contextlib
import json
import mmap
import struct
import sys
from pathlib import Path

from .lab import Node
from .process import LabError
from .steered_lab import SWITCH_OFF_OFFLOADS, SteeredLab, Wiring

MIRROR, INSIDE, OUTSIDE = "mon0", "in0", "out0"
TOOLS: Node = "path"
SENSOR_IP = "10.77.9.2"
HEADERS = 14 + 20 + 20
SYN_OPTIONS = 8
LONGEST_FRAME = 1514
ENHANCED_PACKET = 6


class MonitorLab(SteeredLab):
    def __init__(self, stack: contextlib.ExitStack, box_cpus: int) -> None:
        super().__init__(stack, box_cpus, Wiring())
        self.pcap = self.dir / "mirror.pcap"
        self._payload_removed = 0
        self._add_node(TOOLS)
        self.run(TOOLS, "sysctl", "net.ipv6.conf.default.disable_ipv6=1")
        for port in (MIRROR, INSIDE, OUTSIDE):
            self._ip("box", f"link add {port} up type veth peer name {port} netns {self.namespace(TOOLS)}")
            self._ip(TOOLS, f"link set {port} up")
        for port, other in ((INSIDE, OUTSIDE), (OUTSIDE, INSIDE)):
            redirect = f"protocol all u32 match u32 0 0 action mirred egress redirect dev {other}"
            commands = f"qdisc add dev {port} clsact\nfilter add dev {port} ingress {redirect}\n"
            self.run(TOOLS, "tc", "-batch", "-", stdin=commands)

    def address_mirror(self) -> None:
        """SSLsplit needs an address on its port, and a sensor that answers ARP."""
        self._ip("box", f"address add 10.77.9.1/24 dev {MIRROR}")
        self._ip(TOOLS, f"address add {SENSOR_IP}/24 dev {MIRROR}")

    def switch_off_loop_offloads(self) -> None:
        for node in ("box", TOOLS):
            for port in (INSIDE, OUTSIDE):
                self.run(node, sys.executable, "-c", SWITCH_OFF_OFFLOADS, port)

    def arrived(self, port: str) -> tuple[int, int]:
        """The frames and bytes that the far end of a port has received."""
        [link] = json.loads(self.run(TOOLS, "ip", "-json", "-statistics", "link", "show", port))
        return link["stats64"]["rx"]["packets"], link["stats64"]["rx"]["bytes"]

    def payload_at_sensor(self, flows: int) -> int:
        frames, length = self.arrived(MIRROR)
        if length > frames * LONGEST_FRAME:
            raise LabError("the sensor received frames that no cable would carry")
        return length - frames * HEADERS - 2 * flows * SYN_OPTIONS

    def remove_rotated_files(self) -> None:
        """They are in memory. What they held is remembered."""
        for path in self.dir.glob(f"{self.pcap.name}.*"):
            self._payload_removed += _payload_in(path)
            path.unlink()

    def payload_in_files(self) -> int:
        self.remove_rotated_files()
        return self._payload_removed + _payload_in(self.pcap)


def _payload_in(path: Path) -> int:
    """Of a pcapng file of untagged TCP in IPv4."""
    block, tcp_offset_at = struct.Struct("<II12xI"), 28 + 14 + 20 + 12
    payload = at = 0
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        while at + tcp_offset_at < len(data):
            kind, length, captured = block.unpack_from(data, at)
            if length == 0 or at + length > len(data):
                raise LabError(f"{path.name} has a broken block at byte {at}")
            if kind == ENHANCED_PACKET:
                payload += captured - 14 - 20 - 4 * (data[at + tcp_offset_at] >> 4)
            at += length
    return payload
