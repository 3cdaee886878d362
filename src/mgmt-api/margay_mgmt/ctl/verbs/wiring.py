"""Ports' roles, outputs, loops and captures."""

from margay_mgmt.ctl.commands import Call, Command, arg
from margay_mgmt.ctl.tables import named_tables
from margay_mgmt.ctl.verbs.config import edited

_LIVE = "link=in_force.state flows=in_force.flows bytes=in_force.bytes"

wiring = Command("wiring", "The role of each port")
wiring.plain(
    "list",
    "Each port with its role in the draft",
    "GET /wiring",
    "name link=interface.link role=drafted.role of=drafted.name side=drafted.side in_force=in_force.role",
    default=True,
)


@wiring.verb(
    "assign",
    "Give a free port a role in the draft",
    arg("port"),
    arg("role", choices=("management", "bridge", "mirror", "loop")),
    arg("partner", "for a bridge or a loop: the outside port", nargs="?"),
    arg("--name", "of the mirror or the loop"),
)
def assign(call: Call) -> None:
    body = {"role": call.args.role, "partner": call.args.partner, "name": call.args.name}
    edited(call, call.api.edit_draft("PUT", call.path("/wiring/{port}"), body))


@wiring.verb("free", "Free a port in the draft, with its pair, output or loop", arg("port"))
def free(call: Call) -> None:
    edited(call, call.api.edit_draft("DELETE", call.path("/wiring/{port}")))


def _tables(section: str, help: str, columns: str) -> Command:
    group, path = named_tables(section, help, columns), f"/{section}/{{name}}"

    @group.verb("test", "Send a test flow to one that is in force", arg("name"))
    def test(call: Call) -> None:
        answer = call.api.slowly("Testing", "POST", call.path(f"{path}/test"))
        outcome = "came back" if section == "loops" else "was sent"
        call.out.done(answer, f"GET /{answer['marker']} from 192.0.2.1 to 192.0.2.2:80 {outcome}.")

    return group


outputs = _tables(
    "outputs",
    "Where copies of the plaintext go",
    f"name kind=output.kind group=output.group draft=state {_LIVE} lost=in_force.lost_bytes detail=in_force.detail",
)
outputs.plain("status", "Each output, file and loop in force", "GET /status/outputs")
loops = _tables(
    "loops",
    "Loops through an inline IPS",
    f"name inside=loop.inside outside=loop.outside group=loop.group draft=state {_LIVE} "
    "stopped=in_force.dropped_flows detail=in_force.detail",
)

captures = Command("captures", "Files of plaintext, and capturing on demand")
captures.plain("list", "List the files", "GET /captures", default=True)
captures.plain("status", "Show the latest on-demand capture", "GET /capture")
captures.plain("stop", "End it now", "POST /capture/stop")


@captures.verb(
    "start",
    "Capture the plaintext of matching flows",
    arg("--client", "an address or a network; each filter may be repeated", action="append", default=[]),
    arg("--destination", "an address or a network", action="append", default=[]),
    arg("--port", "the origin's port", action="append", type=int, default=[]),
    arg("--name", "as a line of a list", action="append", default=[]),
    arg("--seconds", "end after this long (60)", type=int, default=60),
    arg("--megabytes", "end at this size (100)", type=int, default=100),
)
def start(call: Call) -> None:
    args = call.args
    wanted = {"clients": args.client, "destinations": args.destination, "ports": args.port, "names": args.name}
    body = {"filter": wanted, "seconds": args.seconds, "max_bytes": args.megabytes * 1_000_000}
    answer = call.api.send("POST", "/capture", body)
    call.out.done(answer, f"Capturing into {answer['capture']['file']}.")


@captures.verb("download", "Download a file", arg("name"), arg("-o --output", required=True, metavar="FILE"))
def download(call: Call) -> None:
    call.api.download("GET", call.path("/captures/{name}"), call.args.output)


COMMANDS = [wiring, outputs, loops, captures]
