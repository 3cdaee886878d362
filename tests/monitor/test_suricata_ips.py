"""Stock Suricata bridges the two unaddressed ports of a loop, as docs/suricata.md sets it up."""

import ipaddress
import random
import time

import pytest

from lab.network import FAMILIES, IPV4
from lab.origin import server_context
from lab.rack import loop
from lab.suricata import Suricata, listing
from lab.web import VERSIONS, Site

RULES = f"""{listing("margay.rules")}
drop http any any -> any any (msg:"reply"; flow:to_client; file.data; content:"/dropped-reply"; sid:11;)
reject http any any -> any any (msg:"reply"; flow:to_client; file.data; content:"/rejected-reply"; sid:12;)
"""
SEEN, DROPPED, REJECTED = 1, 2, 3
# With the default heartbeat. It is the product's promise, not a measure of speed.
NOTICED_WITHIN = 2.0


@pytest.fixture(scope="module")
def suricata(module_rack):
    with Suricata(module_rack, "ips", RULES) as running:
        module_rack.start({"loops": [loop(hold_millis=1000)]})
        module_rack.wait_state("loop", "up")
        yield running


@pytest.fixture(scope="module")
def sites(module_rack, identity):
    return {family: Site(module_rack, identity, family) for family in FAMILIES}


@pytest.mark.parametrize("version", VERSIONS)
def test_a_request_passes_unaltered_under_its_real_tuple(suricata, sites, family, version):
    body, before = random.Random(version).randbytes(60_000), suricata.complaints()

    fetched = sites[family].fetch("/margay-alert", version, body)

    event = fetched.event
    alert = suricata.wait_alert(SEEN, event["source.port"])
    assert fetched.body == body
    assert event["margay.loops"] == ["loop"]
    assert alert["community_id"] == event["network.community_id"]
    ends = [str(ipaddress.ip_address(alert[end])) for end in ("src_ip", "dest_ip")]
    assert (*ends, alert["dest_port"]) == (family.client, family.origin, 443)
    assert suricata.complaints() == before


def test_neither_the_heartbeat_nor_a_test_flow_troubles_it(suricata, module_rack):
    marker = module_rack.daemon.control("test_output", name="loop")["marker"]

    suricata.wait_record({"event_type": "http", "http.url": f"/{marker}"})
    assert not suricata.complaints()


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize(
    ("path", "rule", "reason"), [("/margay-drop", DROPPED, "ips_drop"), ("/margay-reject", REJECTED, "ips_reset")]
)
def test_a_stopped_request_never_reaches_the_origin(suricata, module_rack, sites, family, version, path, rule, reason):
    site = sites[family]

    stopped = site.fetch(path, version)

    assert stopped.body is None
    assert stopped.event.reason == reason
    assert suricata.wait_alert(rule, stopped.event["source.port"])["alert.action"] == "blocked"
    site.wait_idle()
    assert path not in site.paths
    assert path.encode() not in site.origin.received()
    assert module_rack.output("loop")["state"] == "up"
    assert site.fetch("/clean", version).body == b"/clean"


@pytest.mark.parametrize(("path", "reason"), [("/dropped-reply", "ips_drop"), ("/rejected-reply", "ips_reset")])
def test_a_stopped_reply_never_reaches_the_client(suricata, module_rack, sites, path, reason):
    client = module_rack.client(sites[IPV4].origin.address).handshake()

    client.send(f"GET {path} HTTP/1.1\r\nHost: origin.test\r\n\r\n".encode())

    assert path.encode() not in client.recv_all()
    assert client.event().reason == reason
    assert path in sites[IPV4].paths


class Outage:
    """A rack of its own, in which Suricata is killed under an open flow."""

    def __init__(self, rack, identity, on_failure):
        self._rack = rack
        suricata = rack.enter_context(Suricata(rack, "ips", RULES))
        rack.start({"loops": [loop(on_failure=on_failure)]})
        rack.wait_state("loop", "up")
        self.site = Site(rack, identity, IPV4)
        self.origin = rack.origin(context=server_context(identity))
        self.client = rack.client(self.origin.address).handshake()
        assert self.client.echoes(b"before")
        suricata.kill()
        self._killed = time.monotonic()

    def seconds(self):
        return time.monotonic() - self._killed

    def check_recovery(self):
        self._rack.wait_state("loop", "down")
        self._rack.enter_context(Suricata(self._rack, "ips", RULES))
        self._rack.wait_state("loop", "up")
        # Each worker has a heartbeat of its own, and flows are spread over them.
        for clean in (self.site.fetch("/clean") for _ in range(4)):
            assert clean.body == b"/clean"
            assert "ips_skipped" not in clean.event.notes
        assert self.site.fetch("/margay-reject").event.reason == "ips_reset"


def test_failing_closed_stops_flows_until_suricata_is_back(rack, identity):
    outage = Outage(rack, identity, "closed")

    outage.client.send(b"after")

    assert outage.client.recv_all() == b""
    assert outage.seconds() < NOTICED_WITHIN
    assert outage.client.event().reason == "ips_down"
    assert outage.origin.received() == b"before"
    refused = outage.site.fetch("/meanwhile")
    assert (refused.body, refused.event.reason, outage.site.paths) == (None, "ips_down", [])
    outage.check_recovery()


def test_failing_open_passes_flows_until_suricata_is_back(rack, identity):
    outage = Outage(rack, identity, "open")

    assert outage.client.echoes(b"after")

    assert outage.seconds() < NOTICED_WITHIN
    outage.client.finish()
    assert "ips_skipped" in outage.client.event().notes
    unchecked = outage.site.fetch("/margay-drop")
    assert unchecked.body == b"/margay-drop"
    assert "ips_skipped" in unchecked.event.notes
    outage.check_recovery()
