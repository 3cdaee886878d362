"""STARTTLS is inspected or passed intact, never stripped."""

import pytest

from lab import mail
from lab.box import LISTINGS
from lab.client import tunnel
from lab.daemon import NAME
from lab.door import door
from lab.origin import echo, server_context
from lab.verdicts import converse, final_capture, rule

# The greeting, the client's command, and the server's yes and no.
DIALOGUES = {
    "smtp": (b"220 origin.test ESMTP\r\n", b"STARTTLS\r\n", b"220 go ahead\r\n", b"454 not now\r\n"),
    "imap": (b"* OK ready\r\n", b"a1 STARTTLS\r\n", b"a1 OK go ahead\r\n", b"a1 NO not now\r\n"),
    "pop3": (b"+OK ready\r\n", b"STLS\r\n", b"+OK go ahead\r\n", b"-ERR not now\r\n"),
}
ONLY_TLS = {"rules": [rule("block", tls=False)]}
BYPASS = {"rules": [rule("bypass", names=[NAME])]}
each_protocol = pytest.mark.parametrize("protocol", DIALOGUES)
each_client = pytest.mark.parametrize("client", [mail.python, mail.curl, mail.s_client])


@pytest.fixture(scope="module")
def servers(identity):
    with mail.MailServers(identity) as running:
        yield running


@pytest.fixture
def exchange(servers):
    """Moves the letter with a real client that trusts `ca` alone, and returns the flow's event."""

    def move(daemon, protocol, client, ca):
        since, delivered = len(daemon.events()), servers.delivered()
        with door(daemon, servers.address(protocol)) as entrance:
            read = client(protocol, entrance.port, ca)
            assert servers.delivered() == delivered + 1 if protocol == "smtp" else mail.BODY in read
            return daemon.wait_event({"source.port": entrance.visit().proxy_port}, since)

    return move


def scripted(protocol, identity, reply=None):
    """A server that echoes after its reply: over TLS, if it has an identity."""
    greeting, _, yes, _ = DIALOGUES[protocol]

    def script(visit):
        visit.send(greeting)
        if protocol == "smtp":
            visit.recv_until(b"\r\n")
            visit.send(b"250-origin.test\r\n250 STARTTLS\r\n")
        command = visit.recv_until(b"\r\n")
        visit.send(reply or yes.replace(b"a1", command.split()[0]))
        echo(visit.start_tls(server_context(identity)) if identity else visit)

    return script


def ask(client, protocol, behind=b""):
    client.recv_until(b"\r\n")
    if protocol == "smtp":
        client.send(b"EHLO client.test\r\n")
        client.recv_until(b"250 STARTTLS\r\n")
    client.send(DIALOGUES[protocol][1] + behind)
    return client


def upgrade(client, protocol):
    assert ask(client, protocol).recv_until(b"\r\n") == DIALOGUES[protocol][2]
    return client


@each_protocol
def test_real_clients_are_inspected_and_mirrored(start_daemon, exchange, protocol):
    daemon = start_daemon()

    for client in (mail.python, mail.curl, mail.s_client):
        event = exchange(daemon, protocol, client, daemon.ca)
        assert (event.action, event["event.outcome"]) == ("inspect", "success"), client.__name__
        assert "starttls" in event.notes

    assert final_capture(daemon).count(mail.BODY) == 3


@each_protocol
def test_an_own_server_is_inspected_with_its_real_certificate(start_daemon, exchange, root, identity, protocol):
    own = {"destinations": ["127.0.0.1"], "certificate": identity.cert_file, "key": identity.key_file}
    daemon = start_daemon({"inbound": [own]})

    event = exchange(daemon, protocol, mail.python, root.cert_file)

    assert event.action == "inspect" and {"starttls", "inbound"} <= set(event.notes)
    assert mail.BODY in final_capture(daemon)


