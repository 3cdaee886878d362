"""What a sensor finds on the wire of a mirror port. tshark's reassembly stands in for Zeek's."""

import random
import socket

import pytest

from lab.client import client_context
from lab.daemon import NAME
from lab.frames import ACK, DOT1Q, FIN, RST, SYN, TCP
from lab.network import IPV4
from lab.origin import echo, server_context
from lab.process import wait_for
from lab.rack import mirror
from lab.stream import Stream
from lab.web import Site

MARKER_MACS = ("02:4d:52:47:59:01", "02:4d:52:47:59:02")
OWN_MACS = ("02:00:00:00:aa:01", "02:00:00:00:aa:02")
RECORD = random.Random("record").randbytes(16_384)
MTUS = {"mon0": 1500, "narrow": 1280, "jumbo": 9000, "virtual": 1500}
DOWNGRADED = "downgraded.test"


@pytest.fixture(scope="module")
def box(module_rack):
    """Several mirrors at once. "virtual" is a veth as Linux makes it, with its offloads on."""
    for name in ("narrow", "jumbo", "virtual"):
        module_rack.add_ports(name, mtu=MTUS[name], offloads=name == "virtual")
    options = {"vlan": 42, "client_mac": OWN_MACS[0], "origin_mac": OWN_MACS[1], "port_map": [{"from": 443, "to": 80}]}
    outputs = [*(mirror(port, port) for port in MTUS), mirror("mon1", "dressed", **options)]
    rules = [{"action": "inspect", "names": [DOWNGRADED], "downgrade_http2": True}]
    module_rack.start({"outputs": outputs, "rules": rules})
    for output in outputs:
        module_rack.wait_state(output["name"], "up")
    return module_rack


@pytest.fixture
def listen(box, cleanup):
    return lambda port="mon0": cleanup(box.sensor(port))


@pytest.fixture
def serve(box, cleanup, identity):
    def start(family=IPV4, script=echo, port=0, identity=identity, **options):
        return cleanup(box.origin(family.origin, script, server_context(identity, **options), port))

    return start


def converse(rack, origin, data=b"ping"):
    client = rack.client(origin.address).handshake()
    assert client.echoes(data)
    client.finish()
    return client


def use_of(event, name="mirror"):
    return next(use for use in event["margay.mirror.outputs"] if use["name"] == name)


def test_a_full_record_is_cut_to_each_ports_mtu(box, listen, serve, family):
    sensors = {port: listen(port) for port in MTUS}

    client = converse(box, serve(family), RECORD)

    for port, sensor in sensors.items():
        assert max(len(frame.data) for frame in sensor.wait_closed(client.port)) == 14 + MTUS[port], port
        assert sensor.payload(source_port=client.port) == sensor.payload(destination_port=client.port) == RECORD


@pytest.mark.parametrize(("first", "port"), [("client", "mon0"), ("origin", "virtual")])
def test_a_flow_is_well_formed_from_handshake_to_close(box, listen, serve, family, first, port):
    request, reply = (random.Random(side).randbytes(150_001) for side in ("request", "reply"))

    def script(visit):
        visit.recv_exactly(len(request))
        visit.send(reply)
        if first == "client":
            visit.recv_all()
        visit.finish()

    sensor, origin = listen(port), serve(family, script)
    client = box.client(origin.address).handshake()
    client.send(request)
    assert client.recv_exactly(len(reply)) == reply
    if first == "origin":
        client.recv_all()
    client.finish()

    frames = sensor.wait_closed(client.port)
    ends = {"client": (family.client, client.port), "origin": (family.origin, origin.port)}
    paths = {((frame.source, frame.source_port), (frame.destination, frame.destination_port)) for frame in frames}
    assert paths == {(ends["client"], ends["origin"]), (ends["origin"], ends["client"])}
    assert [frame.flags for frame in frames[:3]] == [SYN, SYN | ACK, ACK]
    closers = [(frame.source, frame.source_port) for frame in frames if frame.flags & FIN]
    assert len(closers) == 2
    assert closers[0] == ends[first]
    capture = sensor.capture({origin.port: "echo"})
    assert not capture.complaints(f"tcp.port == {client.port}")
    assert reassembled(capture, *ends.values()) == [request, reply]


