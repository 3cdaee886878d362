"""The agent's socket and chores, with the real margay-firmware on a GPT file."""

import json
import stat

from lab.process import run
from lab.scratch_box import MIB
from margay_system.listener import MAX_CONNECTIONS, MAX_REQUEST_BYTES
from margay_system.paths import MANAGEMENT_ID


def test_status_is_for_root_and_the_api_alone(box, agent):
    status = box.ask("status")
    assert (status["version"], status["hostname"], status["notices"]) == ("1.0.0", "margay", [])
    assert [disk["name"] for disk in status["disks"]] == ["data", "cfg"]
    socket = box.paths.socket.stat()
    assert (stat.S_IMODE(socket.st_mode), socket.st_uid, socket.st_gid) == (0o660, 0, MANAGEMENT_ID)
    assert b"serving already" in run(*box.command("serve"), env=box.env, check=False).stderr
    assert box.ask("settings")["serial"] == 0

    box.paths.clock.unlink(missing_ok=True)
    assert agent.stop() == 0
    assert json.loads(box.paths.clock.read_text())["time"] >= status["time"]


def test_a_bad_request_is_refused_with_its_cause(box, agent, cleanup):
    for request, code, field in [
        (b"reboot", "invalid", None),
        (b"\xff\xfe\xfd", "invalid", None),
        (b"[" * 100_000, "invalid", None),
        (b'["reboot"]', "invalid", None),
        (b" " * (MAX_REQUEST_BYTES + 1), "invalid", None),
        (b'{"op": ["reboot"]}', "unknown_op", "op"),
        (b'{"op": "keep_configuration"}', "unknown_op", "op"),
        (b'{"op": "reboot", "now": true}', "invalid", "now"),
        (b'{"op": "dismiss_notice"}', "invalid", "kind"),
        (b'{"op": "firmware_install", "length": true}', "invalid", "length"),
        (b'{"op": "firmware_install", "length": -1}', "invalid", "length"),
        (b'{"op": "firmware_install", "length": 1, "allow_downgrade": "no"}', "invalid", "allow_downgrade"),
        (b'{"op": "confirm_settings", "serial": 7}', "not_pending", None),
    ]:
        reply = box.exchange(request + b"\n")
        assert (reply["ok"], reply["code"], reply["field"]) == (False, code, field), request[:80]
    for _ in range(MAX_CONNECTIONS):
        cleanup(box.connect())
    agent.wait_until(lambda: cleanup(box.connect()) and box.ask("status").get("code") == "busy", "a refusal")


def test_reboot_power_off_and_restart_go_to_init(box, agent):
    for op in ("reboot", "power_off", "restart_management"):
        assert box.ask(op) == {"ok": True}
    agent.wait_until(lambda: len(box.calls("systemctl")) == 3, "init to be asked")
    asked = {call.removeprefix("systemctl --no-block ") for call in box.calls("systemctl")}
    assert asked == {"reboot", "poweroff", "restart margay-management.service"}


def test_an_upload_shows_its_progress_and_keeps_others_off_the_slots(box, agent):
    bundle = box.bundle()
    with box.connect() as link, link.makefile("rb") as replies:
        link.sendall(json.dumps({"op": "firmware_install", "length": len(bundle)}).encode() + b"\n" + bundle[:-MIB])
        agent.wait_until(lambda: (box.ask("firmware_progress")["progress"] or {}).get("phase") == "writing", "progress")
        assert {box.install(bundle)["code"], box.ask("reboot")["code"], box.ask("firmware_rollback")["code"]} == {
            "busy"
        }
        link.sendall(bundle[-MIB:])
        assert json.loads(replies.readline()) == {"ok": True, "installed": {"slot": "b", "version": "2.0.0"}}
    assert (box.ask("firmware_progress")["progress"], box.ask("firmware_status")["next_boot"]) == (None, "b")


def test_a_refused_bundle_arms_nothing(box, agent):
    good, older = box.bundle(), box.bundle("0.9.0")
    assert box.install(b'{"op": "reboot"}\n' * 100_000)["code"] == "not_a_bundle"
    assert box.install(good[:-MIB], length=len(good))["code"] == "truncated"
    assert box.install(good[:-MIB] + bytes(MIB))["code"] == "altered"
    assert box.install(older)["code"] == "downgrade"
    assert box.ask("firmware_rollback")["code"] == "no_rollback"
    assert (box.ask("firmware_status")["next_boot"], box.paths.stopping.exists()) == ("a", False)
    assert box.install(older, allow_downgrade=True)["installed"]["version"] == "0.9.0"


def test_the_banner_follows_management(box, agent):
    def wait_banner(ending):
        agent.wait_until(lambda: f"{ending}\nVersion: 1.0.0 (slot a)\n" in box.console.read_text(), ending)

    wait_banner("Management is starting.")
    box.paths.stack.write_text(json.dumps({"fingerprint": "AA:BB", "setup_code": "12\x1b[2J"}))
    wait_banner("SHA-256: AA:BB\nSet-up code: 12?[2J")
    box.paths.stack.write_text(json.dumps({"fingerprint": "CC:DD", "setup_code": None}))
    wait_banner("SHA-256: CC:DD")
    assert box.console.read_text().count("Version") == 3


def test_the_banner_follows_the_address(box, cleanup):
    agent = cleanup(box.serve(box.own_network()))
    for address in ("192.0.2.10", "192.0.2.11"):
        before = box.ask("settings")
        management = {"port": "eth0", "dhcp": False, "addresses": [f"{address}/24"], "routes": []}
        settings = before["settings"] | {"management": management}
        reply = box.ask("apply_settings", settings=settings, base_serial=before["serial"])
        assert reply["ok"], reply
        agent.wait_until(lambda: f"Margay\nAddress: https://{address}/\nMan" in box.console.read_text(), address)  # noqa: B023


def test_only_a_shared_output_is_lent_to_nginx(box, agent):
    outputs, loans = box.paths.state / "outputs", box.paths.state / "mgmt/web/loans"
    for folder in (outputs, loans):
        folder.mkdir(parents=True, exist_ok=True)
    for name, mode in (("shared", 0o640), ("private", 0o600), ("../beside", 0o640)):
        (outputs / name).touch()
        (outputs / name).chmod(mode)
    (outputs / "link").symlink_to("../beside")
    for name, loan in (("private", "x"), ("link", "x"), ("../beside", "x"), ("shared", "../x"), ("missing", "x")):
        assert not box.ask("lend_output", name=name, loan=loan)["ok"], name
    assert box.ask("lend_output", name="shared", loan="1-a")["ok"]
    [loan] = loans.iterdir()
    assert loan.samefile(outputs / "shared") and stat.S_IMODE(loan.stat().st_mode) == 0o644