@each_protocol
@each_client
def test_real_clients_are_bypassed_with_proof_at_the_first_attempt(start_daemon, exchange, root, protocol, client):
    daemon = start_daemon(BYPASS)

    event = exchange(daemon, protocol, client, root.cert_file)

    assert (event.action, event["rule.name"]) == ("bypass", "rule 1")
    daemon.wait_until(lambda: daemon.counter("probes") == 1, "the probe to be counted")
    assert mail.BODY not in final_capture(daemon)


@each_protocol
@each_client
def test_real_clients_are_passed_intact(shared_daemon, exchange, root, protocol, client):
    event = exchange(shared_daemon({"tls": {"starttls": "pass"}}), protocol, client, root.cert_file)

    assert event.action == "pass"
    assert "late_tls" in event.notes


@each_protocol
def test_a_rule_against_plaintext_lets_starttls_through(shared_daemon, exchange, protocol):
    daemon = shared_daemon(ONLY_TLS)

    assert exchange(daemon, protocol, mail.python, daemon.ca).action == "inspect"


@each_protocol
def test_a_rule_against_plaintext_stops_mail_that_goes_on_in_the_clear(shared_daemon, plain_origin, protocol):
    origin = plain_origin(lambda visit: (visit.send(DIALOGUES[protocol][0]), visit.recv_all()))
    command = {"smtp": b"AUTH PLAIN secret\r\n", "imap": b"a LOGIN me secret\r\n", "pop3": b"PASS secret\r\n"}[protocol]

    with tunnel(shared_daemon(ONLY_TLS), origin) as client:
        client.recv_until(b"\r\n")
        client.send(command)
        assert client.recv_all() == b""

    assert client.event().verdict == ("block", "policy_blocked")
    assert b"secret" not in origin.received()


@each_protocol
def test_the_server_s_refusal_reaches_the_client(daemon, plain_origin, protocol):
    no = DIALOGUES[protocol][3]
    client = ask(tunnel(daemon, plain_origin(scripted(protocol, None, no))), protocol)

    assert client.recv_until(b"\r\n") == no
    assert client.echoes(b"QUIT\r\n")
    client.finish()
    assert client.event().verdict == ("pass", "completed")


@each_protocol
@pytest.mark.parametrize("side", ["client", "origin"])
def test_bytes_injected_behind_the_exchange_end_the_flow(daemon, plain_origin, identity, protocol, side):
    injected = b"INJECTED\r\n"
    origin = plain_origin(scripted(protocol, identity, DIALOGUES[protocol][2] + injected * (side == "origin")))

    with ask(tunnel(daemon, origin), protocol, injected * (side == "client")) as client:
        client.recv_all()

    assert client.event().reason == "starttls_failed"
    assert injected not in client.received + origin.received()


@each_protocol
def test_a_dialogue_sent_byte_by_byte_is_inspected(daemon, plain_origin, root, identity, protocol):
    def trickling(stream):
        stream.transmit = lambda data: [stream.socket.sendall(bytes([byte])) for byte in data]
        return stream

    origin = plain_origin(lambda visit: scripted(protocol, identity)(trickling(visit)))

    assert converse(upgrade(trickling(tunnel(daemon, origin)), protocol), root).action == "inspect"


@pytest.mark.parametrize(("policy", "reason"), [({}, "certificate_self_signed"), (BYPASS, "bypass_unproven")])
def test_a_bad_origin_is_refused(shared_daemon, plain_origin, root, policy, reason):
    origin = plain_origin(scripted("imap", root.leaf(self_signed=True)))

    assert converse(upgrade(tunnel(shared_daemon(policy), origin), "imap"), root).reason == reason


def test_port_25_is_inspected_only_if_a_rule_says_so(start_box, root, identity):
    box = start_box({}, LISTINGS["redirect"])
    relay, submission = (box.origin(script=scripted("smtp", identity), port=port) for port in (25, 587))

    def send_to(origin):
        return converse(upgrade(box.client(origin.address), "smtp"), root)

    assert send_to(relay)["margay.bypassed_for"] == "opportunistic_tls"
    assert send_to(submission).action == "inspect"
    box.daemon.reload({"rules": [rule("inspect", ports=[25])]})
    assert send_to(relay).action == "inspect"
