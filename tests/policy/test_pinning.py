"""Pinning and private trust stores: told from a missing CA, suggested, and bypassed only on request."""

import os
import signal
import ssl

import pytest

from lab.client import Client, client_context, hello_for, refused
from lab.clock import Clock
from lab.daemon import NAME
from lab.roles import wait_restarted

PHONE, LAPTOP = "127.0.0.2", "127.0.0.3"
OTHER = "other.test"
AUTO = {"pinning": {"auto_bypass": True}}


class Scene:
    def __init__(self, daemon, origin, root):
        self.daemon, self.origin, self.root = daemon, origin, root

    def visit(self, source, name, trusted):
        with Client(self.daemon, source=source).connect(self.origin) as client:
            try:
                assert client.handshake(name, client_context(trusted)).echoes()
                client.finish()
            except ssl.SSLError:
                pass
        return client

    def browse(self, source, name):
        assert self.visit(source, name, self.daemon.ca).event().verdict == ("inspect", "completed")

    def app(self, source=PHONE, name=NAME, times=1):
        """It trusts the origin's real root alone. Returns the last flow's event."""
        return [self.visit(source, name, self.root.cert_file) for _ in range(times)][-1].event()

    def spare_connection(self, source, name):
        with Client(self.daemon, source=source).connect(self.origin) as client:
            client.send(hello_for(name))
            assert client.recv()
            client.fin()
            client.recv_all()
        return client

    def earn_exemption(self):
        self.browse(PHONE, OTHER)
        self.daemon.wait_until(lambda: self.app().action == "bypass" and self.exemptions(), "the bypass")

    def exemptions(self):
        return [(entry["client"], entry["name"]) for entry in self.daemon.control("exemptions")["exemptions"]]

    def suggestions(self):
        listed = self.daemon.control("suggestions")["suggestions"]
        return {(entry["kind"], entry.get("client"), entry.get("name"), entry["count"]) for entry in listed}

    def wait_suggestions(self, *expected):
        self.daemon.wait_until(lambda: self.suggestions() == set(expected), f"the suggestions {expected}")


@pytest.fixture
def scene(start_daemon, tls_origin, root):
    origin = tls_origin(identity=root.leaf(NAME, OTHER))
    return lambda config=None, **options: Scene(start_daemon(config, **options), origin, root)


def test_pinning_is_told_from_a_missing_ca_and_by_default_only_suggested(scene):
    lab = scene()
    lab.browse(PHONE, OTHER)
    lab.app(PHONE, times=3)
    lab.app(LAPTOP, times=3)
    lab.wait_suggestions(("pinning", PHONE, NAME, 3), ("ca_missing", LAPTOP, None, 3))
    assert (lab.app().reason, lab.exemptions()) == ("client_rejected_ca", [])


def test_spare_connections_and_a_missing_ca_earn_no_bypass(scene):
    lab = scene(AUTO)
    lab.browse(PHONE, OTHER)
    lab.browse(PHONE, NAME)
    for client in [lab.spare_connection(PHONE, NAME) for _ in range(6)]:
        assert client.event().reason == "client_aborted_handshake"
    lab.app(LAPTOP, times=6)
    lab.wait_suggestions(("ca_missing", LAPTOP, None, 6))
    assert lab.exemptions() == []


def test_a_bad_origin_is_suggested_as_such(start_daemon, tls_origin, root):
    lab = Scene(start_daemon(), tls_origin(identity=root.leaf(days=(-30, -1))), root)
    assert refused(lab.daemon, lab.origin).reason == "certificate_expired"
    lab.wait_suggestions(("broken_origin", "127.0.0.1", NAME, 1))


def test_the_bypass_covers_one_client_and_name_and_can_be_ended(scene):
    lab = scene(AUTO)
    lab.earn_exemption()
    assert lab.exemptions() == [(PHONE, NAME)]
    assert lab.app()["margay.bypassed_for"] == "pinned"
    assert lab.daemon.control("explain", host=NAME, client=PHONE)["override"]["reason"] == "pinned"
    lab.browse(LAPTOP, NAME)
    lab.browse(PHONE, OTHER)
    lab.daemon.control("end_exemption", client=PHONE, name=NAME.upper())
    assert (lab.app().reason, lab.exemptions()) == ("client_rejected_ca", [])
    assert not lab.daemon.control("end_exemption", check=False, client=PHONE, name=NAME)["ok"]


def test_the_bypass_outlasts_restarts_but_yields_to_a_block_and_to_its_setting(scene):
    lab = scene(AUTO | {"workers": 1})
    lab.earn_exemption()
    lab.daemon.wait_until((lab.daemon.state / "control/exemptions.json").exists, "the stored exemption")
    for role in ("control", "worker"):
        os.kill(pid := lab.daemon.pids(role)[0], signal.SIGKILL)
        wait_restarted(lab.daemon, role, pid)
        assert (lab.app().action, lab.exemptions()) == ("bypass", [(PHONE, NAME)])
    lab.daemon.reload({"rules": [{"action": "block", "names": [NAME]}]})
    assert lab.app().verdict == ("block", "policy_blocked")
    lab.daemon.reload({"rules": [], "pinning": {"auto_bypass": False}})
    assert (lab.app().reason, lab.exemptions()) == ("client_rejected_ca", [])


def test_the_bypass_expires(scene, tmp_path):
    clock = Clock(tmp_path)
    # A second worker's late report would earn the exemption anew.
    lab = scene({"workers": 1, "pinning": {"auto_bypass": True, "bypass_minutes": 5}}, env=clock.env)
    lab.earn_exemption()
    clock.set_ahead(301)
    lab.daemon.wait_until(lambda: not lab.exemptions(), "the end of the exemption")
    assert lab.app().reason == "client_rejected_ca"
