"""Flows and fetches through a real Squid."""

import socket

import pytest
from cryptography import x509
from cryptography.x509.oid import AuthorityInformationAccessOID

from lab import socks
from lab.client import Client, ProxyRefusal, client_context, round_trip, tunnel
from lab.origin import http
from lab.pki import Identity
from lab.squid import FAR, FORBIDDEN, NEAR, PASSWORD, USER, Squid

pytestmark = pytest.mark.socket_engine

LIST = b"one.example\ntwo.example\n"


@pytest.fixture(scope="module")
def squid():
    with Squid() as running:
        yield running


@pytest.fixture
def chained(start_daemon, squid, tmp_path):
    def start(config=None, password=PASSWORD, **parent):
        file = tmp_path / "password"
        file.write_text(password + "\r\n")
        parent = {"proxy": f"127.0.0.1:{squid.port}", "user": USER, "password_file": file} | parent
        return start_daemon({"parent": parent} | (config or {}))

    return start


@pytest.fixture
def far(root):
    return root.leaf(FAR)


def refusal(daemon, target):
    client = Client(daemon)
    with pytest.raises(ProxyRefusal) as refused:
        client.connect(target)
    # A 407 would make the client ask its user for a password that is not theirs to give.
    assert refused.value.status != 407
    return client.event()


def refreshed(daemon):
    daemon.control("refresh_list", check=False, name="remote")
    return next(entry for entry in daemon.control("lists")["lists"] if entry["name"] == "remote")


def remote(url):
    return {"lists": [{"name": "remote", "url": url}]}


def test_a_name_that_only_the_parent_knows_is_inspected(chained, squid, tls_origin, far):
    origin = tls_origin(identity=far)
    event = round_trip(chained(), (FAR, origin.port), FAR).event()
    assert event.action == "inspect"
    assert "via_parent" in event.notes
    squid.wait_request(f"CONNECT {FAR}:{origin.port} 200 {USER}")


def test_a_socks_client_goes_through_the_parent(chained, squid, tls_origin, far):
    origin = tls_origin(identity=far)
    with Client(chained()) as client:
        assert socks.connect(client, (FAR, origin.port)) == 0
        assert client.handshake(FAR).echoes()
    squid.wait_request(f"CONNECT {FAR}:{origin.port} 200 {USER}")


def test_plain_http_is_sent_in_absolute_form_and_no_credentials_reach_the_origin(chained, squid, plain_origin):
    origin = plain_origin(http(b"a page"))
    url = f"http://{FAR}:{origin.port}/page"
    with Client(chained()) as client:
        client.send(f"GET {url} HTTP/1.1\r\nHost: {FAR}:{origin.port}\r\n\r\n".encode())
        assert client.recv_until(b"a page").startswith(b"HTTP/1.1 200")
    squid.wait_request(f"GET {url} 200 {USER}")
    assert b"authorization" not in origin.received().lower()


def test_a_plain_http_client_is_not_asked_for_the_parents_password(chained, plain_origin):
    origin = plain_origin(http(b"a page"))
    with Client(chained(password="wrong")) as client:
        client.send(f"GET http://{FAR}:{origin.port}/ HTTP/1.1\r\nHost: {FAR}:{origin.port}\r\n\r\n".encode())
        head = client.recv_until(b"\r\n\r\n")
    assert head.startswith(b"HTTP/1.1 502") and b"authenticate" not in head.lower()
    event = client.event()
    assert event.reason == "parent_refused" and "407" in event["error.message"]
    assert not origin.visits


def test_exceptions_and_loopback_are_reached_directly(chained, tls_origin):
    # The parent would refuse this password.
    daemon, origin = chained(password="wrong", **{"except": [NEAR]}), tls_origin()
    for host in (NEAR, "127.0.0.1"):
        assert "via_parent" not in round_trip(daemon, (host, origin.port)).event().notes


@pytest.mark.parametrize(("password", "host", "status"), [("wrong", FAR, "407"), (PASSWORD, FORBIDDEN, "403")])
def test_a_refusal_by_the_parent_is_named(chained, tls_origin, password, host, status):
    daemon, origin = chained(password=password), tls_origin()
    event = refusal(daemon, (host, origin.port))
    assert event.reason == "parent_refused"
    assert status in event["error.message"]
    assert not origin.visits
    assert password not in daemon.output() + daemon.events_file.read_text()