def reassembled(capture, *ends):
    """Each end's bytes, as Follow TCP Stream gives them."""
    nodes = ",".join(f"[{host}]:{port}" if ":" in host else f"{host}:{port}" for host, port in ends)
    lines = capture.tshark("-q", "-z", f"follow,tcp,raw,{nodes}").partition("Node 1:")[2].splitlines()[1:-1]
    return [bytes.fromhex("".join(line for line in lines if line.startswith("\t") == back)) for back in (False, True)]


def test_a_reset_is_mirrored(box, listen, serve, family):
    sensor, client = listen(), box.client(serve(family).address).handshake()
    assert client.echoes()

    client.reset()

    assert sensor.wait_closed(client.port)[-1].flags & RST


def test_each_burst_is_acknowledged_at_once_and_never_early(box, listen, serve, family):
    sensor, origin = listen(), serve(family, lambda visit: visit.recv_all())
    client = box.client(origin.address).handshake()
    start = sensor.wait(lambda frame: frame.source_port == client.port and frame.flags == SYN).sequence + 1

    def offset(number):
        return (number - start) % (1 << 32)

    total = 0
    for burst in (b"x", RECORD, RECORD * 8):
        client.send(burst)
        total += len(burst)
        sensor.wait(lambda f, total=total: f.destination_port == client.port and offset(f.acknowledgement) == total)

    sent = acknowledged = 0
    for frame in sensor.flow(client.port)[3:]:
        if frame.source_port == client.port:
            assert offset(frame.sequence) == sent
            sent += len(frame.payload)
        else:
            acknowledged = offset(frame.acknowledgement)
        assert 0 <= sent - acknowledged <= 1 << 16
    client.finish()


def test_only_marked_plaintext_is_on_the_wire_and_the_event_has_the_rest(box, listen, serve, identity):
    sensor, origin = listen(), serve(port=443)

    client = converse(box, origin)

    frames, event = sensor.wait_closed(client.port), client.event()
    assert {frame.protocol for frame in sensor.frames} == {TCP}, "no ARP, and nothing else"
    assert [frame.payload for frame in frames if frame.payload] == [b"ping", b"ping"]
    assert {(frame.source_port, frame.source_mac, frame.destination_mac, frame.tags) for frame in frames} == {
        (client.port, *MARKER_MACS, ()),
        (443, *MARKER_MACS[::-1], ()),
    }
    assert (event["source.ip"], event["destination.ip"], event["destination.port"]) == (IPV4.client, IPV4.origin, 443)
    assert event["tls.client.server_name"] == NAME
    assert (len(event["tls.client.ja3"]), event["tls.client.ja4"][:4]) == (32, "t13d")
    assert event["tls.server.hash.sha256"] == identity.sha256.upper()
    assert (use_of(event, "mon0")["bytes"], use_of(event, "mon0")["lost_bytes"]) == (8, 0)


def test_macs_a_vlan_and_a_port_map_can_be_set(box, listen, serve, family):
    sensor = listen("mon1")

    client = converse(box, serve(family, port=443), RECORD)

    frames, tags = sensor.wait_closed(client.port), ((DOT1Q, 42),)
    assert {(frame.source_port, frame.source_mac, frame.destination_mac, frame.tags) for frame in frames} == {
        (client.port, *OWN_MACS, tags),
        (80, *OWN_MACS[::-1], tags),
    }
    capture = sensor.capture({80: "echo"})
    assert not capture.complaints(f"tcp.port == {client.port}")
    assert reassembled(capture, (family.client, client.port), (family.origin, 80)) == [RECORD, RECORD]


