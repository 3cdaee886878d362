"""Flows through a live IPS: what it sees, what it may do to them, and how they end."""

import hashlib
import random
import threading
import time

import pytest

from lab.frames import FIN, RST
from lab.network import IPV4
from lab.origin import echo, server_context
from lab.process import wait_for
from lab.rack import loop

QUIET = {"loss": 0, "delay_millis": 0, "drop": "", "reset": "", "find": "", "put": ""}
DELAY = 0.15


@pytest.fixture(scope="module")
def looped(module_rack):
    module_rack.wire = module_rack.scripted_wire()
    module_rack.start({"loops": [loop(hold_millis=1500)], "mirror": {"pcap": None}})
    module_rack.wait_state("loop", "up")
    return module_rack


@pytest.fixture
def wire(looped):
    yield looped.wire
    looped.wire.set(**QUIET)


@pytest.fixture
def connect(looped, identity):
    """A client past its handshake, and the origin's end of that flow."""

    def make(script=echo, host=IPV4.origin, version=None):
        origin = looped.origin(host, script, server_context(identity, version=version))
        return looped.client(origin.address).handshake(), origin.visit()

    return make


def listen(visit):
    visit.recv_all()


@pytest.mark.parametrize("version", ["1.2", "1.3"])
def test_the_ips_sees_the_real_tuple_and_unaltered_bytes(looped, connect, family, version):
    request, reply = random.randbytes(5000), random.randbytes(40_000)

    def answer(visit):
        visit.recv_exactly(len(request))
        visit.send(reply)
        visit.finish()

    inside, outside = looped.sensor("in0"), looped.sensor("out0")
    client, visit = connect(answer, family.origin, version)
    client.send(request)
    assert client.recv_exactly(len(reply)) == reply
    client.finish()
    event = client.event()
    assert (event.reason, event["margay.loops"], event.notes) == ("completed", ["loop"], [])
    assert (client.ending, visit.wait_done().ending, visit.received) == ("close_notify", "close_notify", request)

    ends = [(family.client, client.port), (family.origin, visit.port)]
    for sensor, (source, destination), sent in ((inside, ends, request), (outside, ends[::-1], reply)):
        wait_for(lambda sensor=sensor: any(frame.flags & FIN for frame in sensor.flow(client.port)), "a FIN")
        frames = sensor.flow(client.port)
        assert {((it.source, it.source_port), (it.destination, it.destination_port)) for it in frames} == {
            (source, destination)
        }
        assert stream_of(frames) == sent
        assert not any(frame.flags & RST for frame in frames)


def stream_of(frames):
    """One direction's bytes, from its SYN on. A repeated segment lands where it did before."""
    stream = bytearray()
    for frame in frames:
        if frame.payload:
            at = (frame.sequence - frames[0].sequence - 1) % 2**32
            stream[at : at + len(frame.payload)] = frame.payload
    return stream


def test_what_goes_on_is_what_came_back(wire, connect):
    wire.set(find="secret", put="xxxxxx")
    client, visit = connect(listen)
    client.send(b"a secret word")
    client.finish()
    assert visit.wait_done().received == b"a xxxxxx word"


def test_nothing_goes_on_before_it_has_come_back(wire, connect):
    client, _ = connect()
    assert client.echoes()
    wire.set(delay_millis=int(DELAY * 1000))
    started = time.monotonic()
    assert client.echoes()
    assert time.monotonic() - started >= 2 * DELAY
    client.finish()
    assert client.event().reason == "completed"


@pytest.mark.parametrize(("verdict", "reason"), [("drop", "ips_drop"), ("reset", "ips_reset")])
@pytest.mark.parametrize("sender", ["client", "origin"])
def test_a_verdict_resets_both_legs(looped, wire, connect, verdict, reason, sender):
    wire.set(**{verdict: "forbidden"})
    dropped = looped.output("loop")["dropped_flows"]
    bystander, _ = connect()
    client, visit = connect(listen)
    client.send(b"fine")
    wait_for(lambda: visit.received == b"fine", "the first bytes")
    (client if sender == "client" else visit).send(b"forbidden")

    assert (client.recv_all(), client.ending) == (b"", "reset")
    assert (visit.wait_done().received, visit.ending) == (b"fine", "reset")
    event = client.event()
    assert (event.reason, event["error.message"]) == (reason, 'loop "loop"')
    assert bystander.echoes()
    wait_for(lambda: looped.output("loop")["dropped_flows"] == dropped + 1, "the verdict to be counted")


