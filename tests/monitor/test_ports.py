"""The supervisor's care of mirror and loop ports: what it refuses, what it ties, and what it opens again."""

import json
import os
import secrets
import signal
import socket

import pytest

from lab.box import PROXY_PORT
from lab.client import Client
from lab.frames import DOT1Q, TCP
from lab.origin import Origin, echo, server_context
from lab.process import DEADLINE, wait_for
from lab.rack import TOOLS, loop, mirror

FIRST, SECOND = "02:00:00:00:00:0a", "02:00:00:00:00:0b"


@pytest.fixture
def rack(open_rack):
    """The supervisor does the same for either engine."""
    return open_rack()


@pytest.fixture
def origin(rack, identity):
    return rack.origin(context=server_context(identity))


def port(rack, name):
    return next(entry for entry in rack.daemon.control("ports")["ports"] if entry["name"] == name)


def alarms(rack):
    return {alarm["kind"]: alarm["detail"] for alarm in rack.daemon.control("alarms")["alarms"]}


def say(client):
    """Sends a new marker round the echoing origin, and returns it."""
    marker = secrets.token_hex(8).encode()
    client.send(marker)
    assert client.recv_exactly(len(marker)) == marker
    return marker


def flow(rack, origin):
    return rack.client(origin.address).handshake()


def wait_mirrored(rack, origin, sensor):
    """Each worker learns of a change in its own time, so a flow may still miss it."""

    def is_mirrored():
        markers.append(say(flow(rack, origin)))
        return sensor.seen(lambda frame: frame.payload in markers)

    markers = []
    wait_for(is_mirrored, "a mirrored flow")


def wait_down(rack, why, name="mirror"):
    wait_for(lambda: why in (rack.output(name)["detail"] or ""), f"{name} to be down with {why!r}")
    assert rack.output(name)["state"] == "down"


def test_a_port_that_appears_later_carries_only_the_mirror_and_outlasts_a_flap(rack, origin):
    rack.network.sysctl("box", "net.ipv6.conf.default.disable_ipv6", 0)
    rack.start({"outputs": [mirror("late0")]})
    wait_down(rack, "there is no interface late0")
    assert (port(rack, "late0")["present"], port(rack, "late0")["role"]) == (False, "mirror")
    say(flow(rack, origin))

    # It has no carrier until the daemon brings it up, with the sensor already listening.
    rack.network.ip(TOOLS, f"link add late0 type veth peer name spare0 netns {rack.network.namespace('box')}")
    rack.network.ip(TOOLS, "link set late0 up")
    sensor = rack.sensor("late0")
    rack.network.ip("box", "link set spare0 name late0")
    wait_mirrored(rack, origin, sensor)

    rack.set_link("late0", False)
    wait_down(rack, "late0 has no link")
    say(flow(rack, origin))
    rack.set_link("late0", True)
    sensor.frames.clear()
    wait_mirrored(rack, origin, sensor)
    assert port(rack, "late0")["addresses"] == []
    assert {frame.protocol for frame in sensor.frames} == {TCP}

    rack.daemon.reload({"outputs": []})
    assert "UP" not in json.loads(rack.network.run("box", "ip", "-json", "link", "show", "late0"))[0]["flags"]


@pytest.mark.parametrize("driver", ["af_packet", "af_xdp"])
def test_a_virtual_port_with_offloads_gives_whole_frames_at_each_mtu(open_rack, identity, driver):
    rack = open_rack(offloads=True)
    origin = rack.origin(context=server_context(identity))
    rack.start({"outputs": [mirror(driver=driver)]})
    sensor = rack.sensor()
    for mtu in (1500, 1300):
        rack.network.ip("box", f"link set mon0 mtu {mtu}")
        wait_for(lambda: port(rack, "mon0")["driver"] == driver, "the port to open")
        wait_mirrored(rack, origin, sensor)
        client, body = flow(rack, origin), secrets.token_bytes(40_000)
        client.send(body)
        assert client.recv_exactly(len(body)) == body
        client.finish()
        frames = sensor.wait_closed(client.port)
        assert max(len(frame.data) for frame in frames) == 14 + mtu
        assert sensor.payload(source_port=client.port) == body
        assert sensor.capture().complaints(f"tcp.port == {client.port}") == []


