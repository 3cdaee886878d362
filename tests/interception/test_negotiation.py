"""Versions, ciphers, groups and ALPN: each leg has its own handshake, and neither is weakened."""

import re
from functools import partial

import pytest

from lab import handshake
from lab.client import connect_tls, refused, round_trip, tunnel
from lab.handshake import X25519MLKEM768, Hello
from lab.peers import GnuTls, Go, OpenSsl, Pair
from lab.process import run

BOTH = ("1.2", "1.3")
WEAK_ALLOWED = "ALL:COMPLEMENTOFALL:@SECLEVEL=0"
VERSION_CODES = {"1.2": 0x0303, "1.3": 0x0304}
old_tls = pytest.mark.filterwarnings("ignore:ssl.TLSVersion:DeprecationWarning")


@pytest.mark.parametrize("origin_versions", [("1.2",), ("1.3",), BOTH], ids="+".join)
@pytest.mark.parametrize("client_versions", [("1.2",), ("1.3",), BOTH], ids="+".join)
def test_every_pairing_of_versions(daemon, tls_origin, client_versions, origin_versions):
    origin = tls_origin(version=(origin_versions[0], origin_versions[-1]))
    offer = (client_versions[0], client_versions[-1])
    shared = set(client_versions) & set(origin_versions)

    if not shared:
        assert refused(daemon, origin, version=offer).reason == "origin_version_unsupported"
        return
    client = round_trip(daemon, origin, version=offer)

    event, upstream = client.event(), origin.visit()
    assert event.verdict == ("inspect", "completed")
    assert upstream.tls.version() == f"TLSv{max(shared)}" == f"TLSv{event['margay.origin_leg.version']}"
    assert client.tls.version() == f"TLSv{event['tls.version']}"
    assert event["tls.version"] >= max(shared)
    if "1.3" in client_versions:
        assert set(Hello.first_in(upstream.wire).versions) == {VERSION_CODES[name] for name in client_versions}


@old_tls
@pytest.mark.parametrize("version", ["1.0", "1.1"])
def test_old_versions_are_refused_on_either_leg(daemon, tls_origin, version):
    old_origin, any_origin = tls_origin(version=version), tls_origin(version=("1.0", "1.3"))

    anything = {"version": ("1.0", "1.3"), "ciphers": WEAK_ALLOWED}
    assert refused(daemon, old_origin, **anything).reason == "origin_version_unsupported"
    assert refused(daemon, any_origin, version=version, ciphers=WEAK_ALLOWED).reason == "client_version_unsupported"
    assert any_origin.received() == old_origin.received() == b""


@old_tls
def test_the_origin_is_offered_nothing_weak_whatever_the_client_offers(daemon, tls_origin):
    origin = tls_origin()
    listed = re.findall(r"(TLS_\w+)\s+0x(..), 0x(..)", run("gnutls-cli", "--list").stdout.decode())
    suites = {int(high + low, 16): name for name, high, low in listed}

    round_trip(daemon, origin, version=("1.0", "1.3"), ciphers=WEAK_ALLOWED)

    hello = Hello.first_in(origin.visit().wire)
    assert set(hello.versions) == set(VERSION_CODES.values())
    # 0x00ff is no cipher, but the signal of RFC 5746.
    for code in set(hello.ciphers) - {0x00FF}:
        assert re.match(r"TLS_((ECDHE_ECDSA|ECDHE_RSA|DHE_RSA|RSA)_)?(AES|CHACHA20)_", suites[code])


@pytest.mark.parametrize("ciphers", ["eNULL:!aNULL:@SECLEVEL=0", "aNULL:@SECLEVEL=0"])
def test_null_ciphers_are_refused_on_either_leg(daemon, tls_origin, ciphers):
    weak = {"version": "1.2", "ciphers": ciphers}

    assert refused(daemon, tls_origin(**weak), ciphers=WEAK_ALLOWED).reason == "origin_handshake_failed"
    assert refused(daemon, tls_origin(), **weak).reason == "client_handshake_failed"


@pytest.mark.parametrize("key", ["ECDSA", "RSA"])
@pytest.mark.parametrize(
    ("openssl_name", "iana_name"),
    [
        ("AES128-GCM-SHA256", "AES_128_GCM_SHA256"),
        ("AES256-GCM-SHA384", "AES_256_GCM_SHA384"),
        ("CHACHA20-POLY1305", "CHACHA20_POLY1305_SHA256"),
    ],
)
def test_tls12_ciphers_carry_data_and_are_logged(daemon, tls_origin, root, key, openssl_name, iana_name):
    only = {"version": "1.2", "ciphers": f"ECDHE-{key}-{openssl_name}"}
    origin = tls_origin(identity=root.leaf(key="rsa2048" if key == "RSA" else "p256"), **only)

    client = connect_tls(daemon, origin, **only)
    assert client.echoes(bytes(range(256)) * 200)
    client.finish()

    event = client.event()
    assert event["tls.cipher"] == event["margay.origin_leg.cipher"] == f"TLS_ECDHE_{key}_WITH_{iana_name}"


