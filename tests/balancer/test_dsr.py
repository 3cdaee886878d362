"""Direct server return on the wire, with nginx as its backends."""

import collections
import contextlib
import random
import select
import socket
import struct

import pytest

from lab import frames
from lab.balancer import backend_states, wait_states
from lab.direct import FAMILIES, MACS, PORT, SERVING, V4, WEBS, Segment
from lab.managed import alarms
from lab.process import DEADLINE, wait_for
from lab.reports import DAEMONS
from lab.wire import DRIVERS

# Enough that each of four backends gets one, but for a chance of one in a billion.
MANY = 80
both_families = pytest.mark.parametrize("family", FAMILIES, ids=str)


@pytest.fixture(scope="module")
def segments(tmp_path_factory):
    running = {}
    with contextlib.ExitStack() as stack:

        def get(driver):
            if driver not in running:
                running[driver] = stack.enter_context(Segment(tmp_path_factory.mktemp(driver), driver))
            return running[driver]

        yield get


@pytest.fixture
def segment(request, segments):
    segment = segments(getattr(request, "param", "af_packet"))
    request.node.stash.setdefault(DAEMONS, []).append(segment.daemon)
    for backend in segment.backends.values():
        backend.set_sick(False)
        if backend.process.poll() is not None:
            backend.start()
    segment.balance()
    return segment


