"""A client, four nginx backends and a box that balances them by direct server return, on one switch. Needs root.

Each node's `eth0` is the switch's `to-NODE`. The box has no address, and the backends hold the virtual ones on `lo`.
"""

import contextlib
import http.client
import socket
from dataclasses import dataclass

from lab.balancer import QUICK_CHECKS, Backend, wait_states
from lab.daemon import Daemon, authority
from lab.network import Network
from lab.process import DEADLINE
from lab.sniffer import PACKET_IGNORE_OUTGOING, SOL_PACKET, Sniffer
from lab.wire import switch_off_offloads, veth

WEBS = ("web0", "web1", "web2", "web3")
# The last backend is spare.
SERVING = WEBS[:3]
HOSTS = {"box": 1, "client": 2} | {name: 10 + number for number, name in enumerate(WEBS)}
MACS = {node: f"02:00:00:00:00:{host:02x}" for node, host in HOSTS.items()}
PORT = 80


@dataclass(frozen=True)
class Family:
    """The addresses in one IP version. `name` is also that of its virtual server and pool."""

    name: str
    pattern: str
    prefix: int
    socket_family: int

    def __str__(self):
        return self.name

    def of(self, node):
        return self.pattern.format(HOSTS[node])

    @property
    def virtual(self):
        return self.pattern.format(80)

    @property
    def other_client(self):
        return self.pattern.format(3)

    def entry(self, node, **settings):
        return {"address": authority((self.of(node), PORT))} | settings


V4 = Family("ipv4", "10.79.0.{}", 24, socket.AF_INET)
V6 = Family("ipv6", "fd79::{}", 64, socket.AF_INET6)
FAMILIES = (V4, V6)


class Switched(Network):
    nodes = ("switch", *HOSTS)

    def __init__(self, stack, offloads):
        self._offloads = offloads
        super().__init__(stack)

    def plug(self, node):
        self.ip("switch", f"{veth(f'to-{node}', 'eth0', 2)} netns {self.namespace(node)}")
        self.ip("switch", f"link set to-{node} master switch")
        for owner, interface in () if self._offloads else (("switch", f"to-{node}"), (node, "eth0")):
            with self.inside(owner):
                switch_off_offloads(interface)
        self.ip(node, f"link set eth0 address {MACS[node]} up")

    def _wire(self):
        for node in ("switch", "box"):
            self.sysctl(node, "net.ipv6.conf.default.disable_ipv6", 1)
        self.ip("switch", "link add switch up type bridge mcast_snooping 0")
        for node in HOSTS:
            self.plug(node)
        for node in ("client", *WEBS):
            self.ip(node, *(f"address add {it.of(node)}/{it.prefix} dev eth0" for it in FAMILIES))
        self.ip("client", *(f"address add {it.other_client}/{it.prefix} dev eth0 preferred_lft 0" for it in FAMILIES))
        for node in WEBS:
            self.sysctl(node, "net.ipv4.conf.all.arp_ignore", 1)
            self.sysctl(node, "net.ipv4.conf.all.arp_announce", 2)
            self.ip(node, *(f"address add {it.virtual} dev lo" for it in FAMILIES))


class BothWays(Sniffer):
    def __init__(self, interface):
        super().__init__(interface)
        self._socket.setsockopt(SOL_PACKET, PACKET_IGNORE_OUTGOING, 0)


class Visitor(http.client.HTTPConnection):
    """One connection to the virtual address, which is never opened again."""

    auto_open = False

    def fetch(self, path="/", method="GET", body=None, headers=None):
        self.request(method, path, body, headers or {})
        response = self.getresponse()
        self.backend, content = response.getheader("X-Backend"), response.read()
        assert response.status < 300
        return content

    def who(self):
        return self.fetch().decode()


class Segment(contextlib.ExitStack):
    """On veth, AF_XDP carries no offloaded frames, so only AF_PACKET has offloads."""

    def __init__(self, folder, driver="af_packet"):
        super().__init__()
        self.driver = driver
        with contextlib.ExitStack() as stack:
            self.network = Switched(stack, offloads=driver == "af_packet")
            hosts = [it.virtual for it in FAMILIES]
            self.backends = {
                name: stack.enter_context(Backend(folder / name, name, hosts, PORT, prefix=self._prefix(name)))
                for name in WEBS
            }
            config = {"proxy": None, **self.document()}
            self.daemon = stack.enter_context(Daemon(folder / "daemon", config, prefix=self._prefix("box")))
            self.daemon.wait_ready()
            self.push(stack.pop_all())

    def document(self, backends=None, health=None, **server):
        """`backends` has the settings of each by its name. The rest is laid over both virtual servers."""
        backends = backends or {name: {} for name in SERVING}
        servers, pools = [], []
        for it in FAMILIES:
            own = {"name": it.name, "pool": it.name, "listen": authority((it.virtual, PORT)), "sources": [it.of("box")]}
            servers.append(own | {"kind": "dsr", "port": "eth0", "driver": self.driver} | server)
            entries = [it.entry(name, **settings) for name, settings in backends.items()]
            checks = health or QUICK_CHECKS | {"kind": "http", "path": "/health"}
            pools.append({"name": it.name, "backends": entries, "health": checks})
        return {"virtual_servers": servers, "pools": pools}

    def balance(self, backends=None, health=None, **server):
        """Reloads with this `document`, and waits until its backends are up."""
        self.daemon.reload(self.document(backends, health, **server))
        self.wait_health([True] * len(backends or SERVING))

    def wait_health(self, expected):
        for family in FAMILIES:
            wait_states(self.daemon, family.name, "healthy", expected)

    def socket(self, node, family, kind=socket.SOCK_STREAM):
        with self.network.inside(node):
            made = socket.socket(family.socket_family, kind)
        made.settimeout(DEADLINE)
        return made

    def visitor(self, family=V4, source=None, port=0):
        visitor = Visitor(family.virtual, PORT)
        visitor.sock = self.socket("client", family)
        self.callback(visitor.close)
        visitor.sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        visitor.sock.bind((source or family.of("client"), port))
        visitor.sock.connect((family.virtual, PORT))
        return visitor

    def answers(self, count, family=V4, source=None, first_port=None):
        """The backend of each of `count` new connections. Without `first_port`, the kernel chooses their ports."""

        def ask(port):
            with contextlib.closing(self.visitor(family, source, port)) as visitor:
                return visitor.who()

        return [ask(first_port + number if first_port else 0) for number in range(count)]

    def sniffer(self, node):
        with self.network.inside(node):
            return Sniffer("eth0")

    def box_cable(self):
        """Records what enters and leaves the box."""
        with self.network.inside("switch"):
            return BothWays("to-box")

    def _prefix(self, node):
        return ("ip", "netns", "exec", self.network.namespace(node))
