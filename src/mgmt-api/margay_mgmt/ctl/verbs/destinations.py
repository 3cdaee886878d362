"""Where events are pushed."""

from typing import Any

from margay_mgmt.ctl.commands import SETTINGS, Call, Command, arg
from margay_mgmt.ctl.failure import Exit, Failure

_SETTINGS = ("name", "kind", "url", "enabled", "feeds", "format", "index", "username", "ca", "client_certificate")
_KINDS = ("syslog", "splunk", "elasticsearch", "kafka")

destinations = Command("destinations", "Push events to a SIEM")
destinations.plain(
    "list",
    "List destinations with their lag",
    "GET /destinations",
    "name kind url state lag_events lag_seconds last_error",
    default=True,
)


@destinations.verb("show", "Show one, with its progress in each feed", arg("name"))
def show(call: Call) -> None:
    call.out.show(_find(call))


@destinations.verb("add", "Add one", arg("name"), arg("kind", choices=_KINDS), arg("url"), SETTINGS)
def add(call: Call) -> None:
    body = {"name": call.args.name, "kind": call.args.kind, "url": call.args.url} | call.settings
    call.out.done(call.api.send("POST", "/destinations", body), f"Added {call.args.name}.")


@destinations.verb("set", "Change some settings of one", arg("name"), SETTINGS)
def change(call: Call) -> None:
    found = _find(call)
    body = {key: found[key] for key in _SETTINGS}
    if found["kind"] == "kafka":
        body["mechanism"] = found["mechanism"]
    body |= call.settings
    call.out.done(call.api.send("PUT", f"/destinations/{found['id']}", body), f"Changed {call.args.name}.")


@destinations.verb("test", "Send a test event", arg("name"))
def test(call: Call) -> None:
    trial = call.api.slowly("Testing", "POST", f"/destinations/{_find(call)['id']}/test")
    if not trial["ok"]:
        raise Failure(trial["detail"], Exit.REFUSED)
    call.out.done(trial, f"{trial['detail']} Its id is {trial['event_id']}.")


@destinations.verb("remove", "Remove one", arg("name"))
def remove(call: Call) -> None:
    call.api.send("DELETE", f"/destinations/{_find(call)['id']}")
    call.out.done({}, f"Removed {call.args.name}.")


def _find(call: Call) -> Any:
    for found in call.api.get("/destinations")["items"]:
        if found["name"] == call.args.name:
            return found
    raise Failure(f"There is no destination {call.args.name}.", Exit.NOT_FOUND)


COMMANDS = [destinations]