def test_a_close_does_not_carry_dropped_bytes_past_the_ips(wire, connect):
    wire.set(drop="forbidden")
    client, visit = connect(listen)
    client.send(b"forbidden")
    client.finish()
    assert (visit.wait_done().received, visit.ending, client.event().reason) == (b"", "reset", "ips_drop")


@pytest.mark.parametrize(
    ("end", "ending", "reason"),
    [
        ("close_notify", "close_notify", "completed"),
        ("fin", "fin", "origin_truncated"),
        ("fatal_alert", "SSLV3_ALERT_BAD_RECORD_MAC", "origin_alert"),
        ("reset", "reset", "origin_reset"),
    ],
)
def test_an_end_stays_behind_the_data(wire, connect, end, ending, reason):
    words = random.randbytes(3000)

    def speak_and_end(visit):
        visit.recv_exactly(2)
        visit.send(words)
        getattr(visit, end)()

    client, _ = connect(speak_and_end)
    wire.set(delay_millis=50)
    client.send(b"go")
    assert (client.recv_all(), client.ending) == (words, ending)
    client.finish()
    assert client.event().reason == reason


def test_a_clients_reset_stays_behind_its_data(looped, wire, connect):
    inside = looped.sensor("in0")
    client, visit = connect(listen)
    wire.set(delay_millis=int(DELAY * 1000))
    client.send(b"last words")
    inside.wait(lambda frame: frame.source_port == client.port, "the flow to enter the loop")
    client.reset()
    assert (visit.wait_done().received, visit.ending, client.event().reason) == (b"last words", "reset", "client_reset")
    inside.wait(lambda frame: frame.source_port == client.port and frame.flags & RST, "the IPS to see the reset")


def test_a_client_that_does_not_read_holds_the_origin_back_and_is_not_dropped(looped, connect):
    block, blocks, sent = random.randbytes(1 << 20), 48, []

    def pour(visit):
        for _ in range(blocks):
            visit.send(block)
            sent.append(time.monotonic())
        visit.finish()

    client, _ = connect(pour)
    # Longer than the hold time.
    wait_for(lambda: sent and time.monotonic() - sent[-1] > 2, "the origin to stall")
    assert len(sent) < blocks / 2, "more than the kernel's buffers hold"
    assert all(client.recv_exactly(len(block)) == block for _ in range(blocks))
    client.finish()
    assert client.event().reason == "completed"


def test_100_megabytes_arrive_intact_with_2_percent_loss(wire, connect):
    half = random.Random(8).randbytes(50_000_000)
    lost = wire.set(loss=0.02, seed=8)["lost"]

    def send_half(stream):
        for at in range(0, len(half), 1 << 20):
            stream.send(half[at : at + (1 << 20)])

    def exchange(stream):
        sender = threading.Thread(target=send_half, args=(stream,))
        sender.start()
        stream.digest = hashlib.sha256(stream.recv_exactly(len(half))).digest()
        sender.join()
        stream.finish()

    client, visit = connect(exchange)
    exchange(client)
    assert client.digest == visit.wait_done().digest == hashlib.sha256(half).digest()
    assert client.event().reason == "completed"
    assert wire.counts()["lost"] - lost > 1000


def test_each_worker_gets_its_own_frames_back(looped, connect):
    inside, clients = looped.sensor("in0"), []

    def workers():
        clients.append(connect()[0])
        assert clients[-1].echoes()
        return len({frame.source_mac for client in clients for frame in inside.flow(client.port)}) == 2

    wait_for(workers, "a flow in each worker")
    assert all(client.echoes() for client in clients)


def test_the_test_flow_must_come_back(looped, wire):
    inside, outside = looped.sensor("in0"), looped.sensor("out0")
    marker = looped.daemon.control("test_output", name="loop")["marker"].encode()
    request = inside.wait_bytes(b"GET /" + marker)
    assert (request.source, request.destination, request.destination_port) == ("192.0.2.1", "192.0.2.2", 80)
    outside.wait_bytes(b"200 OK")
    for script, why in (({"drop": "GET /margay"}, "dropped"), ({"find": "200 OK", "put": "404 No"}, "changed")):
        wire.set(**QUIET | script)
        assert why in looped.daemon.control("test_output", check=False, name="loop")["error"]
