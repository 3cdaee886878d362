"""Sends the loopback traffic of ordinary tests across a bridge, so that they run unchanged on the packet engine.

    client node                     the test's own namespace
    lo <-tc-> eth0 <-veth-> lanN  margayd  wanN <-veth-> endN <-tc-> lo, with the origins

Whatever a client sends to a loopback address leaves by the wire, with its addresses as they are. Each daemon's
clients have a range of ports to themselves, by which the origins' replies find their way back.
"""

import collections
import contextlib
import os
from pathlib import Path
from urllib.parse import urlsplit

from lab.client import tunnel
from lab.daemon import Daemon, merge
from lab.network import Network
from lab.origin import Origin
from lab.process import RESERVED_PORTS, run
from lab.tap import Tap
from lab.wire import MACS, redirect, switch_off_offloads, veth

# Loopback has one address for both source and destination, so every end has it.
MAC = MACS["origin"]
RANGE = 1024
HOME_PORTS = 50 * RANGE
QUEUES = 2
# Taken in turn, so that a range rests before its next use.
_free_ranges = collections.deque(range(2 * RANGE, HOME_PORTS, RANGE))


def leave_the_host():
    """Moves this process into a namespace of its own, whose loopback can be wired to bridges."""
    os.unshare(os.CLONE_NEWNET)
    _open_loopback()
    _set("ipv4/ip_local_port_range", f"{HOME_PORTS} {RESERVED_PORTS.start - 1}")


class Detour(Network):
    """The client node and the wire of one daemon. `pair` names its ports."""

    nodes = ("client",)

    def __init__(self, stack, offloads):
        self._stack, self._offloads = stack, offloads
        self._first_port = _free_ranges.popleft()
        stack.callback(_free_ranges.append, self._first_port)
        self.pair = {"inside": f"lan{self._first_port}", "outside": f"wan{self._first_port}"}
        super().__init__(stack)

    def _wire(self):
        inside, outside, end = *self.pair.values(), f"end{self._first_port}"
        _batch("ip", f"{veth(inside, 'eth0', QUEUES)} netns {self.namespace('client')}", veth(outside, end, QUEUES))
        self._stack.callback(_batch, "ip", f"link delete {inside}", f"link delete {outside}")
        with self.inside("client"):
            _open_loopback()
            _set("ipv6/conf/eth0/disable_ipv6", 1)
            _set("ipv4/ip_local_port_range", f"{self._first_port} {self._first_port + RANGE - 1}")
            self._plug("eth0")
            _batch("tc", redirect("lo", "egress", "eth0"))
        self._plug(end, inside, outside)
        for priority, (protocol, layer) in enumerate([("ip", "ip"), ("ipv6", "ip6")], self._first_port):
            ports = f"match {layer} dport {self._first_port} {0x10000 - RANGE:#x}"
            match = f"pref {priority} protocol {protocol} u32 match {layer} protocol 6 0xff {ports}"
            _batch("tc", redirect("lo", "egress", end, match))
            self._stack.callback(_batch, "tc", f"filter delete dev lo egress pref {priority}")

    def _plug(self, end, *ports):
        if not self._offloads:
            for interface in (end, *ports):
                switch_off_offloads(interface)
        _batch("ip", f"link set {end} address {MAC} up")
        _batch("tc", f"qdisc add dev {end} clsact", redirect(end, "ingress", "lo"))


class BridgedDaemon(Daemon):
    """A `Daemon` whose clients come by a bridge. `proxy` is the lab's own, which connects across it."""

    def __init__(self, driver, folder, config=None, flags=(), **options):
        with contextlib.ExitStack() as stack:
            # On veth, AF_XDP carries no offloaded frames.
            self.client_network = Detour(stack, offloads=driver != "af_xdp")
            self._relay = stack.enter_context(Origin(self._relay_request))
            bridge = {"bridge": {"pairs": [self.client_network.pair], "driver": driver}}
            super().__init__(folder, merge(bridge, config or {}, keep_none=True), flags, **options)
            self._surroundings = stack.pop_all()

    def __exit__(self, *_):
        with self._surroundings:
            self.stop()

    @property
    def proxy(self):
        return self._relay.address

    def _relay_request(self, visit):
        method, target, _ = visit.recv_until(b"\r\n\r\n").decode().split(" ", 2)
        assert method == "CONNECT", "a request for the explicit proxy: mark the test socket_engine"
        url = urlsplit(f"//{target}")
        with tunnel(self, (url.hostname, url.port)) as client:
            visit.send(b"HTTP/1.1 200 OK\r\n\r\n")
            Tap(client.socket, visit.socket).wait_done()


def _open_loopback():
    """Lets loopback's addresses arrive from a wire, in frames of a wire's size."""
    _set("ipv6/conf/default/disable_ipv6", 1)
    for setting in ("route_localnet", "accept_local"):
        _set(f"ipv4/conf/lo/{setting}", 1)
    _batch("ip", f"link set lo address {MAC} mtu 1500 up")
    _batch("tc", "qdisc add dev lo clsact")


def _set(name, value):
    Path("/proc/sys/net", name).write_text(str(value))


def _batch(program, *commands):
    run(program, "-batch", "-", stdin="\n".join([*commands, ""]).encode())
