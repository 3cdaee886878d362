"""Stock Suricata listens to a mirror port, as docs/suricata.md sets it up."""

import hashlib
import random
import signal

import pytest

from lab import frames
from lab.network import FAMILIES, IPV4
from lab.origin import server_context
from lab.rack import mirror
from lab.sniffer import Sniffer
from lab.suricata import Suricata, listing
from lab.web import VERSIONS, Site
from lab.wire import packet_from

BODY = random.Random("body").randbytes(60_000)
SEEN, UPLOADED, DOWNLOADED, BAD_CHECKSUM = 1, 11, 12, 2200074
RULES = f"""{listing("margay.rules")}
alert http any any -> any any (msg:"upload"; flow:to_server; filesha256:body.sha256; sid:{UPLOADED};)
alert http any any -> any any (msg:"download"; flow:to_client; filesha256:body.sha256; sid:{DOWNLOADED};)
"""


@pytest.fixture(scope="module")
def suricata(module_rack):
    module_rack.start({"outputs": [mirror()]})
    module_rack.wait_state("mirror", "up")
    with Suricata(module_rack, "ids", RULES, {"body.sha256": hashlib.sha256(BODY).hexdigest() + "\n"}) as running:
        yield running


@pytest.fixture(scope="module")
def sites(module_rack, identity):
    return {family: Site(module_rack, identity, family) for family in FAMILIES}


@pytest.mark.parametrize("version", VERSIONS)
def test_it_alerts_on_a_string_that_travelled_only_inside_tls(suricata, sites, family, version):
    site, before = sites[family], suricata.complaints()

    clean, fetched = site.fetch("/clean", version), site.fetch("/margay-alert", version)

    event = fetched.event
    alert = suricata.wait_alert(SEEN, event["source.port"])
    assert fetched.body == b"/margay-alert"
    assert b"margay-alert" not in site.origin.visits[-1].wire
    assert alert["app_proto"] == {"1.1": "http", "2": "http2"}[version]
    assert alert["community_id"] == event["network.community_id"]
    assert (event["source.ip"], event["destination.ip"]) == (family.client, family.origin)
    suricata.wait_record({"event_type": "http", "http.url": "/clean", "community_id": community_id(clean)})
    assert not suricata.records({"event_type": "alert", "community_id": community_id(clean)})
    assert suricata.complaints() == before


@pytest.mark.parametrize("version", VERSIONS)
def test_it_rebuilds_the_exact_bytes_both_ways(suricata, sites, family, version):
    before = suricata.complaints()

    fetched = sites[family].fetch("/echo", version, BODY)

    assert fetched.body == BODY
    for rule in (UPLOADED, DOWNLOADED):
        suricata.wait_alert(rule, fetched.event["source.port"])
    assert suricata.complaints() == before


def test_it_alerts_while_the_flow_is_open_and_silent(suricata, module_rack, identity, family):
    origin = module_rack.origin(family.origin, lambda visit: visit.recv_all(), server_context(identity))
    client = module_rack.client(origin.address).handshake()

    client.send(b"GET /margay-alert HTTP/1.1\r\nHost: origin.test\r\n\r\n")

    suricata.wait_alert(SEEN, client.port)
    assert not origin.visit().done.is_set()
    client.finish()


def test_it_does_check_checksums(suricata, module_rack):
    """So its silence in the other tests means something."""
    segment = frames.tcp((IPV4.client, 9), (IPV4.origin, 443), frames.SYN)
    with module_rack.network.inside("box"), Sniffer("mon0") as port:
        port.send(packet_from("client", IPV4.client, IPV4.other_origin, frames.TCP, segment))

    suricata.wait_alert(BAD_CHECKSUM, 9)


def test_clients_do_not_wait_for_a_frozen_suricata(suricata, module_rack, identity):
    origin = module_rack.origin(context=server_context(identity))
    suricata.process.send_signal(signal.SIGSTOP)
    try:
        client = module_rack.client(origin.address).handshake()
        assert all(client.echoes(BODY) for _ in range(200))
        client.finish()
    finally:
        suricata.process.send_signal(signal.SIGCONT)


def community_id(fetched):
    return fetched.event["network.community_id"]
