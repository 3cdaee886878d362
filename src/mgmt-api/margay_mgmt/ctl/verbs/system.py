"""The appliance: its network, certificate, firmware and power."""

from typing import Any

from margay_mgmt.ctl import inputs
from margay_mgmt.ctl.client import given
from margay_mgmt.ctl.commands import SETTINGS, YES, Call, Command, arg, command, flag
from margay_mgmt.ctl.failure import Failure

_REBOOT = flag("--reboot", "reboot at once")
_PIN_CHANGES = "A profile that pins the old certificate needs `margayctl login` again."

system = Command("system", "The appliance's network, clock and certificate")
system.plain("status", "The release, clock, disks, ports and notices", "GET /system", default=True)
system.plain("dismiss", "Dismiss a notice, and clear its alarm", "DELETE /system/notices/{kind}")


@system.verb(
    "settings",
    "Show or change the addresses, routes, DNS and time servers",
    SETTINGS,
    arg("--confirm", "revert unless confirmed within this time", type=inputs.seconds, metavar="DURATION"),
)
def settings(call: Call) -> None:
    state = call.api.get("/system/settings")
    if call.settings:
        change = given(
            settings=_merged(state["settings"], call.settings),
            base_serial=state["serial"],
            confirm_seconds=call.args.confirm,
        )
        state = call.api.slowly("Applying", "PUT", "/system/settings", change)
    call.out.show(state)


@system.verb("confirm", "Keep the settings that are on trial")
def confirm(call: Call) -> None:
    serial = call.api.get("/system/settings")["serial"]
    call.out.done(call.api.send("POST", "/system/settings/confirm", {"serial": serial}), "The settings stay.")


@system.verb(
    "certificate",
    "Show or replace the certificate of the console and the API",
    arg("chain", "PEM; it may hold the key too", nargs="?"),
    arg("key", "PEM", nargs="?"),
    flag("--remove", "go back to the box's own"),
)
def certificate(call: Call) -> None:
    if call.args.remove and call.args.chain:
        raise Failure("Give a file or --remove, not both.")
    method, body = "DELETE" if call.args.remove else "GET", None
    if call.args.chain:
        chain, key = (inputs.read_text(name) if name else "" for name in (call.args.chain, call.args.key))
        passphrase = inputs.secret("The key's passphrase") if "ENCRYPTED" in (key or chain) else None
        method, body = "PUT", given(certificate=chain, key=key, passphrase=passphrase)
    call.out.show(call.api.slowly("Waiting", method, "/system/certificate", body))
    if method != "GET":
        call.out.warn(_PIN_CHANGES)


firmware = Command("firmware", "The releases in the two slots")
firmware.plain("status", "Both slots, and which boots next", "GET /firmware", default=True)


@firmware.verb(
    "install",
    "Write a bundle to the idle slot, for the next boot to try",
    arg("file", type=inputs.existing_file),
    flag("--allow-downgrade", "also if it is older than the running release"),
    _REBOOT,
)
def install(call: Call) -> None:
    answer = call.api.upload("PUT", "/firmware", call.args.file, params={"allow_downgrade": call.args.allow_downgrade})
    _then_reboot(call, answer, f"{answer['version']} is in slot {answer['slot']}.")


@firmware.verb("rollback", "Have the next boot go back to the other slot", _REBOOT)
def roll_back(call: Call) -> None:
    answer = call.api.slowly("Waiting", "POST", "/firmware/rollback")
    _then_reboot(call, answer, f"Slot {answer['next_boot']} boots next.")


@command("reboot", "Reboot the appliance", YES)
def reboot(call: Call) -> None:
    if not call.args.yes:
        inputs.agree("Reboot? Traffic stops meanwhile.")
    call.api.send("POST", "/system/reboot")
    call.out.done({}, "Rebooting.")


@command("power-off", "Switch the appliance off", YES)
def power_off(call: Call) -> None:
    if not call.args.yes:
        inputs.agree("Switch off? Only someone on site can switch it on again.")
    call.api.send("POST", "/system/power-off")
    call.out.done({}, "Switching off.")


def _then_reboot(call: Call, answer: Any, outcome: str) -> None:
    if call.args.reboot:
        call.api.send("POST", "/system/reboot")
    call.out.done(answer, outcome, "Rebooting." if call.args.reboot else "It takes effect with `margayctl reboot`.")


def _merged(old: Any, new: Any) -> Any:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return old | {key: _merged(old.get(key), value) for key, value in new.items()}


COMMANDS = [system, firmware, reboot, power_off]
