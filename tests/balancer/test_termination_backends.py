"""Behind a virtual server: retries, re-encryption, reloads, and the monitor outputs."""

import random
import socket

import pytest

from lab.capture import Capture
from lab.daemon import NAME
from lab.network import IPV4
from lab.origin import Origin, server_context
from lab.pki import Identity
from lab.process import free_port
from lab.rack import Rack, loop
from lab.terminating import Sites, files

ONE_WORKER = {"workers": 1}


@pytest.fixture
def sites(root, identity):
    return Sites(root, identity)


@pytest.fixture
def silent(cleanup):
    """An address whose backlog is full, so that it answers no SYN."""
    listener = cleanup(socket.create_server(("127.0.0.1", 0), backlog=0))
    cleanup(socket.create_connection(listener.getsockname()))
    return listener.getsockname()


def exchange(sites, server, data=b"ping", **options):
    """The event of a whole flow, and what came back."""
    client = sites.connect(server, **options)
    client.send(data)
    reply = client.finish()
    return client.event(), reply


def test_a_request_goes_once_to_the_backend_that_answers(sites, start_daemon, plain_origin, silent):
    live, dead = plain_origin(), ("127.0.0.1", free_port())
    sites.add("retrying", [dead, silent, live], {"connect_millis": 2000})
    sites.add("impatient", [dead, live], {"retries": 0})
    sites.add("drained", [], {"backends": [{"address": f"127.0.0.1:{live.port}", "state": "drain"}]})
    sites.daemon = start_daemon(sites.config() | ONE_WORKER)
    for _ in range(3):
        event, reply = exchange(sites, "retrying")
        assert (reply, event["margay.backend"]) == (b"ping", f"127.0.0.1:{live.port}")
    assert live.received() == b"ping" * 3
    sites.daemon.wait_until(lambda: sites.daemon.counter("balancer_retries") >= 2, "the retries to be counted")
    assert {exchange(sites, "impatient")[0].reason for _ in range(2)} == {"completed", "origin_refused"}
    with sites.connect("drained", version="1.3") as client:
        client.recv_all()
    assert (client.ending, client.event().reason) == ("TLSV1_ALERT_INTERNAL_ERROR", "no_backend")


def test_a_backend_with_too_many_pending_connections_gets_no_more(sites, start_daemon, silent):
    sites.add("busy", [silent], {"max_pending": 1, "connect_millis": 20_000})
    sites.daemon = start_daemon(sites.config() | ONE_WORKER)
    with sites.connect("busy"):
        sites.daemon.wait_until(lambda: any("margay.backend" in flow for flow in sites.daemon.flows()), "a dial")
        assert exchange(sites, "busy")[0].reason == "backends_busy"


def test_only_a_verified_backend_gets_the_clients_bytes(sites, start_daemon, tls_origin, root, tmp_path):
    private = Identity.root(tmp_path, "Backends")
    good = {v: tls_origin(identity=private.leaf("app.test"), version=v, alpn=["h2"]) for v in ("1.2", "1.3")}
    misnamed, foreign = tls_origin(identity=private.leaf("other.test")), tls_origin(identity=root.leaf("app.test"))
    pool = {"tls": True, "tls_name": "app.test", "tls_ca": private.cert_file}
    sites.add("mixed", [misnamed, *good.values(), foreign], pool, alpn=["h2"])
    sites.add("misnamed", [misnamed], pool).add("foreign", [foreign], pool)
    sites.add("by-address", [tls_origin()], {"tls": True})
    sites.daemon = start_daemon(sites.config() | ONE_WORKER)
    data = random.randbytes(20_000)
    for _ in range(8):
        with sites.connect("mixed", alpn=["h2"]) as client:
            assert client.echoes(data)
    for origin in good.values():
        first, second = origin.visit(0), origin.visit(1)
        assert (first.server_name, first.tls.selected_alpn_protocol()) == ("app.test", "h2")
        assert (first.tls.session_reused, second.tls.session_reused) == (False, True)
    assert exchange(sites, "misnamed")[0].reason == "certificate_name_mismatch"
    assert exchange(sites, "foreign")[0].reason == "certificate_unknown_issuer"
    assert exchange(sites, "by-address")[1] == b"ping"
    assert misnamed.received() + foreign.received() == b""


def test_a_dual_stack_server_shows_an_ipv4_client_as_ipv4(sites, start_daemon, plain_origin):
    sites.add("dual", [plain_origin()], {"proxy_protocol": "v1"}, host="::", outputs=["pcap"], allow=["127.0.0.0/8"])
    sites.daemon = start_daemon(sites.config())
    event, reply = exchange(sites, "dual", b"seen as four")
    ports = event["source.port"], sites.ports["dual"]
    assert reply == b"PROXY TCP4 127.0.0.1 127.0.0.1 %d %d\r\nseen as four" % ports
    assert (event["source.ip"], event["destination.ip"]) == ("127.0.0.1", "127.0.0.1")
    assert Capture(sites.daemon.pcap).wait_bytes(b"seen as four").payloads("ip")[ports] == b"seen as four"


