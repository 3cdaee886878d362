"""An IPS that dies and comes back, and loops that change under open flows."""

import contextlib
import time

import pytest

from lab.managed import alarms
from lab.origin import server_context
from lab.process import wait_for
from lab.rack import loop, mirror

# The product's promise, from the death of an IPS to the failure mode.
NOTICED_WITHIN = 2


@pytest.fixture
def start(identity):
    """Starts the rack's daemon with these loops, and returns a way to open flows with an echoing origin."""

    def start(rack, *loops, **config):
        rack.start({"loops": list(loops)} | config)
        for entry in loops:
            wait_for(lambda entry=entry: rack.output(entry["name"])["round_trip_micros"], "a heartbeat")
        rack.echo = rack.origin(context=server_context(identity))
        return lambda: rack.client(rack.echo.address).handshake()

    return start


def refusal(rack):
    """The event of a new flow that gets nothing through."""
    client = rack.client(rack.echo.address)
    with contextlib.suppress(OSError):
        client.handshake().send(b"unseen")
    assert client.recv_all() == b""
    return client.event()


def whole_flow(client):
    assert client.echoes()
    client.finish()
    return client.event()


def test_a_dead_ips_fails_closed_and_recovers(rack, start):
    wire = rack.scripted_wire()
    connect = start(rack, loop())
    busy, idle = connect(), connect()
    assert busy.echoes()
    assert idle.echoes()

    wire.stop()
    killed = time.monotonic()
    busy.send(b"unseen")
    assert [(client.recv_all(), client.ending) for client in (busy, idle)] == [(b"", "reset")] * 2
    assert time.monotonic() - killed < NOTICED_WITHIN
    assert [busy.event().reason, idle.event().reason] == ["ips_down"] * 2
    wait_for(lambda: "ips_down" in alarms(rack.daemon), "the alarm")
    assert refusal(rack).reason == "ips_down"
    assert rack.echo.received() == b"ping" * 2
    assert "heartbeat" in rack.daemon.control("test_output", check=False, name="loop")["error"]

    rack.scripted_wire()
    rack.wait_state("loop", "up")
    assert whole_flow(connect()).reason == "completed"
    wait_for(lambda: "ips_down" not in alarms(rack.daemon), "the alarm to clear")


def test_a_dead_ips_fails_open_and_recovers(rack, start):
    wire = rack.scripted_wire()
    connect = start(rack, loop(on_failure="open"))
    old = connect()
    assert old.echoes()

    wire.stop()
    killed = time.monotonic()
    assert old.echoes(b"sent into the dead loop")
    assert time.monotonic() - killed < NOTICED_WITHIN
    rack.wait_state("loop", "down")
    event = whole_flow(connect())
    assert (event.reason, event.notes, event.get("margay.loops")) == ("completed", ["ips_skipped"], None)

    rack.scripted_wire()
    rack.wait_state("loop", "up")
    event = whole_flow(old)
    assert (event.reason, event.notes, event["margay.loops"]) == ("completed", ["ips_skipped"], ["loop"])
    event = whole_flow(connect())
    assert (event.notes, event["margay.loops"]) == ([], ["loop"])
    wait_for(lambda: rack.daemon.counter("loop_skipped") == 2, "both flows to be counted")


def test_failing_open_never_releases_what_a_live_ips_withheld(rack, start):
    wire = rack.scripted_wire(drop="forbidden")
    client = start(rack, loop(on_failure="open", hold_millis=20_000), workers=1)()
    assert client.echoes()
    client.send(b"forbidden")
    passed = wait_for(lambda: (counts := wire.counts())["dropped"] and counts["passed"], "the drop")
    wait_for(lambda: wire.counts()["passed"] >= passed + 6, "later heartbeats")
    wire.stop()
    assert (client.recv_all(), client.ending, client.event().reason) == (b"", "reset", "ips_drop")
    assert rack.echo.received() == b"ping"


def test_a_loop_whose_port_is_missing_is_a_dead_ips(open_rack, identity):
    rack = open_rack()
    rack.start({"loops": [loop(7)]})
    rack.echo = rack.origin(context=server_context(identity))
    rack.wait_state("loop", "down")
    assert "in7" in rack.output("loop")["detail"]
    assert refusal(rack).reason == "ips_down"


def test_stages_are_crossed_in_order_and_in_reverse_on_the_way_back(rack, start):
    rack.scripted_wire(0, find="one", put="two")
    second = rack.scripted_wire(1, find="two", put="six", reset="forbidden")
    client = start(rack, loop(0, "first"), loop(1, "second"))()
    client.send(b"one")
    assert client.recv_exactly(3) == b"six"
    rack.echo.visit().send(b"one")
    assert client.recv_exactly(3) == b"two"
    block = bytes(1 << 20)
    assert all(client.echoes(block) for _ in range(2))
    client.send(b"forbidden")
    event = client.event()
    assert (event.reason, event["error.message"]) == ("ips_reset", 'loop "second"')
    assert event["margay.loops"] == ["first", "second"]
    assert second.counts()["reset"] == 1


def test_a_group_shares_flows_and_outlives_a_member(rack, start):
    wires = {"a": rack.plain_wire(0), "b": rack.plain_wire(1)}
    connect = start(rack, loop(0, "a", group="pool"), loop(1, "b", group="pool"))

    def members(count):
        clients = [connect() for _ in range(count)]
        for client in clients:
            assert client.echoes()
            client.finish()
        return {tuple(client.event()["margay.loops"]) for client in clients}

    assert members(24) == {("a",), ("b",)}
    wires["a"].stop()
    rack.wait_state("a", "down")
    # The other worker may be a heartbeat behind.
    time.sleep(0.4)
    assert members(8) == {("b",)}


def test_a_rule_chooses_its_loops(open_rack, start):
    rack = open_rack()
    rack.plain_wire(0)
    rack.plain_wire(1)
    rules = [{"action": "inspect", "outputs": ["second"]}]
    connect = start(rack, loop(0, "first"), loop(1, "second"), rules=rules)
    assert whole_flow(connect())["margay.loops"] == ["second"]
    rack.daemon.reload({"rules": [{"action": "inspect", "outputs": ["pcap"]}]})
    event = whole_flow(connect())
    assert ("margay.loops" in event, event.notes) == (False, [])


def test_loops_change_under_open_flows(rack, start):
    rack.plain_wire()
    inside, connect = rack.sensor("in0"), start(rack)
    before = connect()
    assert before.echoes()

    rack.daemon.reload({"loops": [loop()]})
    wait_for(lambda: rack.output("loop")["round_trip_micros"], "a heartbeat")
    client = connect()
    assert client.echoes(b"first")
    rack.daemon.reload({"outputs": [mirror()], "loops": [loop(hold_millis=5000)]})
    assert client.echoes(b"second")
    inside.wait_bytes(b"second")

    rack.daemon.reload({"loops": [loop(enabled=False)]})
    assert client.echoes(b"third")
    event = whole_flow(client)
    assert (event.reason, event.notes) == ("completed", ["ips_skipped"])
    assert not inside.seen(lambda frame: b"third" in frame.payload)
    assert "margay.loops" not in whole_flow(before)