def test_a_port_is_given_up_while_it_has_an_address_or_a_master(rack, origin):
    rack.start({"outputs": [mirror()], "loops": [loop(on_failure="open")]})
    sensor = rack.sensor()
    for spoil, mend, why in [
        ("address add 198.51.100.1/24 dev mon0", "address flush dev mon0", "mon0 has the address 198.51.100.1"),
        ("link add br9 type bridge\nlink set mon0 master br9", "link delete br9", "mon0 is a member of br9"),
        (
            "link add above0 link mon0 type macvlan\naddress add 198.51.100.1/24 dev above0",
            "link delete above0",
            "mon0 shares its wire with above0",
        ),
    ]:
        rack.network.ip("box", spoil)
        wait_down(rack, why)
        secret = say(flow(rack, origin))
        rack.network.ip("box", mend)
        wait_mirrored(rack, origin, sensor)
        assert not sensor.seen(lambda frame, secret=secret: secret in frame.data)
    rack.network.ip("box", "address add 198.51.100.1/24 dev out0")
    wait_down(rack, "out0 has the address", "loop")


def test_a_changed_hardware_address_keeps_the_output_off_until_it_is_configured(rack, origin):
    rack.network.ip("box", f"link set mon0 address {FIRST}")
    daemon, sensor = rack.start({"outputs": [mirror()]}), rack.sensor()
    lasting = flow(rack, origin)
    sensor.wait_bytes(say(lasting))

    rack.network.ip("box", f"link set mon0 address {SECOND}")
    wait_down(rack, f"is {SECOND} and should be {FIRST}")
    assert f"hardware_address to {SECOND}" in alarms(rack)["mirror_port_changed"]
    assert (port(rack, "mon0")["mac"], port(rack, "mon0")["tied_mac"]) == (SECOND, FIRST)
    withheld = [say(lasting)]

    daemon.stop()
    rack.network.ip("box", f"link set mon0 address {FIRST}")
    daemon = rack.start({"outputs": [mirror(name="renamed")]}, state=daemon.state)
    wait_down(rack, "has had another hardware address", "renamed")
    withheld.append(say(flow(rack, origin)))
    daemon.reload({"outputs": [mirror(hardware_address=SECOND)]})
    wait_down(rack, f"is {FIRST} and should be {SECOND}")
    withheld.append(say(flow(rack, origin)))

    daemon.reload({"outputs": [mirror(hardware_address=FIRST.upper())]})
    wait_mirrored(rack, origin, sensor)
    assert "mirror_port_changed" not in alarms(rack)
    assert not sensor.seen(lambda frame: any(marker in frame.data for marker in withheld))


@pytest.mark.parametrize("driver", ["af_packet", "af_xdp"])
def test_loop_frames_find_their_worker_and_survive_changes_to_other_outputs(rack, origin, driver):
    rack.scripted_wire()
    daemon = rack.start({"workers": 3, "loops": [loop(driver=driver)]})
    rack.wait_state("loop", "up")
    sensor, clients = rack.sensor("in0"), []

    def every_worker_has_a_flow():
        clients.append(flow(rack, origin))
        say(clients[-1])
        return len({frame.source_mac[:14] for frame in sensor.frames if frame.protocol == TCP}) == 3

    wait_for(every_worker_has_a_flow, "a flow on each worker")
    for changes in ({"outputs": [mirror()]}, {"outputs": []}):
        daemon.reload(changes)
        for client in clients:
            sensor.wait_bytes(say(client))

    daemon.reload({"workers": 4})
    wait_for(lambda: sensor.seen(lambda frame: frame.source_mac == "02:4d:52:00:03:01"), "the new worker's heartbeat")
    assert port(rack, "in0")["driver"] == driver
    # Rings are dealt out again, and the loop is dead meanwhile.
    for client in clients if driver == "af_packet" else ():
        sensor.wait_bytes(say(client))


@pytest.mark.parametrize("vlan", [None, 7])
@pytest.mark.parametrize("driver", ["af_packet", "af_xdp"])
def test_a_loop_carries_full_frames_and_a_verdict_on_each_driver(rack, origin, driver, vlan):
    rack.scripted_wire(drop="forbidden")
    rack.start({"loops": [loop(driver=driver, hold_millis=500) | ({"vlan": vlan} if vlan else {})]})
    wait_for(lambda: rack.output("loop")["round_trip_micros"], "a heartbeat")
    assert port(rack, "in0")["driver"] == port(rack, "out0")["driver"] == driver
    sensors = rack.sensor("in0"), rack.sensor("out0")
    client, body = flow(rack, origin), secrets.token_bytes(100_000)
    client.send(body)
    assert client.recv_exactly(len(body)) == body
    client.send(b"forbidden")
    assert (client.recv_all(), client.event().reason) == (b"", "ips_drop")
    assert origin.visit().wait_done().received == body
    for sensor in sensors:
        assert {frame.tags for frame in sensor.frames[:]} == {((DOT1Q, vlan),) if vlan else ()}
        assert max(len(frame.data) for frame in sensor.flow(client.port)) == 1500 + (18 if vlan else 14)


