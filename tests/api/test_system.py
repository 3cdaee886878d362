"""/system and /firmware through nginx, with the real margay-system and margay-firmware on a scratch tree.

There the agent stores settings without applying them, and a script stands in for systemctl.
"""

import json
import sys

import pytest

from lab.process import REPOSITORY, run, wait_for
from lab.resources import audited, ok, refusal
from lab.scratch_box import MIB, ScratchBox
from lab.stack import PASSWORD, Stack
from margay_system import notices


@pytest.fixture(scope="module")
def box(tmp_path_factory):
    return ScratchBox(tmp_path_factory.mktemp("box"))


@pytest.fixture(scope="module")
def stack(box, tmp_path_factory):
    with box.serve(), Stack(tmp_path_factory.mktemp("stack"), system_socket=box.paths.socket) as stack:
        yield stack.wait_ready()


@pytest.fixture(scope="module")
def admin(stack):
    return stack.signed_in()


@pytest.fixture(scope="module")
def ctl(stack, admin):
    def ctl(*words, stdin=b"", check=True):
        command = [sys.executable, "-m", "margay_mgmt.ctl", "--json", "--profile", stack.folder / "ctl.json", *words]
        done = run(*command, stdin=stdin, check=check, env={"PYTHONPATH": str(REPOSITORY / "src/mgmt-api")})
        return json.loads(done.stdout or done.stderr)

    ctl("login", stack.url, "--ca", stack.certificate, "--user", "admin", stdin=f"{PASSWORD}\n".encode())
    return ctl


def alarms(client):
    return {alarm["kind"]: alarm for alarm in ok(client.get("/alarms"))["items"]}


def states(firmware):
    return {slot["name"]: (slot["version"], slot["state"]) for slot in firmware["slots"]}


def test_a_box_without_the_agent_says_so(api):
    assert not ok(api.anonymous.get("/setup"))["appliance"]
    for reply in (api.admin.get("/system"), api.admin.put("/firmware", content=b"x"), api.admin.post("/system/reboot")):
        assert refusal(reply) == (404, "not_an_appliance")


def test_settings_pass_whole_and_revert_with_an_alarm_unless_confirmed(box, admin):
    assert ok(admin.get("/setup"))["appliance"] and ok(admin.get("/system"))["version"] == "1.0.0"
    first = ok(admin.get("/system/settings"))
    assert first["settings"] == box.ask("settings")["settings"]

    def put(base, seconds=None, **changes):
        change = {"settings": base["settings"] | changes, "base_serial": base["serial"], "confirm_seconds": seconds}
        return admin.put("/system/settings", json=change)

    bad = put(first, dns={"servers": ["nowhere"]})
    assert refusal(bad) == (422, "invalid") and bad.json()["errors"][0]["field"] == "dns.servers.0"
    trial = ok(put(first, 600, hostname="edge", traffic={"intercept_ports": [443, "8000-8100"]}))
    assert 500 < trial["pending"]["seconds_left"] <= 600
    assert refusal(put(trial, hostname="other")) == (409, "pending")
    kept = ok(admin.post("/system/settings/confirm", json={"serial": trial["serial"]}))
    assert (kept["pending"], kept["settings"]["traffic"]["intercept_ports"]) == (None, [443, "8000-8100"])
    assert refusal(put(first, hostname="other")) == (409, "stale")

    ok(put(kept, 1, hostname="forgotten"))
    wait_for(lambda: "network_reverted" in alarms(admin), "the alarm")
    assert ok(admin.get("/system"))["hostname"] == "edge"
    ok(admin.delete("/system/notices/network_reverted"), 204)
    assert "network_reverted" not in alarms(admin)
    assert {"system.settings", "system.settings_failed", "system.confirm", "system.dismiss"} <= set(audited(admin))


def test_a_notice_of_any_kind_is_one_alarm_until_it_is_withdrawn(box, admin):
    notices.post(box.paths, "of_a_later_release", "Look at this.")
    ok(admin.delete("/system/notices/none"))  # each dismissal looks at the notices again
    ok(admin.delete("/system/notices/none"))
    alarm = alarms(admin)["of_a_later_release"]
    assert (alarm["source"], alarm["detail"], alarm["count"]) == ("management", "Look at this.", 1)
    notices.dismiss(box.paths, "of_a_later_release")
    wait_for(lambda: "of_a_later_release" not in alarms(admin), "the alarm to clear")


