"""VXLAN outputs, as a UDP socket and as the kernel's own VXLAN interface receive them."""

import random

import pytest

from lab.client import connect_tls
from lab.frames import UDP
from lab.origin import http, server_context
from lab.process import wait_for
from lab.rack import TOOLS
from lab.vxlan import Collector

REQUEST = b"GET /body HTTP/1.1\r\nHost: origin.test\r\n\r\n"
BODY = random.Random(1).randbytes(300_000)
TUNNEL = {"name": "tunnel", "kind": "vxlan", "address": "10.77.8.2:4789", "vni": 77, "allow_plaintext": True}


def fetch(client):
    client.send(REQUEST)
    client.recv_all()
    client.finish()
    return client


@pytest.fixture
def routed(open_rack):
    """A rack whose mon0 is an ordinary link to the tools."""
    rack = open_rack()
    rack.network.ip("box", "address add 10.77.8.1/24 dev mon0")
    rack.network.ip(TOOLS, "address add 10.77.8.2/24 dev mon0")
    return rack


@pytest.mark.parametrize(("host", "outer", "vlan"), [("127.0.0.1", 28, None), ("::1", 48, None), ("127.0.0.1", 28, 9)])
def test_datagrams_carry_the_identifier_and_just_fit_an_ethernet(start_daemon, tls_origin, cleanup, host, outer, vlan):
    collector = cleanup(Collector(host))
    daemon = start_daemon({"outputs": [collector.output(vni=0xABCDEF, vlan=vlan)]})
    origin = tls_origin(http(BODY))
    client = fetch(connect_tls(daemon, origin))
    collector.wait_closed(origin.port)
    assert (collector.sent_by(client.port), collector.sent_by(origin.port)) == (REQUEST, client.received)
    assert {datagram[:8] for datagram in collector.datagrams} == {bytes.fromhex("08000000abcdef00")}
    assert outer + max(map(len, collector.datagrams)) == 1500


def test_the_kernel_unwraps_a_sound_flow(routed, identity, family):
    routed.network.ip(TOOLS, "link add vx0 up type vxlan id 77 dstport 4789")
    sensor = routed.sensor("vx0")
    routed.start({"outputs": [TUNNEL]})
    origin = routed.origin(family.origin, http(BODY), server_context(identity))
    client = fetch(routed.client(origin.address).handshake())
    assert sensor.wait_closed(client.port)[0].source == family.client
    capture = sensor.capture({origin.port: "http"})
    assert capture.complaints() == []
    assert capture.http_bodies(routed.new_path("bodies")) == [BODY]


def test_a_sensor_that_only_sniffs_misses_nothing_though_its_host_refuses_each_datagram(routed, identity):
    routed.network.sysctl(TOOLS, "net.ipv4.icmp_ratemask", 0)
    sensor = routed.sensor()
    routed.start({"outputs": [TUNNEL]})
    origin = routed.origin(script=http(BODY), context=server_context(identity))
    client = fetch(routed.client(origin.address).handshake())

    def payload():
        return b"".join(frame.payload[8 + 54 :] for frame in sensor.frames[:] if frame.protocol == UDP)

    wait_for(lambda: BODY in payload(), "the body")
    assert client.event()["margay.mirror.lost_bytes"] == 0
    assert routed.output("tunnel")["state"] == "up"


def test_without_a_route_it_is_down_and_counts_its_loss_until_the_route_is_back(routed, identity):
    sensor = routed.sensor()
    routed.start({"workers": 1, "outputs": [TUNNEL]})
    client = routed.client(routed.origin(context=server_context(identity)).address).handshake()
    routed.network.ip("box", "address delete 10.77.8.1/24 dev mon0")
    assert client.echoes(b"waits")
    routed.wait_state("tunnel", "down")
    assert "unreachable" in routed.output("tunnel")["detail"]
    assert client.echoes(b"lost")

    routed.network.ip("box", "address add 10.77.8.1/24 dev mon0")
    routed.wait_state("tunnel", "up")
    assert client.echoes(b"again")
    client.finish()
    sensor.wait_bytes(b"again")
    assert client.event()["margay.mirror.lost_bytes"] >= 2 * len(b"lost")
    assert not sensor.seen(lambda frame: b"lost" in frame.payload)
