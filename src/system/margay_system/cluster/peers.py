"""Which other nodes answer a ping, and which of them comes after this one."""

import contextlib
import socket
from ipaddress import ip_address

from .model import Hop, version_of

# Counted and not timed, so that a pause of this process condemns nobody.
MISSES = 5
# Echo requests without data. The kernel sums ICMPv6 itself.
REQUESTS = {4: bytes.fromhex("0800f7ff00000000"), 6: bytes.fromhex("8000000000000000")}
ECHO_REPLY = {4: 0, 6: 129}
MOST_READS = 64


class Peer:
    """Reachable until it is shown not to be: a segment that is lost is sent again, but one that is refused is not."""

    def __init__(self, address: str) -> None:
        self.address, self.version = address, version_of(address)
        # This node's address towards it.
        self.source: str | None = None
        self._misses = 0
        self._probe: socket.socket | None = None

    @property
    def is_reachable(self) -> bool:
        return self._misses < MISSES

    def ping(self) -> None:
        self._misses = 0 if self._has_answered() else self._misses + 1
        self.close()
        kind = (socket.AF_INET, socket.IPPROTO_ICMP) if self.version == 4 else (socket.AF_INET6, socket.IPPROTO_ICMPV6)
        with contextlib.suppress(OSError):
            self._probe = socket.socket(kind[0], socket.SOCK_RAW, kind[1])
            self._probe.setblocking(False)
            # Segments are passed on by link address, so a peer beyond a router is of no use.
            self._probe.setsockopt(socket.SOL_SOCKET, socket.SO_DONTROUTE, 1)
            self._probe.connect((self.address, 0))
            self.source = self._probe.getsockname()[0]
            self._probe.send(REQUESTS[self.version])

    def close(self) -> None:
        if self._probe:
            self._probe.close()
        self._probe = None

    def _has_answered(self) -> bool:
        if self._probe is None:
            return False
        with contextlib.suppress(OSError, IndexError):
            for _ in range(MOST_READS):
                packet = self._probe.recv(128)
                # Only IPv4 comes with its header.
                if packet[(packet[0] & 0xF) * 4 if self.version == 4 else 0] == ECHO_REPLY[self.version]:
                    return True
        return False


def others(peers: list[Peer]) -> list[Peer]:
    """All nodes may have the same list, with their own address in it."""
    return [peer for peer in peers if peer.source != peer.address]


def next_hops(peers: list[Peer]) -> dict[int, Hop]:
    """The nodes form a ring in the order of their addresses, so they need not agree on anything else."""
    hops = {}
    for version in (4, 6):
        live = [peer for peer in others(peers) if peer.version == version and peer.is_reachable and peer.source]
        if live:
            own = ip_address(str(live[0].source).partition("%")[0])
            ring = sorted((ip_address(peer.address) for peer in live), key=lambda one: (int(one) < int(own), int(one)))
            hops[version] = Hop(str(ring[0]), len(ring))
    return hops