def test_nothing_goes_around_a_dead_parent(chained, tls_origin, cleanup):
    origin, dead = tls_origin(), cleanup(socket.socket())
    dead.bind(("127.0.0.1", 0))
    daemon = chained(remote(origin.url), proxy=f"127.0.0.1:{dead.getsockname()[1]}")
    event = refusal(daemon, (NEAR, origin.port))
    assert event.reason == "parent_unreachable"
    assert event["error.message"].endswith("refused") and "origin" not in event["error.message"]
    assert "the parent proxy: cannot connect" in refreshed(daemon)["error"]
    assert not origin.visits


def test_a_bypass_is_proved_and_replayed_through_the_parent(chained, squid, tls_origin, far, root):
    daemon, origin = chained({"rules": [{"action": "bypass", "names": [FAR]}]}), tls_origin(identity=far)
    with tunnel(daemon, (FAR, origin.port)) as client:
        assert client.handshake(FAR, client_context(root.cert_file)).echoes()
        assert client.certificate == far.certificate
    assert client.event().action == "bypass"
    line = f"CONNECT {FAR}:{origin.port} 200 {USER}"
    squid.wait_until(lambda: squid.requests().count(line) == 2, "the probe and the flow")


def test_a_list_is_downloaded_over_http(chained, squid, plain_origin):
    url = f"http://{FAR}:{plain_origin(http(LIST)).port}/list"
    assert refreshed(chained(remote(url)))["entries"] == 2
    squid.wait_request(f"GET {url} 200 {USER}")
    assert "parent.user" in refreshed(chained(remote(url), password="wrong"))["error"]
    assert refreshed(chained(remote(url.replace(FAR, NEAR)), password="wrong", **{"except": [NEAR]}))["entries"] == 2


def test_a_list_is_downloaded_over_https(chained, squid, tls_origin, far):
    port = tls_origin(http(LIST), far).port
    assert refreshed(chained(remote(f"https://{FAR}:{port}/list")))["entries"] == 2
    squid.wait_request(f"CONNECT {FAR}:{port} 200 {USER}")


@pytest.mark.parametrize("cause", ["hostname mismatch", "local issuer", "from https to http", "cut short"])
def test_an_https_list_must_be_verified_to_its_end(chained, tls_origin, plain_origin, far, root, tmp_path, cause):
    def answer(response):
        return lambda visit: (visit.recv_until(b"\r\n\r\n"), visit.send(response))

    plain = plain_origin(http(LIST))
    redirect = f"HTTP/1.1 302 Found\r\nLocation: {plain.url}\r\nContent-Length: 0\r\n\r\n"
    script, identity = {
        "hostname mismatch": (http(LIST), root.leaf("other.test")),
        "local issuer": (http(LIST), Identity.root(tmp_path, "Stranger").leaf(FAR)),
        "from https to http": (answer(redirect.encode()), far),
        "cut short": (answer(b"HTTP/1.0 200 OK\r\n\r\n" + LIST), far),
    }[cause]
    found = refreshed(chained(remote(f"https://{FAR}:{tls_origin(script, identity).port}/list")))
    assert cause in found["error"]
    assert not found["entries"]
    assert not plain.visits


def test_a_missing_intermediate_is_fetched_through_the_parent(chained, squid, tls_origin, plain_origin, root):
    issuer = root.intermediate()
    url = f"{plain_origin(http(issuer.der)).url}/issuer.cer"
    access = x509.AccessDescription(AuthorityInformationAccessOID.CA_ISSUERS, x509.UniformResourceIdentifier(url))
    leaf = issuer.leaf(FAR, extensions=[(x509.AuthorityInformationAccess([access]), False)]).sending()
    daemon = chained({"trust": {"fetch_networks": ["127.0.0.1/32"], "fetch_seconds": 20}})
    assert round_trip(daemon, (FAR, tls_origin(identity=leaf).port), FAR).event().action == "inspect"
    squid.wait_request(f"GET {url} 200 {USER}")
