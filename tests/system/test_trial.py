"""The judge of a new release, with the real margayd and margay-firmware. A small HTTPS server stands in for the API."""

import json

import pytest

from lab.keys import wait_alarm
from lab.origin import Origin, server_context
from margay_system import firmware, trial


@pytest.fixture
def health(box, cleanup, identity):
    """Set `status` to choose the API's answer. `on_request` runs before each."""

    class Health:
        status, on_request = 200, staticmethod(lambda: None)

    def answer(visit):
        assert visit.recv_until(b"\r\n\r\n").startswith(b"GET /api/v1/health ")
        Health.on_request()
        visit.send(b"HTTP/1.1 %d X\r\nContent-Length: 0\r\n\r\n" % Health.status)

    Health.port = cleanup(Origin(answer, server_context(identity))).address[1]
    return Health


@pytest.fixture
def upgrade(box, health, monkeypatch):
    """Installs 2.0.0 and restarts into it."""
    monkeypatch.setenv("PATH", box.env["PATH"])
    monkeypatch.setattr(trial, "PAUSE_SECONDS", 0.05)

    def run(seconds=600):
        with box.serve():
            assert box.install(box.bundle())["ok"]
        box.restart_into("b", "2.0.0")
        box.paths.appliance.write_text(json.dumps({"trial_seconds": seconds}))
        box.paths.stack.write_text(json.dumps({"url": f"https://[::]:{health.port}/"}))

    return run


def verdict(box):
    said = []
    trial.Judge(box.paths, said.append).run()
    is_confirmed = not firmware.status(box.paths)["on_trial"]
    assert box.calls("systemctl") == ([] if is_confirmed else ["systemctl --no-block reboot"])
    assert ("is confirmed" in said[0]) == is_confirmed
    return said[0]


def test_a_working_release_is_confirmed_by_the_agent(box, upgrade, start_daemon):
    start_daemon(state=box.paths.state)
    upgrade()
    with box.serve() as agent:
        agent.wait_until(lambda: "2.0.0 is confirmed" in box.console.read_text(), "the verdict")
        agent.wait_until(lambda: "Version: 2.0.0 (slot b)" in box.console.read_text(), "the banner")
        assert (box.ask("firmware_status")["next_boot"], box.paths.trial.exists()) == ("b", False)
        assert box.ask("firmware_rollback")["next_boot"] == "a"


def test_a_dead_dataplane_falls_back_early_and_leaves_one_notice(box, upgrade, health, start_daemon):
    daemon = start_daemon(state=box.paths.state)
    upgrade()
    daemon.stop()
    health.status = 503
    assert "trial: the dataplane fails its self-test" in verdict(box)

    box.restart_into("a", "1.0.0")
    with box.serve() as agent:
        notice = agent.wait_until(box.notices, "the notice")["firmware_fallback"]
        assert "release 2.0.0 in slot b" in notice
        assert "no daemon is running" in notice
        box.ask("dismiss_notice", kind="firmware_fallback")
    box.restart_into("a", "1.0.0")
    trial.Judge(box.paths, pytest.fail).run()
    assert json.loads(box.paths.notices.read_text())["notices"] == []


@pytest.mark.parametrize(("status", "why"), [(502, "the API answers with status 502"), (503, "the API's database")])
def test_without_the_api_a_release_runs_out_of_time(box, upgrade, health, start_daemon, monkeypatch, status, why):
    start_daemon(state=box.paths.state)
    upgrade(seconds=1)
    health.status = status
    monkeypatch.setattr(trial.Judge, "_patience", lambda _: 30)
    assert f"after 1 s, {why}" in verdict(box)


def test_a_broken_margay_firmware_costs_one_reboot(box, upgrade):
    upgrade(seconds=1)
    box.stand_in("margay-firmware", "exit 1")
    for _ in range(2):
        trial.Judge(box.paths, print).run()
        box.paths.stopping.unlink(missing_ok=True)
    assert len(box.calls("systemctl")) == 1


def test_an_operators_reboot_confirms_nothing(box, upgrade, health, start_daemon):
    start_daemon(state=box.paths.state)
    upgrade()
    replies = []
    health.on_request = lambda: replies.append(box.ask("reboot"))
    with box.serve() as agent:
        agent.wait_until(lambda: box.calls("systemctl"), "the reboot")
        # It shares the judge's self-test, or follows it.
        assert trial.probes.live_fault(box.paths, 30) is None
        assert (replies, box.ask("firmware_status")["on_trial"]) == ([{"ok": True}], True)
    box.restart_into("a", "1.0.0")
    with box.serve() as agent:
        assert "restarted before it was confirmed" in agent.wait_until(box.notices, "the notice")["firmware_fallback"]


@pytest.mark.parametrize(
    ("passphrase", "is_confirmed"), [("typed", True), ("file, wrong already", True), ("file, refused anew", False)]
)
def test_a_locked_ca_counts_only_if_the_release_is_to_blame(
    box, upgrade, start_daemon, tmp_path, monkeypatch, passphrase, is_confirmed
):
    def restart(daemon):
        daemon.stop()
        (tmp_path / "wrong").write_text("not the passphrase")
        config = {} if passphrase == "typed" else {"ca": {"passphrase_file": tmp_path / "wrong"}}
        daemon = start_daemon(config, state=box.paths.state)
        wait_alarm(daemon, "ca_locked")

    daemon = start_daemon(state=box.paths.state)
    daemon.control("ca", action="set_passphrase", new_passphrase="correct horse battery")
    if passphrase == "file, wrong already":
        restart(daemon)
        upgrade()
    else:
        upgrade(seconds=600 if is_confirmed else 1)
        restart(daemon)
    monkeypatch.setattr(trial.Judge, "_patience", lambda _: 30)
    assert verdict(box).endswith("is confirmed." if is_confirmed else "is locked")
