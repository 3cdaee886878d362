"""Nodes with margayd and the cluster's agent, behind a router. Needs root.

client eth0 <-> lan0 router nodes <-bridge-> lan0 nodeN wan0 <-bridge-> nodes origin
"""

import contextlib
import json
import os
import re
import signal
import socket
import sys
import threading
import time

from lab.client import Client, client_context
from lab.daemon import Daemon, merge
from lab.network import DEPLOYMENT_GUIDE, Network
from lab.origin import Origin, echo, server_context
from lab.process import REPOSITORY, Background, wait_for
from margay_mgmt.system.agent import Agent

GUIDE = (REPOSITORY / "docs/scale-out.md").read_text()
BGP, VRRP = (json.loads(listing) for listing in re.findall(r"^```json\n(.*?)^```", GUIDE, re.M | re.S))
CLIENTS, INSIDE, OUTSIDE = 1, 2, 3
SERVICE = "10.78.9.9"
PROXY_PORT = 3128
BLOCK = 4096


def address(version, network, host):
    return f"10.78.{network}.{host}" if version == 4 else f"fd78:{network}::{host}"


def listing(name, page=GUIDE):
    return re.search(rf"^# {re.escape(name)}\n(.*?)^```", page, re.M | re.S)[1]


class Wiring(Network):
    def __init__(self, stack, count):
        self.numbers = range(1, count + 1)
        self.nodes = ("client", "router", "origin", *(f"node{number}" for number in self.numbers))
        super().__init__(stack)

    def _wire(self):
        self.ip("router", f"link add lan0 up type veth peer name eth0 netns {self.namespace('client')}")
        for number, name in enumerate(("router", "origin"), 1):
            # A bridge would otherwise take its address from a port, which may go.
            self.ip(name, f"link add nodes up address 02:00:00:00:00:0{number} type bridge")
        self._assign("client", "eth0", CLIENTS, 2, routes={"default": 1})
        self._assign("router", "lan0", CLIENTS, 1)
        self._assign("router", "nodes", INSIDE, 1)
        self._assign("origin", "nodes", OUTSIDE, 1)
        self.run("router", "sh", "-e", stdin=listing("forwarding.sh", DEPLOYMENT_GUIDE.read_text()))
        for version in (4, 6):
            # The five fields of the packet. Policy 1 would take the hash that the sender's socket left on it.
            self.sysctl("router", f"net.ipv{version}.fib_multipath_hash_fields", 0x37)
            self.sysctl("router", f"net.ipv{version}.fib_multipath_hash_policy", 3)
        for number in self.numbers:
            name = f"node{number}"
            for end, port in (("router", "lan0"), ("origin", "wan0")):
                self.ip(end, f"link add {name} up master nodes type veth peer name {port} netns {self.namespace(name)}")
            self._assign(name, "lan0", INSIDE, 10 + number, routes={"default": 1})
            self._assign(name, "wan0", OUTSIDE, 10 + number)
            self.nft(name, listing("tproxy.nft", DEPLOYMENT_GUIDE.read_text()))
            for script in ("forwarding.sh", "local-route.sh"):
                self.run(name, "sh", "-e", stdin=listing(script, DEPLOYMENT_GUIDE.read_text()))

    def _assign(self, node, port, network, host, routes=None):
        lines = [f"link set {port} up"]
        for version, length in ((4, 24), (6, 64)):
            lines.append(f"address add {address(version, network, host)}/{length} dev {port}")
            lines += [f"route add {to} via {address(version, network, via)}" for to, via in (routes or {}).items()]
        self.ip(node, *lines)


