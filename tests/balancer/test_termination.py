"""A virtual server's TLS: certificates, profiles, resumption, client certificates, and how streams end."""

import random
import socket
import ssl
import threading

import pytest

from lab.daemon import Daemon
from lab.origin import Origin, echo
from lab.peers import OpenSsl, PeerError
from lab.pki import Identity
from lab.process import run
from lab.terminating import Sites, files

VERSIONS = ["1.2", "1.3"]
CBC = "ECDHE-ECDSA-AES128-SHA"


@pytest.fixture(scope="module")
def staff(tmp_path_factory):
    return Identity.root(tmp_path_factory.mktemp("staff"), "Staff")


@pytest.fixture(scope="module")
def leaves(root, identity):
    return {
        "default": identity,
        "wildcard": root.leaf("*.shop.test"),
        "exact": root.intermediate().leaf("pay.shop.test"),
        "rsa": root.leaf("pay.shop.test", key="rsa2048"),
    }


@pytest.fixture(scope="module")
def backend():
    with Origin() as origin:
        yield origin


@pytest.fixture(scope="module")
def module_sites(tmp_path_factory, root, identity, leaves, staff, backend):
    sites = Sites(root, identity)
    sites.add("modern", [backend], certificates=[files(leaf) for leaf in leaves.values()], alpn=["h2", "http/1.1"])
    sites.add("compatible", [backend], profile="compatible")
    sites.add("required", [backend], client_certificates="required", client_ca=staff.cert_file)
    sites.add("optional", [backend], client_certificates="optional", client_ca=staff.cert_file)
    sites.add("guarded", [backend], allow=["127.0.0.0/24"], deny=["127.0.0.9"])
    with Daemon(tmp_path_factory.mktemp("daemon"), sites.config()) as daemon:
        sites.daemon = daemon.wait_ready()
        yield sites


@pytest.fixture
def sites(module_sites, backend):
    yield module_sites
    backend.script = echo


def refusal(sites, server, **options):
    """The alert that the client gets, in its handshake or behind it, and the flow's event."""
    with sites.open(server) as client:
        try:
            client.handshake(context=sites.context(**options)).recv_all()
        except ssl.SSLError as error:
            return error.reason, client.event()
        return client.ending, client.event()


@pytest.mark.parametrize("version", VERSIONS)
def test_bytes_cross_intact_both_ways_and_the_event_names_the_backend(sites, backend, version):
    data = random.randbytes(3_000_000)
    client = sites.connect("modern", version=version)
    sender = threading.Thread(target=client.send, args=(data,))
    sender.start()
    assert client.recv_exactly(len(data)) == data
    sender.join()
    client.finish()
    event = client.event()
    assert (client.ending, event.reason) == ("close_notify", "completed")
    assert (event["margay.virtual_server"], event["margay.backend"]) == ("modern", f"127.0.0.1:{backend.port}")
    assert (event["source.bytes"], event["destination.bytes"]) == (len(data), len(data))


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("www.shop.test", {}, "wildcard"),
        ("PAY.shop.test", {}, "exact"),
        ("pay.shop.test", {"version": "1.2", "ciphers": "ECDHE-RSA-AES128-GCM-SHA256"}, "rsa"),
        ("a.b.shop.test", {}, "default"),
        (None, {}, "default"),
    ],
)
def test_the_certificate_is_chosen_by_name_and_then_by_key(sites, leaves, name, options, expected):
    context = sites.context(**options)
    context.check_hostname = False
    with sites.open("modern").handshake(name, context) as client:
        assert client.certificate == leaves[expected].certificate


def test_alpn_follows_our_order_and_refuses_a_client_without_overlap(sites):
    for server, offered, chosen in [
        ("modern", ["http/1.1", "h2"], "h2"),
        ("modern", ["http/1.1"], "http/1.1"),
        ("modern", None, None),
        ("compatible", ["h2"], None),
    ]:
        with sites.connect(server, alpn=offered) as client:
            assert client.tls.selected_alpn_protocol() == chosen
    with sites.open("modern") as client, pytest.raises(ssl.SSLError, match=r"(?i)no.application.protocol"):
        client.handshake(context=sites.context(alpn=["imap"]))


def test_only_the_compatible_profile_has_cbc(sites):
    alert, event = refusal(sites, "modern", version="1.2", ciphers=CBC)
    assert "HANDSHAKE_FAILURE" in alert
    assert event.reason == "client_handshake_failed"
    with sites.connect("compatible", version="1.2", ciphers=CBC) as client:
        assert client.echoes()
    with sites.connect("compatible", version="1.2", ciphers=f"{CBC}:ECDHE-ECDSA-AES128-GCM-SHA256") as client:
        assert "GCM" in client.tls.cipher()[0]


