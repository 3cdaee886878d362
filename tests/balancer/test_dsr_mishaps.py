"""Direct server return with backends that are set up wrongly, and with ports and workers that come and go."""

import os
import signal

import pytest

from lab.balancer import backend_states
from lab.direct import FAMILIES, MACS, SERVING, V4, V6, Segment
from lab.managed import alarms
from lab.process import wait_for
from lab.reports import DAEMONS
from lab.roles import roles, wait_restarted
from lab.wire import DRIVERS


@pytest.fixture
def segment(request, cleanup, tmp_path):
    segment = cleanup(Segment(tmp_path, getattr(request, "param", "af_packet")))
    request.node.stash.setdefault(DAEMONS, []).append(segment.daemon)
    segment.wait_health([True] * len(SERVING))
    return segment


def server_state(segment):
    server = segment.daemon.control("balancer")["virtual_servers"][0]
    return server["state"], server["detail"]


def open_connections(segment):
    return sum(state["connections"] for state in backend_states(segment.daemon, V4.name))


def test_a_backend_without_the_virtual_address_is_down(segment):
    segment.balance(health={"kind": "tcp", "interval_millis": 100, "timeout_millis": 500})

    segment.network.ip("web2", *(f"address delete {family.virtual} dev lo" for family in FAMILIES))

    segment.wait_health([True, True, False])
    for family in FAMILIES:
        assert set(segment.answers(40, family)) == {"web0", "web1"}


def test_a_backend_that_claims_the_virtual_address_is_named_in_an_alarm(segment):
    def wait_named(node, family):
        claim = f"{MACS[node]} claims {family.virtual}"
        wait_for(lambda: claim in alarms(segment.daemon).get("address_conflict", ""), claim)

    assert "address_conflict" not in alarms(segment.daemon)

    segment.network.sysctl("web0", "net.ipv4.conf.all.arp_ignore", 0)
    segment.network.ip("web1", f"address add {V6.virtual} dev eth0")

    wait_named("web0", V4)
    wait_named("web1", V6)


@pytest.mark.parametrize("segment", DRIVERS, indirect=True)
def test_connections_outlive_workers_and_changes_in_their_number(segment):
    visitors = {(visitor := segment.visitor()): visitor.who() for _ in range(30)}
    # Only the flow table now knows where they belong.
    segment.balance({name: {"state": "drain"} for name in SERVING} | {"web3": {}})
    daemon = segment.daemon

    for role in ("worker", "control"):
        pid = daemon.pids(role)[0]
        os.kill(pid, signal.SIGKILL)
        wait_restarted(daemon, role, pid)
        assert {visitor: visitor.who() for visitor in visitors} == visitors
    wait_for(lambda: open_connections(segment) == len(visitors), "the count of connections")

    for workers in (1, 3):
        daemon.reload({"workers": workers})
        wait_for(lambda workers=workers: len(daemon.pids("worker")) == workers, f"{workers} workers")
        assert {visitor: visitor.who() for visitor in visitors} == visitors
    assert roles(daemon)["worker", 0]["restarts"] == 1


def test_a_port_is_given_back_and_taken_again_by_reloads(segment):
    def is_claimed():
        return "NOARP" in segment.network.run("box", "ip", "link", "show", "eth0")

    port = segment.daemon.control("ports")["ports"][0]
    assert (port["name"], port["role"], port["driver"], is_claimed()) == ("eth0", "balancer", "af_packet", True)

    segment.daemon.reload({"virtual_servers": [], "pools": []})
    assert not is_claimed()

    segment.balance()
    assert segment.visitor().who() in SERVING


def test_it_runs_beside_a_bridge_and_no_mirror_may_share_its_wire(segment):
    visitor = segment.visitor()
    backend = visitor.who()
    cables = (f"link add {port} up type veth peer name far-{port}" for port in ("lan0", "wan0"))
    segment.network.ip("box", *cables, "link add twin link eth0 type macvlan")

    mirror = {"name": "ids", "kind": "port", "port": "twin"}
    segment.daemon.reload({"bridge": {"pairs": [{"inside": "lan0", "outside": "wan0"}]}, "outputs": [mirror]})

    ports = {port["name"]: port for port in segment.daemon.control("ports")["ports"]}
    assert ports["lan0"]["driver"] == "af_packet"
    assert "shares its wire with eth0" in ports["twin"]["fault"]
    assert visitor.who() == backend
    assert set(segment.answers(60)) == set(SERVING)


def test_a_port_that_cannot_be_used_is_down_with_its_cause_until_it_is_mended(segment):
    def wait_fault(words):
        wait_for(lambda: words in alarms(segment.daemon).get("link_down", ""), words)
        state, detail = server_state(segment)
        assert (state, words in detail) == ("down", True)

    visitor = segment.visitor()
    backend = visitor.who()

    segment.network.ip("switch", "link set to-box down")
    wait_fault("eth0 has no link")
    segment.network.ip("box", "address add 10.79.9.1/24 dev eth0")
    wait_fault("carries this box's own address 10.79.9.1")
    segment.network.ip("box", "link delete eth0")
    wait_fault("there is no such interface")

    segment.network.plug("box")
    wait_for(lambda: server_state(segment) == ("up", None), "the virtual server")
    assert "link_down" not in alarms(segment.daemon)
    assert visitor.who() == backend