@pytest.mark.parametrize(
    "client",
    [
        partial(OpenSsl, SignatureAlgorithms="rsa_pss_rsae_sha256"),
        partial(OpenSsl, SignatureAlgorithms="RSA+SHA256", MaxProtocol="TLSv1.2"),
        partial(OpenSsl, CipherString="ECDHE+aRSA", MaxProtocol="TLSv1.2"),
        partial(OpenSsl, Groups="P-384", MaxProtocol="TLSv1.2"),
        partial(OpenSsl, SignatureAlgorithms="ECDSA+SHA384:rsa_pss_rsae_sha384"),
    ],
    ids=["1.3-signatures", "1.2-signatures", "1.2-ciphers", "1.2-without-p256", "1.3-without-p256"],
)
def test_a_client_that_cannot_take_p256_gets_rsa(daemon, identity, client):
    with Pair(daemon, identity, client, OpenSsl) as pair:
        assert pair.handshake().talk().finish().verdict == ("inspect", "completed")


def test_a_tls12_client_without_ecdsa_suites_still_gets_tls13(daemon, identity):
    with Pair(daemon, identity, partial(OpenSsl, CipherString="ECDHE+aRSA"), OpenSsl) as pair:
        assert pair.handshake().talk().finish()["tls.version"] == "1.3"


@pytest.mark.parametrize("only", [{}, {"group": X25519MLKEM768}], ids=["among-others", "alone"])
def test_post_quantum_on_both_legs(daemon, identity, only):
    with Pair(daemon, identity, partial(Go, **only), partial(Go, **only)) as pair:
        event = pair.handshake().talk().finish()

    assert pair.client.report["group"] == pair.origin.report["group"] == "X25519MLKEM768"
    assert event["tls.curve"].lower() == event["margay.origin_leg.curve"].lower() == "x25519mlkem768"
    assert not any(
        Hello.first_in(wire).is_retry for wire in (pair.taps["client"].from_daemon, pair.taps["origin"].to_daemon)
    )


def test_post_quantum_client_reaches_a_classical_origin(daemon, identity):
    with Pair(daemon, identity, Go, partial(OpenSsl, Groups="X25519:P-256")) as pair:
        event = pair.handshake().talk().finish()

    assert pair.client.report["group"] == "X25519MLKEM768"
    assert event["margay.origin_leg.curve"].lower() == "x25519"


def test_post_quantum_offered_without_a_share_is_asked_for(daemon, tls_origin):
    origin = tls_origin()

    with tunnel(daemon, origin) as client:
        client.send(handshake.client_hello(b"origin.test", groups=(X25519MLKEM768, handshake.X25519)))
        reply = Hello.first_in(handshake.read_record(client))

    assert reply.is_retry
    assert reply.extensions[handshake.KEY_SHARE] == X25519MLKEM768.to_bytes(2)
    assert X25519MLKEM768 in Hello.first_in(origin.visit().wire).groups


@pytest.mark.parametrize("legs", [["client"], ["origin"], ["client", "origin"]], ids="+".join)
def test_hello_retry_request(daemon, identity, legs):
    # OpenSSL sends a share for its first group only.
    client = partial(OpenSsl, Groups="ffdhe6144:P-256" if "client" in legs else "X25519:P-256")
    origin = partial(OpenSsl, Groups="P-384" if "origin" in legs else "X25519")

    with Pair(daemon, identity, client, origin, seed=1) as pair:
        event = pair.handshake().talk().finish()

    assert Hello.first_in(pair.taps["client"].from_daemon).is_retry == ("client" in legs)
    assert Hello.first_in(pair.taps["origin"].to_daemon).is_retry == ("origin" in legs)
    assert event.verdict == ("inspect", "completed")


@pytest.mark.parametrize("version", ["1.2", "1.3"])
@pytest.mark.parametrize(
    ("offered", "supported", "chosen"),
    [
        (["h2", "http/1.1"], ["h2", "http/1.1"], "h2"),
        (["h2", "http/1.1"], ["http/1.1", "h2"], "http/1.1"),
        (["http/1.1"], ["h2", "http/1.1"], "http/1.1"),
        (["h2", "http/1.1"], [], None),
        ([], ["h2"], None),
        (["x" * 255, "acme-tls/1", "made/up"], ["made/up"], "made/up"),
    ],
)
def test_alpn_is_the_clients_list_and_the_origins_choice(daemon, tls_origin, offered, supported, chosen, version):
    origin = tls_origin(alpn=supported)

    client = round_trip(daemon, origin, alpn=offered, version=version)

    assert Hello.first_in(origin.visit().wire).protocols == offered
    assert client.tls.selected_alpn_protocol() == chosen
    assert client.event().get("tls.next_protocol") == chosen


def test_tls12_clients_are_told_of_secure_renegotiation(daemon, tls_origin):
    client = round_trip(daemon, tls_origin(), version="1.2")

    assert handshake.RENEGOTIATION_INFO in Hello.first_in(client.wire).extensions


def test_gnutls_speaks_tls12_on_both_legs(daemon, identity):
    peer = partial(GnuTls, priority="NORMAL:-VERS-TLS1.3")

    with Pair(daemon, identity, peer, peer, seed=12) as pair:
        event = pair.handshake().talk().finish()

    assert (event.reason, event["tls.version"]) == ("completed", "1.2")