def test_a_mirror_port_passes_to_a_bridge_in_one_change_and_comes_back_if_that_is_refused(rack, origin):
    daemon, sensor = rack.start({"outputs": [mirror(driver="af_xdp")]}), rack.sensor()
    wait_mirrored(rack, origin, sensor)
    daemon.configure({"outputs": [], "bridge": {"pairs": [{"inside": "mon0", "outside": "gone0"}], "driver": "af_xdp"}})
    assert "gone0" in daemon.control("reload", check=False)["error"]
    wait_mirrored(rack, origin, sensor)
    daemon.reload({"bridge": {"pairs": [{"inside": "mon0", "outside": "mon1"}]}})
    assert (port(rack, "mon0")["role"], port(rack, "mon0")["driver"]) == ("inside", "af_xdp")


def test_a_restarted_worker_gets_its_ports_again(rack, origin):
    daemon, sensor = rack.start({"workers": 1, "outputs": [mirror()]}), rack.sensor()
    [first] = daemon.pids("worker")
    os.kill(first, signal.SIGKILL)
    wait_for(lambda: daemon.pids("worker") not in ([first], [None]), "another worker")
    sensor.wait_bytes(say(flow(rack, origin)))


def test_a_vxlan_output_comes_up_with_its_route(rack, origin):
    rack.network.ip("box", "route add unreachable 198.51.100.0/24 metric 9")
    rack.network.ip(TOOLS, "address add 198.51.100.2/24 dev mon1")
    with rack.network.inside(TOOLS):
        receiver = rack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
    receiver.bind(("198.51.100.2", 4789))
    receiver.settimeout(DEADLINE)
    output = {"name": "mirror", "kind": "vxlan", "address": "198.51.100.2:4789", "allow_plaintext": True}
    rack.start({"workers": 1, "outputs": [output]})
    wait_down(rack, "cannot reach 198.51.100.2:4789")
    rack.network.ip("box", "address add 198.51.100.1/24 dev mon1")
    rack.wait_state("mirror", "up")
    marker = say(flow(rack, origin))
    assert any(marker in receiver.recv(2048) for _ in range(20))


def test_a_stacks_worker_uses_the_hosts_ports_and_each_port_shows_its_role(rack, identity):
    name = f"s-{secrets.token_hex(4)}"
    stack = {
        "name": name,
        "ports": [{"name": "mon1", "addresses": ["10.99.0.1/24"]}],
        "proxy": [f"10.99.0.1:{PROXY_PORT}"],
    }
    rack.network.ip(TOOLS, "address add 10.99.0.2/24 dev mon1")
    rack.scripted_wire()
    config = {"stacks": [stack], "outputs": [mirror()], "loops": [loop()], "management": {"ports": ["in1"]}}
    daemon, sensors = rack.start(config), [rack.sensor("mon0"), rack.sensor("in0")]
    rack.wait_state("loop", "up")
    daemon.client_network = None
    with rack.network.inside(TOOLS):
        origin = rack.enter_context(Origin(echo, server_context(identity), "10.99.0.2", 443))
        client = rack.enter_context(Client(daemon, ("10.99.0.1", PROXY_PORT)))
    marker = say(client.connect(origin).handshake())
    for sensor in sensors:
        sensor.wait_bytes(marker)

    ports = daemon.control("ports")["ports"]
    assert [(it["name"], it["role"], it["used_by"], it["present"], it["usable"]) for it in ports if it["role"]] == [
        ("in1", "management", None, True, False),
        ("mon1", "stack", name, False, False),
        ("mon0", "mirror", "mirror", True, True),
        ("in0", "loop_inside", "loop", True, True),
        ("out0", "loop_outside", "loop", True, True),
    ]
    assert port(rack, "mon0")["bytes_out"] > len(marker)