def open_many(segment):
    """Connections of both families, each with its backend."""
    visitors = [segment.visitor(family) for family in FAMILIES for _ in range(MANY // 2)]
    return {visitor: visitor.who() for visitor in visitors}


def assert_unmoved(visitors):
    assert {visitor: visitor.who() for visitor in visitors} == visitors


def to_virtual(family, protocol, payload, source=None, tags=()):
    packet = frames.ip(source or family.of("client"), family.virtual, protocol, payload)
    return frames.ethernet(MACS["client"], MACS["box"], frames.ether_type_of(family.virtual), packet, tags)


@both_families
@pytest.mark.parametrize("segment", DRIVERS, indirect=True)
def test_every_backend_serves_and_no_reply_crosses_the_box(segment, family, cleanup):
    path, client = f"/file-{family}", family.of("client")
    [body] = {backend.publish(path[1:]) for backend in segment.backends.values()}
    cable = cleanup(segment.box_cable())

    assert set(segment.answers(MANY, family)) == set(SERVING)
    visitor = segment.visitor(family)
    port = visitor.sock.getsockname()[1]
    assert visitor.fetch(path) == body
    visitor.close()

    def is_visitors(frame):
        """A health check may have the same port."""
        return (frame.source, frame.source_port) == (client, port)

    cable.wait(lambda it: is_visitors(it) and it.flags & frames.FIN and it.source_mac == MACS["box"])
    assert cable.seen(lambda it: it.protocol == frames.TCP and it.destination == client) == []
    arrived, left = cable.seen(lambda it: is_visitors(it) and it.flags == frames.SYN)[:2]
    assert (arrived.destination_mac, left.destination_mac) == (MACS["box"], MACS[visitor.backend])
    assert left.data[12:] == arrived.data[12:]
    [request] = wait_for(lambda: segment.backends[visitor.backend].requests(path), "the backend's log")
    assert (request["client"], request["server"]) == (client, family.virtual)


@both_families
def test_datagrams_stay_with_their_backend_even_in_fragments(segment, family, cleanup):
    segment.balance(protocols=["tcp", "udp"])
    servers = {cleanup(segment.socket(name, family, socket.SOCK_DGRAM)): name for name in SERVING}
    for server in servers:
        server.bind((family.virtual, PORT))

    def exchange(client, message):
        client.send(message)
        [server] = select.select(servers, [], [], DEADLINE)[0]
        server.sendto(*server.recvfrom(1 << 16))
        assert client.recv(1 << 16) == message
        return servers[server]

    used = set()
    for number in range(MANY):
        client = cleanup(segment.socket("client", family, socket.SOCK_DGRAM))
        client.connect((family.virtual, PORT))
        used.add(first := exchange(client, b"short"))
        assert exchange(client, random.Random(number).randbytes(4000)) == first
    assert used == set(SERVING)


@both_families
def test_a_100_mb_upload_arrives_in_frames_beyond_the_mtu(segment, family):
    def carried():
        [link] = segment.daemon.control("ports")["ports"][:1]
        return link["bytes_out"], link["frames_out"]

    body, visitor, before = random.Random(0).randbytes(1_000_000) * 100, segment.visitor(family), carried()
    visitor.fetch("/uploads/large", "PUT", body)

    stored = segment.backends[visitor.backend].site / "uploads/large"
    is_intact = stored.read_bytes() == body
    stored.unlink()
    assert is_intact
    size, count = (after - earlier for after, earlier in zip(carried(), before, strict=True))
    assert size > len(body)
    assert size / count > 3000


@both_families
def test_an_icmp_error_reaches_the_backend_of_the_flow_it_quotes(segment, family, cleanup):
    visitors = [segment.visitor(family) for _ in range(12)]
    owners = {visitor.sock.getsockname()[1]: visitor.who() for visitor in visitors}
    # A hash alone would now send every error to the spare backend.
    segment.balance({name: {"state": "drain"} for name in SERVING} | {"web3": {}})
    sniffers = {name: cleanup(segment.sniffer(name)) for name in ("client", *WEBS)}
    router, protocol = family.other_client, frames.ICMP if family is V4 else frames.ICMP6

    for port, owner in owners.items():
        quote = frames.ip(family.virtual, family.of("client"), frames.TCP, struct.pack("!HHI", PORT, port, 1))
        error = frames.too_big(router, family.virtual, 1280, quote)
        sniffers["client"].send(to_virtual(family, protocol, error, router))
        assert sniffers[owner].wait(lambda it, error=error: it.payload == error).destination_mac == MACS[owner]


def test_killing_a_backend_fails_only_its_own_connections_and_its_return_moves_none(segment):
    visitors = open_many(segment)
    assert set(visitors.values()) == set(SERVING)

    segment.backends["web1"].kill()
    segment.wait_health([True, False, True])

    assert V4.of("web1") in alarms(segment.daemon)["backend_down"]
    for visitor in [visitor for visitor, name in visitors.items() if name == "web1"]:
        del visitors[visitor]
        with pytest.raises(ConnectionError):
            visitor.who()
    assert_unmoved(visitors)
    visitors |= open_many(segment)
    assert set(visitors.values()) == {"web0", "web2"}

    segment.backends["web1"].start()
    wait_for(lambda: "web1" in segment.answers(1), "the backend's return")
    assert_unmoved(visitors)


def test_adding_draining_and_switching_off_fail_no_connection(segment):
    visitors = open_many(segment)

    segment.balance({name: {} for name in WEBS})
    assert_unmoved(visitors)
    visitors |= open_many(segment)
    assert set(visitors.values()) == set(WEBS)

    segment.balance({name: {} for name in WEBS} | {"web0": {"state": "drain"}})
    assert_unmoved(visitors)
    assert set(segment.answers(MANY)) == set(WEBS[1:])

    segment.daemon.reload(segment.document({name: {} for name in WEBS}, enabled=False))
    assert_unmoved(visitors)


@pytest.mark.parametrize("ending", ["fin", "reset"])
def test_a_reused_port_leaves_a_backend_that_has_gone(segment, ending):
    visitor = segment.visitor()
    port = visitor.sock.getsockname()[1]
    if ending == "fin":
        first = visitor.fetch(headers={"Connection": "close"}).decode()
    else:
        first = visitor.who()
        visitor.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    visitor.close()

    segment.balance({name: {} for name in SERVING if name != first})

    assert segment.visitor(port=port).who() in set(SERVING) - {first}


def test_weights_share_out_connections_and_the_totals_say_so(segment):
    # The ports are none that an earlier test can have left in the flow table.
    segment.balance({"web3": {}})
    assert set(segment.answers(MANY, first_port=10_000)) == {"web3"}
    # With these, each worker has also reported the connections of earlier tests.
    wait_for(lambda: backend_states(segment.daemon, V4.name)[0]["total"] >= MANY, "the workers' reports")
    segment.balance({"web0": {"weight": 5}, "web1": {}})

    counts = collections.Counter(segment.answers(240, first_port=11_000))

    assert counts["web0"] > 2 * counts["web1"] > 0
    wait_states(segment.daemon, V4.name, "total", [counts["web0"], counts["web1"]])


def test_affinity_keeps_a_client_on_one_backend(segment):
    segment.balance(affinity_seconds=60)
    [chosen] = set(segment.answers(20, source=V4.other_client))

    segment.balance({name: {"weight": 1 if name == chosen else 100} for name in WEBS}, affinity_seconds=60)

    assert set(segment.answers(20, source=V4.other_client)) == {chosen}


def test_the_emergency_backend_serves_only_while_no_other_can(segment):
    segment.balance({"web0": {}, "web3": {"emergency": True}})
    assert set(segment.answers(20)) == {"web0"}

    segment.backends["web0"].set_sick(True)

    wait_for(lambda: segment.answers(1) == ["web3"], "the emergency backend")
    assert "503" in backend_states(segment.daemon, V4.name)[0]["detail"]


@both_families
def test_a_denied_client_reaches_no_backend_and_the_tarpit_holds_it(segment, family, cleanup):
    segment.balance(deny=[family.other_client], tarpit=True)
    cable, before = cleanup(segment.box_cable()), segment.daemon.counter("dsr_tarpitted")

    segment.visitor(family, source=family.other_client).request("GET", "/")

    wait_for(lambda: segment.daemon.counter("dsr_tarpitted") > before, "the tarpit's count")
    assert segment.visitor(family).who() in SERVING
    cable.wait(lambda it: it.source_mac == MACS["box"] and it.source == family.of("client"))
    assert cable.seen(lambda it: it.source_mac == MACS["box"] and it.source == family.other_client) == []


def test_a_server_on_a_vlan_takes_only_its_tag_and_keeps_it(segment, cleanup):
    segment.daemon.reload(segment.document({"web0": {"mac": MACS["web0"]}}, {"kind": "none"}, vlan=7))
    client, backend = cleanup(segment.sniffer("client")), cleanup(segment.sniffer("web0"))
    # One tuple, so that one worker takes the frames in this order.
    syn = frames.tcp((V4.of("client"), 999), (V4.virtual, PORT), frames.SYN)

    for tags in ((), ((frames.DOT1Q, 8),), ((frames.DOT1Q, 7),)):
        client.send(to_virtual(V4, frames.TCP, syn, tags=tags))

    assert backend.wait(lambda it: it.source_port == 999).tags == ((frames.DOT1Q, 7),)
