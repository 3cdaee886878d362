"""A revoked certificate is refused, and only a fresh answer from its issuer counts as good."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.serialization import Encoding

from lab.client import client_context, connect_tls, refused, round_trip
from lab.pki import key_usage, make_key
from lab.process import DEADLINE, wait_for
from lab.responder import (
    FETCHING,
    Responder,
    StaplingNginx,
    crl,
    delegate,
    ocsp_response,
    openssl_ocsp,
    pointing,
    scope,
)
from lab.verdicts import rule

STALE, FUTURE = (-48, -1), (2, 24)
UNKNOWN_CRITICAL = [(x509.UnrecognizedExtension(x509.ObjectIdentifier("1.3.6.1.4.1.32473.1"), b"\x05\x00"), True)]
GOOD, REVOKED, UNKNOWN = "good", "certificate_revoked", "revocation_unknown"

OCSP = {
    "good": (GOOD, lambda leaf, ca: ocsp_response(leaf, ca)),
    "good-by-sha256-id": (GOOD, lambda leaf, ca: ocsp_response(leaf, ca, digest=hashes.SHA256)),
    "good-by-delegate": (GOOD, lambda leaf, ca: ocsp_response(leaf, ca, signer=delegate(ca))),
    "revoked": (REVOKED, lambda leaf, ca: ocsp_response(leaf, ca, "revoked")),
    "revoked-long-ago": (REVOKED, lambda leaf, ca: ocsp_response(leaf, ca, "revoked", hours=STALE)),
    "not-known": (UNKNOWN, lambda leaf, ca: ocsp_response(leaf, ca, "unknown")),
    "stale": (UNKNOWN, lambda leaf, ca: ocsp_response(leaf, ca, hours=STALE)),
    "too-old": (UNKNOWN, lambda leaf, ca: ocsp_response(leaf, ca, hours=(-11 * 24, 24))),
    "future": (UNKNOWN, lambda leaf, ca: ocsp_response(leaf, ca, hours=FUTURE)),
    "about-another": (UNKNOWN, lambda leaf, ca: ocsp_response(ca.leaf(), ca)),
    "signed-by-the-leaf": (UNKNOWN, lambda leaf, ca: ocsp_response(leaf, ca, signer=leaf)),
    "revoked-by-a-sibling": (UNKNOWN, lambda leaf, ca: ocsp_response(leaf, ca, "revoked", signer=ca.leaf())),
    "foreign-delegate": (UNKNOWN, lambda leaf, ca: ocsp_response(leaf, ca, signer=delegate(ca.intermediate()))),
    "expired-delegate": (UNKNOWN, lambda leaf, ca: ocsp_response(leaf, ca, signer=delegate(ca, days=(-9, -1)))),
    "try-later": (UNKNOWN, lambda leaf, ca: bytes.fromhex("30030a0103")),
    "html": (UNKNOWN, lambda leaf, ca: b"<html>"),
}


def because(reason):
    return [(x509.CRLReason(x509.ReasonFlags[reason]), False)]


CRLS = {
    "empty": (GOOD, lambda leaf, ca, url: crl(ca)),
    "lists-others": (GOOD, lambda leaf, ca, url: crl(ca, [1, 2**150])),
    "own-shard": (GOOD, lambda leaf, ca, url: crl(ca, extensions=scope(url, leaves=True))),
    "listed": (REVOKED, lambda leaf, ca, url: crl(ca, [2**158, leaf, 1], entry_extensions=because("key_compromise"))),
    "listed-as-pem": (REVOKED, lambda leaf, ca, url: crl(ca, [leaf], encoding=Encoding.PEM)),
    "listed-long-ago": (REVOKED, lambda leaf, ca, url: crl(ca, [leaf], STALE)),
    "on-hold": (REVOKED, lambda leaf, ca, url: crl(ca, [leaf], entry_extensions=because("certificate_hold"))),
    "stale": (UNKNOWN, lambda leaf, ca, url: crl(ca, hours=STALE)),
    "future": (UNKNOWN, lambda leaf, ca, url: crl(ca, hours=FUTURE)),
    "forged": (UNKNOWN, lambda leaf, ca, url: crl(ca, key=make_key("p256"))),
    "other-issuer": (UNKNOWN, lambda leaf, ca, url: crl(ca.intermediate("Other"), key=ca.key)),
    "other-shard": (UNKNOWN, lambda leaf, ca, url: crl(ca, extensions=scope(url + "0"))),
    "only-cas": (UNKNOWN, lambda leaf, ca, url: crl(ca, extensions=scope(cas=True))),
    "some-reasons": (
        UNKNOWN,
        lambda leaf, ca, url: crl(ca, extensions=scope(reasons=frozenset([x509.ReasonFlags.superseded]))),
    ),
    "indirect": (UNKNOWN, lambda leaf, ca, url: crl(ca, extensions=scope(indirect=True))),
    "delta": (UNKNOWN, lambda leaf, ca, url: crl(ca, extensions=[(x509.DeltaCRLIndicator(1), True)])),
    "critical": (UNKNOWN, lambda leaf, ca, url: crl(ca, extensions=UNKNOWN_CRITICAL)),
    "critical-entry": (UNKNOWN, lambda leaf, ca, url: crl(ca, [1], entry_extensions=UNKNOWN_CRITICAL)),
    "truncated": (UNKNOWN, lambda leaf, ca, url: crl(ca)[:-9]),
}


@pytest.fixture
def responder(cleanup):
    return cleanup(Responder())


@pytest.fixture
def ca(root):
    return root.intermediate()


@pytest.fixture
def strict(shared_daemon):
    return shared_daemon({"workers": 1, "trust": FETCHING | {"revocation": "strict"}})


@pytest.fixture
def soft(shared_daemon):
    return shared_daemon({"trust": FETCHING})


@pytest.fixture
def stapling(cleanup, tmp_path):
    """Starts an nginx that staples these bytes."""
    numbers = itertools.count()
    return lambda identity, staple: cleanup(StaplingNginx(tmp_path / f"nginx{next(numbers)}", identity, staple))


def expect(daemon, origin, outcome, **options):
    if outcome in (REVOKED, UNKNOWN):
        assert refused(daemon, origin, **options).reason == outcome
    else:
        with connect_tls(daemon, origin, **options) as client:
            pass
        assert client.event()["margay.revocation"] == outcome


@pytest.mark.parametrize("case", OCSP)
def test_an_ocsp_answer(strict, tls_origin, responder, ca, case):
    (outcome, answer), url = OCSP[case], responder.serve(None)
    leaf = ca.leaf(extensions=pointing(ocsp=url))
    responder.put(url, answer(leaf, ca))
    for _ in range(2):
        expect(strict, tls_origin(identity=leaf), outcome)
    assert len(responder.requests) == 1


@pytest.mark.parametrize("case", CRLS)
def test_a_crl(strict, tls_origin, responder, ca, case):
    (outcome, answer), url = CRLS[case], responder.serve(None)
    leaf = ca.leaf(extensions=pointing(crl=url))
    responder.put(url, answer(leaf, ca, url))
    expect(strict, tls_origin(identity=leaf), outcome)
    assert len(responder.requests) == 1


def test_openssl_as_the_responder(soft, tls_origin, responder, root):
    ca, url = root.intermediate(key="rsa2048"), responder.serve(None)
    good, revoked, unlisted = (ca.leaf(extensions=pointing(ocsp=url)) for _ in range(3))
    responder.put(url, openssl_ocsp(ca, delegate(ca), [good], [revoked]))
    expect(soft, tls_origin(identity=good), GOOD)
    expect(soft, tls_origin(identity=unlisted), "unknown")
    origin = tls_origin(identity=revoked)
    expect(soft, origin, REVOKED)
    assert origin.received() == b""


@pytest.mark.parametrize(("usual", "ruled"), [("strict", "soft"), ("soft", "strict")])
def test_a_rule_overrides_the_mode_for_its_own_flows(start_daemon, tls_origin, responder, ca, usual, ruled):
    url = responder.serve(None)
    leaf = ca.leaf(extensions=pointing(ocsp=url))
    responder.put(url, ocsp_response(leaf, ca, "unknown"))
    named, other = tls_origin(identity=leaf), tls_origin(identity=leaf)
    rules = [rule("inspect", ports=[named.address[1]], revocation=ruled)]
    daemon = start_daemon({"trust": FETCHING | {"revocation": usual}, "rules": rules})
    outcomes = {"strict": UNKNOWN, "soft": "unknown"}
    expect(daemon, named, outcomes[ruled])
    expect(daemon, other, outcomes[usual])


def test_the_crl_is_asked_when_ocsp_gives_no_answer(soft, tls_origin, responder, ca):
    ocsp_url, crl_url = responder.serve(None), responder.serve(None)
    leaf = ca.leaf(extensions=pointing(ocsp=ocsp_url, crl=crl_url))
    responder.put(ocsp_url, ocsp_response(leaf, ca, signer=leaf))
    responder.put(crl_url, crl(ca, [leaf]))
    expect(soft, tls_origin(identity=leaf), REVOKED)
    assert responder.requests == ["/0", "/1"]


def test_a_large_crl_is_fetched_once_for_all_its_certificates(soft, tls_origin, responder, ca):
    url = responder.serve(None)
    good, revoked = (ca.leaf(extensions=pointing(crl=url)) for _ in range(2))
    padding = [(x509.UnrecognizedExtension(UNKNOWN_CRITICAL[0][0].oid, bytes(400)), False)]
    body = crl(ca, [*range(1, 50_000), revoked], entry_extensions=padding)
    responder.put(url, body)
    expect(soft, tls_origin(identity=good), GOOD)
    expect(soft, tls_origin(identity=revoked), REVOKED)
    assert len(body) > 20_000_000 and len(responder.requests) == 1


def test_a_crl_answers_only_for_an_issuer_that_signed_it_and_may(strict, tls_origin, responder, root, ca):
    url = responder.serve(crl(ca))
    expect(strict, tls_origin(identity=ca.leaf(extensions=pointing(crl=url))), GOOD)
    expect(strict, tls_origin(identity=root.intermediate().leaf(extensions=pointing(crl=url))), UNKNOWN)
    barred = root.intermediate(extensions=[(key_usage("key_cert_sign"), True)])
    expect(strict, tls_origin(identity=barred.leaf(extensions=pointing(crl=responder.serve(crl(barred))))), UNKNOWN)


def test_a_revoked_intermediate_spoils_the_paths_through_it(soft, tls_origin, responder, root):
    url = responder.serve(None)
    revoked = root.intermediate(extensions=pointing(crl=url))
    responder.put(url, crl(root, [revoked]))
    expect(soft, tls_origin(identity=revoked.leaf()), REVOKED)
    expect(soft, tls_origin(identity=revoked.leaf().sending(revoked, root.cross_sign(revoked))), "unchecked")


@pytest.mark.parametrize("version", ["1.2", "1.3"])
@pytest.mark.parametrize("case", ["good", "good-by-delegate", "revoked", "stale", "signed-by-the-leaf"])
def test_a_sound_staple_saves_the_fetch(strict, stapling, responder, ca, case, version):
    outcome, answer = OCSP[case]
    leaf = ca.leaf(extensions=pointing(ocsp=responder.serve(None)))
    expect(strict, stapling(leaf, answer(leaf, ca)), outcome, version=version)
    assert len(responder.requests) == (outcome == UNKNOWN)


def test_a_revocation_outranks_good_staples_sessions_and_reloads(start_daemon, stapling, responder, ca):
    daemon = start_daemon({"workers": 1, "trust": FETCHING})
    leaf = ca.leaf(extensions=pointing(ocsp=responder.serve(None)))
    replaying, context = stapling(leaf, ocsp_response(leaf, ca, hours=(-9, 24))), client_context(daemon.ca)

    def visit(session=None):
        with connect_tls(daemon, replaying, context=context, session=session) as client:
            client.send(b"GET / HTTP/1.0\r\n\r\n")
            client.recv_until(b"</html>")
            session = client.tls.session
        assert client.event()["margay.revocation"] == GOOD
        return session

    session = visit(visit())
    wait_for(lambda: daemon.counter("origin_resumptions") == 1, "the origin's session to resume")
    expect(daemon, stapling(leaf, ocsp_response(leaf, ca, "revoked")), REVOKED)
    expect(daemon, replaying, REVOKED, context=context, session=session)
    daemon.reload()
    expect(daemon, replaying, REVOKED)


def test_strict_passes_a_certificate_without_a_source_but_not_one_it_cannot_ask(strict, tls_origin, ca):
    expect(strict, tls_origin(identity=ca.leaf()), "unchecked")
    expect(strict, tls_origin(identity=ca.leaf(extensions=pointing(crl="ldap:///CN=Test"))), UNKNOWN)


def test_a_dead_responder_follows_the_setting(soft, strict, tls_origin, responder, ca):
    def hang_up(_):
        raise ConnectionResetError

    origin = tls_origin(identity=ca.leaf(extensions=pointing(ocsp=responder.serve(hang_up))))
    expect(soft, origin, "unknown")
    expect(strict, origin, UNKNOWN)


def test_a_slow_responder_delays_no_other_flow(strict, tls_origin, responder, ca):
    release, url = threading.Event(), responder.serve(None)
    slow = ca.leaf(extensions=pointing(ocsp=url))
    responder.put(url, lambda _: release.wait(DEADLINE) and ocsp_response(slow, ca))
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(round_trip, strict, tls_origin(identity=slow))
        wait_for(lambda: responder.requests, "the OCSP request")
        expect(strict, tls_origin(identity=ca.leaf(extensions=pointing(crl=responder.serve(crl(ca))))), GOOD)
        assert not waiting.done()
        release.set()
        assert waiting.result().event()["margay.revocation"] == GOOD


def test_a_silent_responder_is_given_up_on_and_a_rule_sets_what_follows(start_daemon, tls_origin, plain_origin, ca):
    silent = plain_origin(lambda visit: visit.done.wait(DEADLINE))
    leaves = (ca.leaf(extensions=pointing(ocsp=f"http://127.0.0.1:{silent.port}/")) for _ in range(3))
    unchecked, lenient, guarded = (tls_origin(identity=leaf) for leaf in leaves)
    modes = {unchecked.port: "off", guarded.port: "strict"}
    rules = [{"ports": [port], "action": "inspect", "revocation": mode} for port, mode in modes.items()]
    daemon = start_daemon({"trust": FETCHING | {"fetch_seconds": 1}, "rules": rules})
    expect(daemon, unchecked, "unchecked")
    assert silent.visits == []
    expect(daemon, lenient, "unknown")
    expect(daemon, guarded, UNKNOWN)
