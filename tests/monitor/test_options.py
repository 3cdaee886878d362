"""What an output's options do to its frames, its counts and the flow's event."""

import random
import socket

import pytest

from lab.capture import Capture
from lab.client import Client, connect_tls
from lab.frames import DOT1Q, SYN
from lab.origin import http, server_context
from lab.process import wait_for
from lab.rack import mirror
from lab.vxlan import Collector

MACS = {"client_mac": "02:00:00:00:00:0c", "origin_mac": "02:00:00:00:00:0d"}
REQUEST = b"GET /body HTTP/1.1\r\nHost: origin.test\r\n\r\n"
BODY = random.Random(2).randbytes(200_000)


class ClientFromPort(Client):
    """Its port may be that of another, which is connected elsewhere."""

    def __init__(self, daemon, proxy, port):
        self.daemon, sock = daemon, socket.socket()
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        sock.bind(("127.0.0.1", port))
        sock.connect(proxy)
        self._begin(sock)


@pytest.fixture
def collector(cleanup):
    return cleanup(Collector())


def fetch(client):
    client.send(REQUEST)
    client.recv_all()
    client.finish()
    return client


def use_of(client, name):
    [use] = (output for output in client.event()["margay.mirror.outputs"] if output["name"] == name)
    return use["bytes"], use["lost_bytes"], use["capped_bytes"]


def test_each_output_has_its_own_tag_addresses_size_and_ports(rack, identity, family):
    changed, plain = rack.sensor("mon0"), rack.sensor("mon1")
    options = {"vlan": 42, "mtu": 1000, "port_map": [{"from": 443, "to": 80}], **MACS}
    daemon = rack.start({"mirror": options, "outputs": [mirror("mon0", **options), mirror("mon1", "plain")]})
    origin = rack.origin(family.origin, http(BODY), server_context(identity), 443)
    client = fetch(rack.client(origin.address).handshake())

    frames = changed.wait_closed(client.port)
    assert {(frame.source_mac, frame.source_port, frame.tags) for frame in frames} == {
        (MACS["client_mac"], client.port, ((DOT1Q, 42),)),
        (MACS["origin_mac"], 80, ((DOT1Q, 42),)),
    }
    assert max(len(frame.data) for frame in frames) == 18 + 1000
    assert changed.capture().complaints() == [] and changed.payload(source_port=80) == client.received

    frames = plain.wait_closed(client.port)
    ends = {(frame.source_mac, frame.source_port, frame.tags) for frame in frames}
    assert ends == {("02:4d:52:47:59:01", client.port, ()), ("02:4d:52:47:59:02", 443, ())}
    assert max(len(frame.data) for frame in frames) == 14 + 1500

    opening = (
        Capture(daemon.pcap)
        .wait_bytes(REQUEST)
        .fields(f"tcp.flags == 2 && tcp.srcport == {client.port}", "eth.src", "vlan.id", "tcp.dstport")
    )
    assert opening == [[MACS["client_mac"], "42", "80"]]


def test_the_port_map_keeps_apart_flows_that_differ_only_in_the_origins_port(start_daemon, tls_origin, cleanup):
    collector, origins = cleanup(Collector()), [tls_origin() for _ in range(3)]
    port_map = [{"from": origin.port, "to": 80} for origin in origins]
    listen = [f"127.0.0.{host}:0" for host in (1, 2, 3)]
    daemon = start_daemon({"proxy": {"listen": listen}, "outputs": [collector.output(port_map=port_map)]})
    port, shown = 0, []
    for origin, proxy in zip(origins, daemon.listeners("proxy"), strict=True):
        client = cleanup(ClientFromPort(daemon, proxy, port))
        port = client.port
        words = b"for %d" % origin.port
        assert client.connect(origin).handshake().echoes(words)
        shown.append(collector.wait_bytes(words))
    assert {frame.destination_port for frame in shown} == {80}
    first, *others = (frame.source_port for frame in shown)
    assert first == port and len(set(others)) == 2 and max(others) < 1024


def test_a_cap_cuts_one_output_short_and_is_not_loss(start_daemon, tls_origin, collector):
    daemon = start_daemon({"outputs": [collector.output(flow_bytes=5000)]})
    origin = tls_origin(http(BODY))
    client = fetch(connect_tls(daemon, origin))
    collector.wait_closed(origin.port)
    total = len(REQUEST) + len(client.received)
    assert collector.sent_by(origin.port) == client.received[: 5000 - len(REQUEST)]
    assert (use_of(client, "tunnel"), use_of(client, "pcap")) == ((5000, 0, total - 5000), (total, 0, 0))
    assert client.event()["margay.mirror.bytes"] == total + 5000 and daemon.counter("mirror_bytes_lost") == 0


def test_switching_off_stops_an_open_flow_there_and_nowhere_else(start_daemon, tls_origin, collector, cleanup):
    other = cleanup(Collector())
    daemon = start_daemon({"outputs": [collector.output(), other.output("other")]})
    client = connect_tls(daemon, tls_origin())
    assert client.echoes(b"before")
    collector.wait_bytes(b"before")
    daemon.reload({"outputs": [collector.output(enabled=False), other.output("other")]})
    assert client.echoes(b"after")
    client.finish()
    other.wait_closed(client.port)
    assert (collector.sent_by(client.port), other.sent_by(client.port)) == (b"before", b"beforeafter")
    assert (use_of(client, "tunnel"), use_of(client, "other")) == ((12, 0, 0), (22, 0, 0))
    assert "off" in daemon.control("test_output", False, name="tunnel")["error"]


def test_the_test_flow_is_a_whole_exchange(start_daemon, collector):
    daemon = start_daemon({"outputs": [collector.output(flow_bytes=1)]})
    marker = daemon.control("test_output", name="tunnel")["marker"].encode()
    request = collector.wait_bytes(b"GET /" + marker)
    assert (request.source, request.destination, request.destination_port) == ("192.0.2.1", "192.0.2.2", 80)
    collector.wait_closed(request.source_port)
    assert collector.sent_by(80).endswith(marker + b"\n")
    assert any(frame.flags == SYN and frame.source_port == request.source_port for frame in collector.frames)

    marker = daemon.control("test_output", name="pcap")["marker"]
    capture = Capture(daemon.pcap).wait_bytes(f"{marker}\n".encode())
    assert capture.fields("ip.src == 192.0.2.2 && http", "http.response.code") == [["200"]]
    assert capture.complaints() == []


def test_a_burst_waits_for_a_port_that_is_slower_than_the_client(open_rack, identity):
    rack, body = open_rack(), random.randbytes(3 << 20)
    rack.network.tc("box", "qdisc add dev mon0 root tbf rate 20mbit burst 64k limit 128k")
    sensor = rack.sensor()
    rack.start({"outputs": [mirror()]})
    origin = rack.origin(script=http(body), context=server_context(identity))
    client = fetch(rack.client(origin.address).handshake())
    sensor.wait_closed(client.port)
    assert sensor.payload(source_port=origin.port) == client.received
    total = len(REQUEST) + len(client.received)
    assert use_of(client, "mirror") == (total, 0, 0)
    wait_for(lambda: rack.output("mirror")["bytes"] >= total, "the output's count")
    assert rack.output("mirror")["lost_bytes"] == 0