def test_a_reload_changes_servers_and_drops_no_connection(sites, start_daemon, plain_origin, root, tmp_path):
    old, new, renewed = plain_origin(), plain_origin(), root.leaf()
    staff, successor = Identity.root(tmp_path, "Staff"), Identity.root(tmp_path, "Successor")
    sites.add("kept", [old]).add("removed", [old])
    sites.add("staff", [old], client_certificates="required", client_ca=staff.cert_file)
    sites.daemon = start_daemon(sites.config())
    employee = sites.context(identity=staff.client())
    held = [sites.connect("kept"), sites.connect("removed"), sites.open("staff").handshake(context=employee)]
    assert all(client.echoes() for client in held)

    sites.add("kept", [new], certificates=[files(renewed)]).add("added", [new]).add("removed", [old], enabled=False)
    sites.add("staff", [old], client_certificates="required", client_ca=successor.cert_file)
    sites.daemon.reload(sites.config())

    assert all(client.echoes() for client in held)
    with sites.connect("kept") as client:
        assert client.certificate == renewed.certificate
    assert exchange(sites, "added")[0]["margay.backend"] == f"127.0.0.1:{new.port}"
    with sites.open("staff").handshake(context=employee, session=held[2].tls.session) as client:
        client.recv_all()
    assert client.event().reason == "client_certificate_refused"

    def is_closed():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", sites.ports["removed"])) != 0

    sites.daemon.wait_until(is_closed, "the removed listener to close")


def test_a_certificate_that_no_handshake_could_use_is_refused_on_loading(sites, start_daemon, plain_origin, root):
    backend = plain_origin()
    sites.daemon = start_daemon(sites.add("site", [backend]).config())
    sites.daemon.configure(sites.add("site", [backend], certificates=[files(root.leaf(key="rsa1024"))]).config())
    assert "key too small" in str(sites.daemon.control("reload", check=False))
    assert exchange(sites, "site")[1] == b"ping"


def test_version_2_names_only_a_verified_client(sites, start_daemon, plain_origin, root):
    sites.add(
        "site", [plain_origin()], {"proxy_protocol": "v2"}, client_certificates="optional", client_ca=root.cert_file
    )
    sites.daemon = start_daemon(sites.config())
    common_name = b"\x22\x00\x0aalice.test"
    assert common_name in exchange(sites, "site", identity=root.client("alice.test"))[1]
    # The SSL field: TLS without a certificate, and so not verified.
    assert b"\x01\x00\x00\x00\x01\x21\x00\x07TLSv1.3" in exchange(sites, "site")[1]


def test_plaintext_goes_only_to_named_outputs_and_only_while_decrypting(sites, start_daemon, plain_origin):
    backend = plain_origin()
    sites.add("private", [backend]).add("shown", [backend], outputs=["pcap"])
    daemon = sites.daemon = start_daemon(sites.config())
    private, shown = sites.connect("private"), sites.connect("shown")
    assert private.echoes(b"for nobody") and shown.echoes(b"for the sensor")

    daemon.control("stop_decrypting")
    assert shown.event().reason == "decryption_stopped"
    assert private.echoes()
    assert exchange(sites, "shown", b"while stopped")[1] == b"while stopped"

    daemon.control("resume_decrypting")
    daemon.wait_until(lambda: exchange(sites, "shown", b"once more") and b"once more" in daemon.pcap.read_bytes(), "it")
    captured = daemon.pcap.read_bytes()
    assert b"for the sensor" in captured
    assert b"for nobody" not in captured and b"while stopped" not in captured


@pytest.mark.parametrize("tls", [False, True])
def test_an_inline_ips_can_edit_and_end_a_terminated_flow(sites, cleanup, tmp_path, root, identity, tls):
    rack = cleanup(Rack(tmp_path, root.cert_file, "socket"))
    wire = rack.scripted_wire(find="cat", put="dog")
    with rack.network.inside("origin"):
        backend = cleanup(Origin(context=server_context(identity) if tls else None, host=IPV4.origin))
    sites.add("guarded", [backend], {"tls": True, "tls_name": NAME} if tls else {}, IPV4.box, outputs=["loop"])
    rack.start(sites.config() | {"loops": [loop()], "mirror": {"pcap": None}})
    rack.wait_state("loop", "up")
    client = rack.client((IPV4.box, sites.ports["guarded"])).handshake(context=sites.context())
    client.send(b"a cat")
    assert client.recv_exactly(5) == b"a dog"
    assert client.echoes(b"0123456789" * 10_000)
    wire.set(reset="attack")
    client.send(b"attack")
    assert client.event().reason == "ips_reset"
    assert b"attack" not in backend.received()
