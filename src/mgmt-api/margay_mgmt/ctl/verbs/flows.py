"""The flow log, and the open flows."""

from typing import Any

from margay_mgmt.ctl import inputs
from margay_mgmt.ctl.client import given
from margay_mgmt.ctl.commands import LIMIT, OUTPUT, SETTINGS, YES, Call, Command, arg

_FILTER = arg("filter", "such as action:bypass name:.example.com; see `flows fields`", nargs="*")
_PERIOD = (arg("--since", "such as 2h", type=inputs.ago), arg("--until", type=inputs.ago))
_COLUMNS = ["client", "name", "port", "action", "reason", "rule"]

flows = Command("flows", "The flow log and the open flows")
flows.plain("show", "All that is known of one flow", "GET /flows/{id}")
flows.plain("end", "End an open flow", "DELETE /flows/open/{flow_id}")
flows.plain("usage", "The log's size, reach and gaps", "GET /flows/usage")
flows.plain("fields", "The fields of the filter language", "GET /flows/fields", "name kind description")


@flows.verb("search", "Search the log, the newest first", _FILTER, *_PERIOD, LIMIT)
def search(call: Call) -> None:
    call.out.show(call.api.pages("/flows", call.args.limit, **_query(call)), ["id", "time", *_COLUMNS, "node"])


@flows.verb("follow", "Print flows as they are logged", _FILTER, arg("-n --limit", "stop after so many", type=int))
def follow(call: Call) -> None:
    shown = 0
    for batch in call.api.follow("/flows/live", filter=_filter(call)):
        if batch["skipped"]:
            call.out.warn(f"{batch['skipped']:,} flows were passed over to keep up.")
        for flow in batch["items"]:
            call.out.row(flow, ["time", *_COLUMNS, "node"])
            if (shown := shown + 1) == call.args.limit:
                return


@flows.verb("top", "The most frequent names, clients, rules or reasons", arg("by"), _FILTER, *_PERIOD, LIMIT)
def top(call: Call) -> None:
    answer = call.api.get("/flows/top", by=call.args.by, limit=call.args.limit, **_query(call))
    call.out.show(answer, [f"{call.args.by}=key", "flows", "client_bytes", "origin_bytes"])


@flows.verb("open", "The open flows", _FILTER)
def list_open(call: Call) -> None:
    call.out.show(call.api.get("/flows/open", filter=_filter(call)), ["flow_id", "start", *_COLUMNS])


@flows.verb("export", "Write matching flows as CSV", _FILTER, *_PERIOD, OUTPUT)
def export(call: Call) -> None:
    call.api.download("GET", "/flows/export", call.args.output, params=_query(call))


@flows.verb("erase", "Erase one client's flows", arg("client"), arg("-m --note", default=""), YES)
def erase(call: Call) -> None:
    if not call.args.yes:
        inputs.agree(f"Erase every flow of {call.args.client}?")
    answer = call.api.slowly("Erasing", "POST", "/flows/erase", {"client": call.args.client, "note": call.args.note})
    call.out.done(answer, f"Erased {answer['flows']:,} flows.")


@flows.verb("settings", "Show or change retention and privacy", SETTINGS)
def settings(call: Call) -> None:
    now = call.api.get("/settings/log")
    call.out.show(call.api.send("PUT", "/settings/log", now | call.settings) if call.settings else now)


def _filter(call: Call) -> str | None:
    return " ".join(call.args.filter) or None


def _query(call: Call) -> dict[str, Any]:
    return given(filter=_filter(call), since=call.args.since, until=call.args.until)


COMMANDS = [flows]