class Node(contextlib.ExitStack):
    def __init__(self, network, number, folder, roots):
        super().__init__()
        self.network, self.number, self.folder, self._roots = network, number, folder, roots
        self.name, self.address = f"node{number}", address(4, INSIDE, 10 + number)
        self.config, self.socket, self.work = folder / "cluster.json", folder / "cluster.sock", folder / "cluster"
        self.callback(self._end_engines)
        self.start_daemon()

    def start_daemon(self):
        config = {
            "workers": 1,
            "mirror": {"pcap": None},
            "proxy": {"listen": [f"[::]:{PROXY_PORT}"]},
            "transparent": {"listen": ["[::]:3129"]},
        }
        with self.network.inside(self.name):
            self.daemon = self.enter_context(Daemon(self.folder, config, roots=self._roots))

    def configure(self, settings):
        self.settings = settings
        (draft := self.folder / "draft.json").write_text(json.dumps(settings))
        draft.replace(self.config)

    def change(self, changes):
        self.configure(merge(self.settings, changes))

    def start_agent(self):
        flags = ["--config", self.config, "--state", self.daemon.state, "--socket", self.socket]
        command, env = [sys.executable, "-m", "margay_system", "cluster", *flags], {"PYTHONPATH": "src/system"}
        with self.network.inside(self.name):
            self.agent = self.enter_context(Background(command, self.folder / "agent.log", env, cwd=REPOSITORY))

    def ask(self, op="cluster_status"):
        self.agent.wait_output("margay-system: ready")
        return Agent(self.socket).ask(op)

    def wait_state(self, state):
        try:
            return wait_for(lambda: (status := self.ask())["state"] == state and status, f"{self.name} to be {state}")
        except TimeoutError as error:
            raise TimeoutError(f"{error}: {self.ask()}\n{self.agent.output()}") from None

    def engine_pid(self, name):
        return json.loads((self.work / f"{name}.json").read_text())["pid"]

    def passed_on(self, family="ip"):
        """Segments, since the rules were last loaded."""
        rules = self.network.run(self.name, "nft", "list", "chain", family, "margay_cluster", "pass_on")
        return int(re.search(r"counter packets (\d+)", rules)[1])

    @contextlib.contextmanager
    def without_power(self):
        """It falls silent without a word, and its switch ports stay up. Afterwards it starts afresh."""
        ends = ("router", "origin")
        for end in ends:
            self.network.ip(end, f"link set {self.name} nomaster")
        self._end_engines(self.agent.pid, self.daemon.pid)
        try:
            yield
        finally:
            self.network.run(self.name, "ss", "--kill", "--tcp")
            for end in ends:
                self.network.ip(end, f"link set {self.name} master nodes")
            self.start_daemon()
            self.start_agent()

    @contextlib.contextmanager
    def failing_self_test(self):
        """The test's flows cross the loopback interface, and no client's do."""
        rule = "type filter hook output priority 0; oif lo meta l4proto tcp tcp flags syn reject with tcp reset;"
        self.network.nft(self.name, f"table inet fault {{ chain output {{ {rule} }}; }}")
        try:
            yield
        finally:
            self.network.nft(self.name, "delete table inet fault")

    def _end_engines(self, *others):
        engines = [self.engine_pid(name) for name in ("BGP", "VRRP") if (self.work / f"{name}.json").exists()]
        for pid in (*others, *engines):
            with contextlib.suppress(ProcessLookupError):
                os.killpg(pid, signal.SIGKILL)


