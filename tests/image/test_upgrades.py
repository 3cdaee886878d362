"""A new box is put to work and upgraded, gets a release whose dataplane is broken, and then uses kernel TLS."""

import hashlib
import socket

import pytest

from lab import frames, guest_disk
from lab.drafting import ok, put_in_force, rule
from lab.guest import BOOT_DEADLINE, REQUEST_DEADLINE
from lab.guest_keys import all_keys
from lab.guest_services import FILM, Services
from lab.guest_traffic import TRANSPARENT_PORT
from lab.peers import PeerError

EXTRA_BYTES = 2 << 30
OPERATOR = {"name": "olive", "password": "another long password"}
# The privileged ports, and those of Margay's own programs.
SCANNED_PORTS = (*range(1, 1024), 3128, TRANSPARENT_PORT, 5355, 5432, 8000, 8080, 8443)
PORT_UNREACHABLE = b"\x03\x03"
CIPHERS = ("TLS_AES_128_GCM_SHA256", "TLS_AES_256_GCM_SHA384", "TLS_CHACHA20_POLY1305_SHA256")
# One for each direction of each leg that has TLS.
KEYS_PER_FLOW = {"intercepted": 4, "terminated": 2}


@pytest.fixture(scope="module", autouse=True)
def services(guest, traffic):
    with Services(guest, traffic) as services:
        yield services


def test_a_fresh_image_takes_an_address_and_shows_the_way_in(guest):
    guest.power_on()
    guest.meet()
    assert guest.banner.address == f"https://{guest.management.lease}/"
    assert guest.banner.sha256 == hashlib.sha256(guest.certificate).digest().hex(":").upper()
    assert guest.banner.version.endswith("(slot a)")
    assert guest.get("/setup")["needed"]
    page = guest.api.get(guest.api.base_url.join("/"))
    assert page.status_code == 200 and "<title>Margay" in page.text


def test_it_is_set_up_through_the_api(guest, traffic, notes):
    guest.set_up()
    traffic.deploy()
    notes["keys of the upgraded box"] = all_keys(guest, traffic)
    assert guest.get("/system")["notices"] == []


def test_the_data_partition_has_grown_to_the_end_of_the_disk(guest):
    assert guest.disk.stat().st_size - guest_disk.partitions(guest.disk)["margay-data"].stop < 4 << 20
    assert guest.data_disk()["bytes"] > 0.9 * EXTRA_BYTES


def test_a_flow_between_its_ports_is_decrypted_and_mirrored(guest, traffic):
    with guest.monitor.listening() as mirror:
        word, _ = traffic.exchange()
        request = mirror.wait(lambda frame: word in frame.payload, "the request on the mirror port")
        reply = mirror.wait(lambda frame: word.upper() in frame.payload, "the reply on the mirror port")
    assert word in traffic.visits[-1].received
    ends = (guest.inside.gateway, traffic.origin_address, 443)
    assert (request.source, request.destination, request.destination_port) == ends
    assert (reply.destination, reply.source, reply.source_port) == ends


def test_quic_is_rejected_and_other_udp_is_routed(guest):
    with guest.inside.listening() as client, guest.outside.listening() as origin:
        guest.inside.send_udp(guest.outside.station, 443, b"quic")
        guest.inside.send_udp(guest.outside.station, 444, b"other")
        refusal = client.wait(lambda frame: frame.protocol == frames.ICMP, "the rejection")
        origin.wait(lambda frame: frame.payload == b"other", "the other datagram")
    assert refusal.payload.startswith(PORT_UNREACHABLE) and (443).to_bytes(2) in refusal.payload[28:32]
    assert not origin.seen(lambda frame: frame.payload == b"quic")


def test_only_https_answers_on_the_management_port(guest):
    assert open_ports(guest.management, guest.management.lease, SCANNED_PORTS) == {443}


def test_management_cannot_be_reached_from_the_traffic_ports(guest, traffic):
    for side in (guest.inside, guest.outside):
        assert open_ports(side, side.address(1), SCANNED_PORTS) <= {TRANSPARENT_PORT}
    for address in traffic.to_management:
        assert open_ports(guest.outside, address, [443], pinged=guest.outside.address(1)) == set()
    # A client's connection to any address is accepted and relayed, so what counts is whether nginx answers.
    assert b"https_required" in plain_request(guest.https, REQUEST_DEADLINE)
    with guest.inside.listening() as heard:
        for address, way in traffic.to_management.items():
            assert plain_request(way) == b"", address
    assert heard.seen(lambda frame: frame.source == guest.management.lease), "the box never got the connection"


def test_an_upgrade_is_tried_and_confirms_itself(guest, traffic, releases, notes):
    ok(guest.api.post("/users", json={"role": "operator", **OPERATOR}))
    put_in_force(guest.api, rules=[rule("payroll")])
    guest.wait_api("/flows", lambda page: page["items"], "the flow log")
    notes["before the upgrade"] = what_is_kept(guest)
    old, _ = guest.slots()["a"]

    ok(guest.install(releases / "good.mfw"))
    new, state = guest.slots()["b"]
    assert state == "armed" and new != old
    place = guest.reboot()
    guest.wait_release(new, "b, on trial", place)
    guest.wait_console(f"Release {new} is confirmed", place, BOOT_DEADLINE)
    assert guest.slots() == {"a": (old, "previous"), "b": (new, "confirmed")}
    assert guest.get("/system")["version"] == new