def test_no_profile_has_tls_1_1(sites):
    address = f"127.0.0.1:{sites.ports['compatible']}"
    done = run("openssl", "s_client", "-connect", address, "-tls1_1", "-cipher", "DEFAULT:@SECLEVEL=0", check=False)
    assert b"alert protocol version" in done.stderr


@pytest.mark.parametrize("version", VERSIONS)
def test_a_ticket_resumes_on_every_worker_but_opens_no_other_server(sites, version):
    context = sites.context(version=version)
    with sites.open("compatible").handshake(context=context) as first:
        assert first.echoes()
    # The kernel spreads these over both workers.
    for _ in range(20):
        client = sites.open("compatible").handshake(context=context, session=first.tls.session)
        assert client.echoes()
        assert client.tls.session_reused
        client.finish()
    with sites.open("optional").handshake(context=context, session=first.tls.session) as client:
        assert not client.tls.session_reused


@pytest.mark.parametrize("version", VERSIONS)
def test_a_good_client_certificate_is_let_in_and_resumes(sites, staff, version):
    context = sites.context(version=version, identity=staff.intermediate().client())
    with sites.open("required").handshake(context=context) as first:
        assert first.echoes()
    with sites.open("required").handshake(context=context, session=first.tls.session) as second:
        assert second.echoes()
        assert second.tls.session_reused
    with sites.connect("optional", version=version) as anonymous:
        assert anonymous.echoes()


@pytest.mark.parametrize("version", VERSIONS)
def test_a_bad_client_certificate_reaches_no_backend(sites, root, staff, backend, version):
    visits = len(backend.visits)
    for server, identity, detail in [
        ("required", None, "sent none"),
        ("required", root.client(), "self-signed"),
        ("optional", root.client(), "self-signed"),
        ("required", staff.leaf(), "purpose"),
    ]:
        alert, event = refusal(sites, server, version=version, identity=identity)
        assert "ALERT" in alert
        assert event.verdict == ("block", "client_certificate_refused")
        assert detail in event["error.message"]
    assert len(backend.visits) == visits


def test_renegotiation_ends_the_flow(sites, root):
    with socket.create_connection(("127.0.0.1", sites.ports["modern"])) as sock:
        client = OpenSsl(sock, ca=root.cert_file, MaxProtocol="TLSv1.2")
        client.handshake()
        with pytest.raises(PeerError):
            client.renegotiate()
            client.recv()
        assert sites.daemon.wait_event({"event.reason": "client_renegotiation"})["source.port"] == sock.getsockname()[1]


def test_the_access_lists_reset_a_client_before_its_hello(sites):
    for source in ("127.0.0.9", "127.0.1.1"):
        since = len(sites.daemon.events())
        with pytest.raises(ConnectionError):
            sites.open("guarded", source).handshake(context=sites.context())
        assert sites.daemon.wait_event({"source.ip": source}, since).verdict == ("block", "client_not_allowed")
    with sites.open("guarded", "127.0.0.8").handshake(context=sites.context()) as client:
        assert client.echoes()


def test_plain_http_reaches_no_backend(sites):
    with sites.open("modern") as client:
        client.send(b"GET / HTTP/1.1\r\n\r\n")
        assert b"GET" not in client.recv_all()
    assert "does not speak TLS" in client.event()["error.message"]


@pytest.mark.parametrize(("end", "seen"), [("close", "close_notify"), ("reset", "reset")])
def test_only_a_backend_that_closes_in_order_earns_close_notify(sites, backend, end, seen):
    def speak_first(visit):
        visit.send(b"220 hello")
        visit.recv_exactly(2)
        getattr(visit, end)()

    backend.script = speak_first
    with sites.connect("modern") as client:
        assert client.recv_exactly(9) == b"220 hello"
        client.send(b"ok")
        assert (client.recv_all(), client.ending) == (b"", seen)


def test_a_client_that_half_closes_gets_its_answer(sites, backend):
    backend.script = lambda visit: visit.send(visit.recv_all().upper())
    client = sites.connect("modern", version="1.3")
    client.send(b"whole")
    assert (client.finish(), client.ending) == (b"WHOLE", "close_notify")


def test_a_damaged_record_resets_the_backend(sites, backend):
    with sites.connect("modern") as client:
        assert client.echoes(b"before the damage")
        client.transmit(b"\x17\x03\x03\x00\x40" + bytes(0x40))
        visit = next(visit for visit in backend.visits if visit.received == b"before the damage")
        assert visit.wait_done().ending == "reset"
