"""OCSP staples, as OpenSSL's client sees them."""

import pytest

from lab.daemon import NAME
from lab.managed import alarms
from lab.process import run, wait_for
from lab.responder import FETCHING, Responder, delegate, ocsp_response, openssl_ocsp, pointing
from lab.roles import wait_alarm
from lab.terminating import Sites

SECOND = 1 / 3600


class Stapled:
    """A virtual server whose certificate names a responder, which at first answers 404."""

    def __init__(self, root, responder, backend):
        self.root, self.responder, self.issuer = root, responder, root.intermediate()
        self.url = responder.serve(None)
        self.leaf = self.issuer.leaf(extensions=pointing(ocsp=self.url))
        self.sites = Sites(root, self.leaf).add("web", [backend])

    def config(self):
        return self.sites.config() | {"trust": FETCHING}

    def answer(self, **options):
        self.responder.put(self.url, lambda _: ocsp_response(self.leaf, self.issuer, **options))

    def seen(self, version="-tls1_3"):
        """The staple in words, or None."""
        target = ["-connect", f"127.0.0.1:{self.sites.ports['web']}", "-servername", NAME]
        text = run("openssl", "s_client", *target, "-CAfile", self.root.cert_file, "-status", version).stdout.decode()
        assert "Verification: OK" in text
        return text.partition("OCSP Response Data:")[2].partition("=====")[0] or None


@pytest.fixture
def site(root, cleanup, plain_origin):
    return Stapled(root, cleanup(Responder()), plain_origin())


def test_one_answer_is_stapled_by_every_worker_and_outlives_a_restart(site, start_daemon):
    site.responder.put(site.url, openssl_ocsp(site.issuer, delegate(site.issuer), good=[site.leaf]))
    daemon = start_daemon(site.config())
    staple = wait_for(site.seen, "a staple")
    assert "Cert Status: good" in staple
    daemon.reload()
    assert {site.seen(version) for version in ["-tls1_2", "-tls1_3"] * 4} == {staple}
    assert len(site.responder.requests) == 1
    daemon.stop()

    site.responder.put(site.url, None)
    daemon = start_daemon(site.config(), state=daemon.state)
    assert wait_for(site.seen, "the stored staple") == staple
    site.sites.servers["web"]["stapling"] = False
    daemon.reload(site.config())
    assert site.seen() is None


def test_a_staple_is_renewed_in_time_and_never_served_stale(site, start_daemon):
    site.answer(hours=(-1, 7 * SECOND))
    daemon = start_daemon(site.config())
    first = wait_for(site.seen, "a staple")
    wait_for(lambda: site.seen() not in (first, None), "a newer staple")
    site.responder.put(site.url, None)
    assert "404" in wait_alarm(daemon, "staple_stale")["detail"]
    wait_for(lambda: site.seen() is None, "the staple to go")
    site.answer()
    daemon.reload()
    wait_for(site.seen, "a staple again")
    wait_for(lambda: "staple_stale" not in alarms(daemon), "the alarm to clear")


def test_a_revocation_withdraws_the_staple(site, start_daemon):
    site.answer(hours=(-1, 7 * SECOND))
    daemon = start_daemon(site.config())
    wait_for(site.seen, "a staple")
    site.answer(status="revoked")
    assert "revoked" in wait_alarm(daemon, "staple_stale")["detail"]
    assert site.seen() is None


def test_an_answer_that_clients_would_refuse_is_not_stapled(site, start_daemon, root):
    daemon = start_daemon(site.config())
    answers = {
        "not an OCSP response": b"<html>",
        "signed by neither": ocsp_response(site.leaf, site.issuer, signer=root.leaf()),
        "another certificate": ocsp_response(site.issuer.leaf(), site.issuer),
        "stale": ocsp_response(site.leaf, site.issuer, hours=(-48, -24)),
        "does not know": ocsp_response(site.leaf, site.issuer, status="unknown"),
    }
    for cause, answer in answers.items():
        site.responder.put(site.url, answer)
        daemon.reload()
        wait_for(lambda cause=cause: cause in alarms(daemon).get("staple_stale", ""), cause)
        assert site.seen() is None


def test_the_alarm_names_what_keeps_the_responder_from_being_asked(site, start_daemon, root, plain_origin):
    site.answer()
    daemon = start_daemon(site.sites.config())
    assert "fetch_networks" in wait_alarm(daemon, "staple_stale")["detail"]
    daemon.reload(Sites(root, site.leaf.sending()).add("web", [plain_origin()]).config() | {"trust": FETCHING})
    wait_for(lambda: "issuer is missing" in alarms(daemon).get("staple_stale", ""), "the other cause")
    assert not site.responder.requests
