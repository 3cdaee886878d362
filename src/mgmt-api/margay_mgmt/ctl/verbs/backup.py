"""Encrypted backups."""

import json
from urllib.parse import quote

from margay_mgmt.ctl import inputs
from margay_mgmt.ctl.client import Client, segment
from margay_mgmt.ctl.commands import SETTINGS, YES, Call, Command, arg, flag
from margay_mgmt.ctl.verbs import session

_FILE = arg("file", type=inputs.existing_file)

backup = Command("backup", "Encrypted backups")
backup.plain("list", "List those that are kept on the box", "GET /backups", default=True)
backup.plain("remove", "Delete one from the box", "DELETE /backups/{name}")


@backup.verb(
    "create",
    "Make one",
    flag("--logs", "with the audit and the flow log"),
    arg("-o --output", "also download it", metavar="FILE"),
)
def create(call: Call) -> None:
    body = {"passphrase": inputs.secret("Passphrase", twice=True), "logs": call.args.logs}
    made = call.api.slowly("Backing up", "POST", "/backups", body)
    for warning in made["warnings"]:
        call.out.warn(warning)
    if call.args.output:
        call.api.download("GET", f"/backups/{segment(made['name'])}", call.args.output)
    else:
        call.out.done(made, f"{made['name']} is kept on the box.")


@backup.verb("download", "Download one", arg("name"), arg("-o --output", required=True, metavar="FILE"))
def download(call: Call) -> None:
    call.api.download("GET", call.path("/backups/{name}"), call.args.output)


@backup.verb("restore", "Restore one from a file", _FILE, SETTINGS, YES)
def restore(call: Call) -> None:
    if not call.args.yes:
        inputs.agree("Restore this backup over the box's present state?")
    _restore(call, call.api, "/backups/restore", {})


@backup.verb("setup", "Set up a new box from one, with the set-up code", _FILE, *session.SERVER, SETTINGS)
def set_up(call: Call) -> None:
    api = Client(session.recognise(call), call.out)
    _restore(call, api, "/setup/restore", {"X-Margay-Setup-Code": quote(inputs.secret("Set-up code").strip())})


@backup.verb("schedule", "Show or change the schedule", SETTINGS)
def schedule(call: Call) -> None:
    now = call.api.get("/settings/backup")
    kept = {key: now[key] for key in ("enabled", "every_hours", "keep", "logs")}
    call.out.show(call.api.send("PUT", "/settings/backup", kept | call.settings) if call.settings else now)


def _restore(call: Call, api: Client, path: str, headers: dict[str, str]) -> None:
    headers = headers | {"X-Margay-Passphrase": quote(inputs.secret("Passphrase"))}
    choices = {key: json.dumps(value) if isinstance(value, dict) else value for key, value in call.settings.items()}
    call.out.show(api.upload("POST", path, call.args.file, headers, params=choices))


COMMANDS = [backup]
