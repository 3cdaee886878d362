"""A box on either engine, with spare ports that are cabled to a fourth namespace for sensors and IPS devices.

client <--> box <--> origin
             | mon0 mon1 in0 out0 in1 out1      no addresses, and the same name at both ends
           tools
"""

import contextlib
import itertools

from lab.box import LISTINGS, PROXY_PORT, TRANSPARENT_PORT, Box
from lab.client import Client
from lab.daemon import NAME, merge
from lab.ips import PlainWire, ScriptedWire
from lab.network import IPV4, open_network
from lab.process import run, wait_for
from lab.sensor import Sensor
from lab.wire import open_wire, switch_off_offloads, veth

ENGINES = ("socket", "af_packet")
TOOLS = "tools"
SPARE_PORTS = ("mon0", "mon1", "in0", "out0", "in1", "out1")


def mirror(port="mon0", name="mirror", **options):
    """An entry for `outputs`."""
    return {"name": name, "kind": "port", "port": port, **options}


def loop(number=0, name="loop", **options):
    """An entry for `loops`."""
    return {"name": name, "inside": f"in{number}", "outside": f"out{number}", **options}


class Rack(Box):
    """`engine` is "socket" (behind TPROXY) or a bridge's driver. There is no daemon until `start`.

    `origin` is as in `Box`, and `client(origin.address)` connects on either engine. With `offloads` off, the spare
    ports carry what a cable would: frames within the MTU, with finished checksums.
    """

    def __init__(self, folder, roots, engine, offloads=False):
        contextlib.ExitStack.__init__(self)
        self.folder, self.engine, self.daemons = folder, engine, []
        self._roots, self._numbers = roots, itertools.count()
        with self.closed_on_failure():
            if engine == "socket":
                self.network = self.enter_context(open_network())
                self.network.follow_guide(*LISTINGS["tproxy"])
            else:
                self.network = self.enter_context(open_wire(offloads=engine != "af_xdp"))
            self._serve_names(folder)
            run("ip", "netns", "add", self.network.namespace(TOOLS))
            self.callback(run, "ip", "netns", "delete", self.network.namespace(TOOLS))
            self.network.sysctl(TOOLS, "net.ipv6.conf.default.disable_ipv6", 1)
            self.network.sysctl("box", "net.ipv6.conf.default.disable_ipv6", 1)
            self.network.ip(TOOLS, "link set lo up")
            self.add_ports(*SPARE_PORTS, offloads=offloads)

    def add_ports(self, *names, mtu=1500, offloads=False):
        tools = self.network.namespace(TOOLS)
        self.network.ip("box", *(f"{veth(name, name, 2)} netns {tools}" for name in names))
        for node in ("box", TOOLS):
            with self.network.inside(node):
                for name in () if offloads else names:
                    switch_off_offloads(name)
            self.network.ip(node, *(f"link set {name} mtu {mtu} up" for name in names))

    def start(self, config=None, flags=(), *, ready=True, **options):
        """Starts a daemon, which becomes `daemon`. The arguments are those of `Daemon`."""
        defaults = {"dns": {"hosts": {NAME: [IPV4.origin]}}}
        if self.engine == "socket":
            defaults["proxy"] = {"listen": [f"[::]:{PROXY_PORT}"]}
            defaults["transparent"] = {"listen": [f"[::]:{TRANSPARENT_PORT}"]}
        else:
            defaults["bridge"] = {"pairs": self.network.pairs, "driver": self.engine}
        config = merge(defaults, config or {}, keep_none=True)
        self.daemon = self._launch(self.new_path("daemon"), config, flags, roots=self._roots, **options)
        self.daemon.client_network = self.network
        self.daemons.append(self.daemon)
        return self.daemon.wait_ready() if ready else self.daemon

    def client(self, address, source=None):
        """Connected, with no handshake yet."""
        return self.enter_context(Client(self.daemon, source=source).connect(address))

    def sensor(self, port="mon0"):
        with self.network.inside(TOOLS):
            return self.enter_context(Sensor(port, self.new_path("sensor")))

    def plain_wire(self, number=0):
        """Joins in0 to out0, or another pair."""
        return self.enter_context(PlainWire(self.network, TOOLS, f"in{number}", f"out{number}"))

    def scripted_wire(self, number=0, **script):
        with self.network.inside(TOOLS):
            return self.enter_context(ScriptedWire(f"in{number}", f"out{number}", self.new_path("wire"), **script))

    def set_link(self, port, up):
        """Plugs or pulls the cable at the far end, so that the box's port gains or loses its carrier."""
        self.network.ip(TOOLS, f"link set {port} {'up' if up else 'down'}")

    def output(self, name):
        """What the daemon says of an output or a loop."""
        return next(entry for entry in self.daemon.control("outputs")["outputs"] if entry["name"] == name)

    def wait_state(self, name, state):
        wait_for(lambda: self.output(name)["state"] == state, f"{name} to be {state}")

    def new_path(self, stem):
        return self.folder / f"{stem}{next(self._numbers)}"