def test_a_port_map_never_merges_two_live_flows(box, listen, serve, cleanup):
    sensor, origins = listen("mon1"), [serve(port=port) for port in (443, 80)]

    # Several pairs, so that some are split between the workers.
    for source_port in range(20_000, 20_008):
        clients = {}
        for origin in origins:
            with box.network.inside("client"):
                sock = cleanup(socket.socket())
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            sock.bind((IPV4.client, source_port))
            sock.connect(origin.address)
            text = b"from %d to %d" % (source_port, origin.port)
            clients[text] = Stream(sock).start_tls(client_context(box.daemon.ca), NAME)
            assert clients[text].echoes(text)

        one, other = (sensor.wait_bytes(text) for text in clients)
        assert one.destination_port == other.destination_port == 80
        assert one.source_port != other.source_port


def test_http2_is_mirrored_unchanged_from_its_preface(box, listen, cleanup, identity):
    sensor, site = listen(), Site(box, identity, IPV4)
    cleanup(site.origin)

    port = site.fetch("/over-http2", "2").event["source.port"]

    sensor.wait_closed(port)
    assert sensor.payload(source_port=port).startswith(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
    assert sensor.payload(source_port=port) == site.origin.received()
    assert sensor.capture({443: "http2"}).fields("http2.headers.path", "http2.headers.path") == [["/over-http2"]]


@pytest.mark.parametrize(
    ("name", "offer", "agreed"),
    [(DOWNGRADED, ["h2", "http/1.1"], "http/1.1"), (DOWNGRADED, ["h2"], "h2"), (NAME, ["h2", "http/1.1"], "h2")],
)
def test_a_rule_takes_http2_only_from_clients_that_can_do_without(box, listen, serve, root, name, offer, agreed):
    sensor = listen()
    origin = serve(
        script=lambda visit: (visit.send(visit.tls.selected_alpn_protocol().encode()), visit.finish()),
        identity=root.leaf(name),
        alpn=["h2", "http/1.1"],
    )

    client = box.client(origin.address).handshake(name, alpn=offer)

    assert client.recv_all() == agreed.encode()
    client.finish()
    sensor.wait_closed(client.port)
    assert sensor.payload(destination_port=client.port) == agreed.encode()


def test_a_pulled_cable_costs_only_counted_bytes_and_mirroring_resumes(rack, identity):
    rack.start(flags=["--mirror-port", "mon0"])
    rack.wait_state("mirror", "up")
    origin = rack.origin(context=server_context(identity))
    lasting = rack.client(origin.address).handshake()
    assert lasting.echoes(b"before")

    rack.set_link("mon0", up=False)
    rack.wait_state("mirror", "down")
    assert lasting.echoes(RECORD)
    meanwhile = use_of(converse(rack, origin, RECORD).event())
    assert (meanwhile["bytes"], meanwhile["lost_bytes"]) == (0, 2 * len(RECORD))
    wait_for(lambda: rack.output("mirror")["lost_bytes"] == 4 * len(RECORD), "the loss to be counted")

    rack.set_link("mon0", up=True)
    sensor = rack.sensor()
    rack.wait_state("mirror", "up")
    assert lasting.echoes(b"the old flow")
    converse(rack, origin, b"a new flow")
    sensor.wait_bytes(b"the old flow")
    sensor.wait_bytes(b"a new flow")


def test_a_saturated_port_slows_no_client_and_its_loss_is_counted(rack, identity):
    # At this rate the transfer would take hours, so a client that waited for the port would time out.
    rack.network.tc("box", "qdisc add dev mon0 root tbf rate 8kbit burst 4k limit 8k")
    rack.start({"outputs": [mirror(), mirror("mon1", "healthy")]})
    for name in ("mirror", "healthy"):
        rack.wait_state(name, "up")
    origin, block, rounds = rack.origin(context=server_context(identity)), RECORD * 4, 500

    client = rack.client(origin.address).handshake()
    assert all(client.echoes(block) for _ in range(rounds))
    client.finish()

    total, stalled = 2 * rounds * len(block), use_of(client.event())
    assert stalled["bytes"] + stalled["lost_bytes"] == total
    assert stalled["lost_bytes"] > total / 2
    assert use_of(client.event(), "healthy")["lost_bytes"] == 0