def test_the_upgrade_kept_configuration_ca_users_and_logs(guest, traffic, notes):
    assert_kept(guest, traffic, notes["before the upgrade"])


def test_a_release_with_a_broken_dataplane_falls_back_with_an_alarm(guest, releases):
    ok(guest.install(releases / "broken.mfw"))
    (broken, _), (good, _) = guest.slots()["a"], guest.slots()["b"]
    place = guest.wait_release(broken, "a, on trial", guest.reboot())
    guest.wait_console(f"Release {broken} failed its trial", place, 2 * BOOT_DEADLINE)
    guest.wait_release(good, "b)", place)
    guest.wait_healthy()
    guest.wait_alarm("firmware_fallback", mentioning=broken)
    assert guest.slots() == {"a": (broken, "failed"), "b": (good, "confirmed")}


def test_the_fallback_kept_them_too(guest, traffic, notes):
    assert_kept(guest, traffic, notes["before the upgrade"])


def test_two_fresh_boots_share_no_key(notes):
    ours, theirs = notes["keys of the upgraded box"], notes["keys of the unlucky box"]
    assert len({*ours.values(), *theirs.values()}) == 2 * len(ours)


def test_nginx_streams_through_the_kernel(services):
    services.publish()
    before = services.kernel_tls(lambda now: now["streaming"] != "off", "the stream server")
    assert before["available"] and before["engine"] == "off"
    assert services.fetch_film() == FILM
    assert services.wait_keys_taken(1, before)["counters"] != before["counters"]
    services.kernel_tls(lambda now: now["streaming"] == "kernel", "the stream's path")


def test_the_engine_hands_its_keys_to_the_kernel(services):
    services.hand_keys_to_kernel()
    status = services.kernel_tls(lambda now: now["engine"] != "off", "the setting")
    for door, keys in KEYS_PER_FLOW.items():
        for cipher in CIPHERS:
            with services.steerable(door, cipher) as client:
                for piece in (b"small", FILM[:50_000], FILM[50_000:100_000]):
                    client.send(piece)
                    assert client.recv_exactly(len(piece)) == piece
                client.close_notify()
                assert client.recv() == b""
            status = services.wait_keys_taken(keys, status)
    services.kernel_tls(lambda now: now["engine"] == "kernel", "the engine's path")


def test_truncation_stays_visible_through_the_kernel(services):
    with services.connect("intercepted") as client:
        assert client.echoes()
        client.send(b"cut")
        assert (client.recv_all(), client.ending) == (b"", "fin")
    with services.connect("intercepted") as client:
        assert client.echoes()
        client.fin()
        assert services.origin.visits[-1].wait_done().ending == "fin"


@pytest.mark.parametrize("door", KEYS_PER_FLOW)
def test_a_key_update_is_refused_with_an_alert(guest, services, door):
    def refusals(page):
        return page["reasons"].get("key_update_refused", 0)

    before = refusals(guest.get("/counters"))
    for requested in (False, True):
        with services.steerable(door, CIPHERS[0]) as client:
            client.send(b"before")
            assert client.recv_exactly(6) == b"before"
            client.update_keys(requested)
            with pytest.raises(PeerError, match="alert internal error"):
                client.recv()
        if door == "intercepted":
            assert services.origin.visits[-1].wait_done().ending == "TLSV1_ALERT_INTERNAL_ERROR"
    guest.wait_api("/counters", lambda page: refusals(page) == before + 2, "both refusals to be counted")


def open_ports(segment, address, ports, pinged=None):
    """Those that answer a SYN. A ping follows each few: its reply shows that the box has dealt with them."""
    with segment.listening() as heard:
        for start in range(0, len(ports), 64):
            for port in ports[start : start + 64]:
                segment.send_syn(address, port)
            segment.ping(pinged or address, heard)
    return {frame.source_port for frame in heard.seen(lambda frame: frame.flags == frames.SYN | frames.ACK)}


def plain_request(address, seconds=10):
    """What comes back within that time."""
    with socket.create_connection(address, seconds) as client:
        client.sendall(b"GET /api/v1/health HTTP/1.0\r\n\r\n")
        try:
            return client.makefile("rb").read()
        except (ConnectionResetError, TimeoutError):
            return b""


def what_is_kept(guest):
    return {
        "configuration": guest.get("/config")["document"],
        "settings": guest.get("/system/settings")["settings"],
        "users": {user["name"]: user["role"] for user in guest.get("/users")["items"]},
        "flows": guest.get("/flows", limit=1000)["items"],
        "audit": guest.get("/audit", limit=1000)["items"],
    }


def assert_kept(guest, traffic, before):
    after = what_is_kept(guest)
    for name in ("configuration", "settings", "users"):
        assert after[name] == before[name]
    for log in ("flows", "audit"):
        assert before[log] and all(row in after[log] for row in before[log]), log
    with guest.client() as browser:
        ok(browser.post("/session", json=OPERATOR))
    # The client trusts only the CA that it was given at the start.
    traffic.wait_flowing()
    with guest.monitor.listening() as mirror:
        word, _ = traffic.exchange()
        mirror.wait(lambda frame: word in frame.payload, "the request on the mirror port")