class Site(contextlib.ExitStack):
    """`settings(node)` gives each node's."""

    def __init__(self, folder, root, count, settings):
        super().__init__()
        try:
            self.folder, self.network = folder, Wiring(self, count)
            self.nodes = [
                self.enter_context(Node(self.network, number, folder / str(number), root.cert_file))
                for number in self.network.numbers
            ]
            for node in self.nodes:
                node.configure(settings(node))
                node.start_agent()
            self._identity = root.leaf()
            self._echoes = {version: self.origin(echo, version) for version in (4, 6)}
            (folder / "cas.pem").write_text("".join(node.daemon.wait_ready().ca.read_text() for node in self.nodes))
            self._trusting = client_context(folder / "cas.pem")
        except BaseException:
            self.close()
            raise

    def origin(self, script, version=4):
        """It first says which node's address the connection came from."""

        def introduce(visit):
            visit.send(visit.peer[0][-1].encode())
            script(visit)

        with self.network.inside("origin"):
            return self.enter_context(Origin(introduce, server_context(self._identity), address(version, OUTSIDE, 1)))

    def flow(self, version=4, origin=None, proxy=None, patience=None):
        """A connection that a node decrypts, since the client trusts only theirs. That node is its `owner`."""
        origin = origin or self._echoes[version]
        with self.network.inside("client"):
            if patience:
                socket.create_connection(origin.address, patience).close()
            client = self.enter_context(Client(self.nodes[0].daemon, (proxy, PROXY_PORT) if proxy else origin.address))
        if proxy:
            client.connect(origin)
        client.handshake(context=self._trusting)
        client.owner = self.nodes[int(client.recv_exactly(1)) - 1]
        return client

    def owners(self, count=30, **options):
        """The nodes that take so many new flows."""
        owners = set()
        for _ in range(count):
            owners.add((flow := self.flow(**options)).owner)
            flow.finish()
        return owners

    def flows_on(self, nodes, each=2, **options):
        """Opens flows until each of these nodes has so many."""
        flows = []
        while any(sum(flow.owner is node for flow in flows) < each for node in nodes):
            assert len(flows) < 100, "a node takes no flows"
            flows.append(self.flow(**options))
        return flows

    def seconds_until_new_flows_work(self, count):
        """Until so many in a row succeed."""
        start = began = time.monotonic()
        row = 0
        while row < count:
            assert time.monotonic() < start + 20, "new flows keep failing"
            try:
                self.flow(patience=0.25).finish()
                row += 1
            except OSError:
                row, began = 0, time.monotonic()
        return began - start

    def start_router(self, config):
        (self.folder / "router.conf").write_text(config)
        with self.network.inside("router"):
            command = ["bird", "-f", "-c", "router.conf", "-s", "router.sock"]
            self.enter_context(Background(command, self.folder / "router.log", cwd=self.folder))

    def routed_to(self, version=4):
        routes = self.network.run("router", "ip", f"-{version}", "route", "show", "default")
        return {node for node in self.nodes if f"via {address(version, INSIDE, 10 + node.number)} " in routes}

    def wait_routed_to(self, nodes, versions=(4, 6)):
        names = sorted(node.name for node in nodes)
        wait_for(lambda: all(self.routed_to(version) == set(nodes) for version in versions), f"routes by {names}")


class Downloads:
    """Each gets numbered blocks, steadily, until `finish`."""

    def __init__(self, site):
        self._site, self._over, self._running = site, threading.Event(), []
        self._origins = {version: site.origin(self._serve, version) for version in (4, 6)}

    def start(self, nodes, version=4, **options):
        for flow in self._site.flows_on(nodes, origin=self._origins[version], **options):
            (reader := threading.Thread(target=flow.recv_all, daemon=True)).start()
            self._running.append((flow, reader))

    def advance(self):
        """More than a sender may have in flight, so each download's acknowledgements must have reached its node."""
        goals = [(flow, len(flow.received) + 64 * BLOCK) for flow, _ in self._running]
        wait_for(
            lambda: all(len(flow.received) > goal or flow.ending for flow, goal in goals), "all downloads to go on"
        )
        assert [flow.ending for flow, _ in goals] == [None] * len(goals)

    def finish(self):
        self._over.set()
        for flow, reader in self._running:
            reader.join()
            assert flow.ending == "close_notify"
            assert flow.received[1:] == b"".join(map(_block, range(len(flow.received) // BLOCK)))
            flow.finish()

    def _serve(self, visit):
        sent = 0
        while not self._over.wait(0.1):
            visit.send(b"".join(map(_block, range(sent, sent := sent + 8))))
        visit.finish()


def _block(number):
    return number.to_bytes(4) * (BLOCK // 4)