def test_a_refusal_reaches_the_client_with_its_reason(box, admin):
    good, before = box.bundle(), ok(admin.get("/firmware"))
    bodies = [
        ("not_a_bundle", b""),
        ("not_a_bundle", bytes(100 * MIB)),
        ("downgrade", box.bundle("0.9.0")),
        ("truncated", good[:-1]),
        ("altered", good[:MIB] + bytes(16) + good[MIB + 16 :]),
    ]
    for code, body in bodies:
        assert refusal(admin.put("/firmware", content=body)) == (422, code)
    assert refusal(admin.put("/firmware", content=iter([good]))) == (411, "length_required")
    assert refusal(admin.post("/firmware/rollback"))[0] == 409
    assert ok(admin.get("/firmware")) == before
    assert audited(admin).count("firmware.install_failed") == len(bodies)


@pytest.mark.parametrize("version", ["--http1.1", "--http2"])
def test_a_refusal_does_not_wait_for_the_rest_of_the_upload(stack, admin, tmp_path, version):
    with (large := tmp_path / "large").open("wb") as file:
        file.truncate(1024 * MIB)
    cookie = "; ".join(f"{name}={value}" for name, value in admin.cookies.items())
    session = ["-b", cookie, "-H", f"X-Margay-CSRF: {admin.headers['X-Margay-CSRF']}", "--cacert", stack.certificate]
    url = f"{stack.url}/api/v1/firmware"
    answer, sent = run("curl", "-sS", version, *session, "-T", large, "-w", "\n%{size_upload}", url).stdout.splitlines()
    assert json.loads(answer)["code"] == "not_a_bundle" and int(sent) < 100 * MIB


def test_a_bundle_is_written_while_it_arrives_and_a_cut_upload_frees_the_slot(box, stack, admin):
    bundle, watcher = box.bundle(), stack.signed_in()

    def progress():
        return ok(watcher.get("/firmware"))["progress"]

    def upload(then):
        def pieces():
            yield bundle[: 3 * MIB]
            wait_for(lambda: (progress() or {}).get("done"), "the first part to reach the slot")
            assert refusal(watcher.post("/system/reboot")) == (409, "busy")
            yield then()

        return admin.put("/firmware", content=pieces(), headers={"Content-Length": str(len(bundle))})

    def leave():
        raise KeyError

    with pytest.raises(KeyError):
        upload(leave)
    wait_for(lambda: progress() is None, "the install to be given up")
    assert ok(watcher.get("/firmware"))["next_boot"] == "a"

    assert ok(upload(lambda: bundle[3 * MIB :])) == {"slot": "b", "version": "2.0.0"}
    firmware = ok(admin.get("/firmware"))
    assert (firmware["next_boot"], states(firmware)) == ("b", {"a": ("1.0.0", "confirmed"), "b": ("2.0.0", "armed")})
    assert "firmware.installed" in audited(admin) and box.calls("systemctl") == []
    assert ok(admin.post("/firmware/rollback"))["next_boot"] == "a"


def test_margayctl_drives_the_appliance(box, admin, ctl):
    changed = ctl("system", "settings", 'dns.search=["corp.example"]', "--confirm", "5m")
    assert changed["pending"] and changed["settings"]["dns"] == {"servers": [], "search": ["corp.example"]}
    assert ctl("system", "confirm")["pending"] is None
    assert "localhost" in ctl("system", "certificate")["names"]

    (older := box.root / "older.mfw").write_bytes(box.bundle("0.9.0"))
    assert ctl("firmware", "install", older, check=False)["code"] == "downgrade"
    assert ctl("firmware", "install", older, "--allow-downgrade", "--reboot") == {"slot": "b", "version": "0.9.0"}
    assert states(ctl("firmware"))["b"] == ("0.9.0", "armed")
    ctl("power-off", "--yes")
    wait_for(lambda: len(box.calls("systemctl")) == 2, "both orders")
    assert {call.split()[-1] for call in box.calls("systemctl")} == {"reboot", "poweroff"}
    assert {"system.reboot", "system.power_off"} <= set(audited(admin))
