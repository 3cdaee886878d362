"""A fleet's nodes, and how one box asks for traffic."""

import math

from margay_mgmt.ctl import inputs
from margay_mgmt.ctl.client import given
from margay_mgmt.ctl.commands import SETTINGS, YES, Call, Command, arg, flag
from margay_mgmt.ctl.failure import Exit, Failure
from margay_mgmt.ctl.waiting import WAIT, polled

_NODE = arg("node")
_URL = arg("--url", "where other nodes reach this one, if not as you do")
_COLUMNS = "name state traffic=cluster version revision decrypting open_flows alarms last_seen url"

fleet = Command("fleet", "Several boxes with one configuration and one log")


@fleet.verb("list", "The nodes, as they last reported", default=True)
def list_nodes(call: Call) -> None:
    answer = call.api.get("/fleet")
    if answer["member"] and not call.out.as_json:
        call.out.show(answer["nodes"], _COLUMNS.split())
    else:
        call.out.done(answer, "This box is in no fleet. See `margayctl fleet found` and `margayctl fleet join`.")


@fleet.verb(
    "found",
    "Move this box's accounts, revisions and logs to an external PostgreSQL",
    arg("host", "of PostgreSQL, as every node reaches it"),
    arg("--port", type=int),
    arg("--database", "an empty one (margay)", default="margay"),
    arg("--user", "its owner, with CREATEROLE; the password is asked for", required=True),
    arg("--ca", "PEM that vouches for the host; only loopback may go without", metavar="FILE"),
    arg("--name", "of this node, if not the one that it has"),
    _URL,
)
def found(call: Call) -> None:
    args = call.args
    database = given(host=args.host, port=args.port, name=args.database, user=args.user)
    database |= given(ca=args.ca and inputs.read_text(args.ca), password=inputs.secret(f"Password of {args.user}"))
    answer = call.api.slowly("Moving", "POST", "/fleet", given(database=database, name=args.name, url=args.url))
    call.out.done(answer, f"{answer['node']} has founded a fleet. `margayctl fleet token` admits another node.")


@fleet.verb(
    "token",
    "Print a token with which one node can join",
    arg("--expires", "at most 1d (1h)", type=inputs.seconds, metavar="DURATION"),
    arg("--url", "where the new node reaches this one, if not at its usual address"),
)
def token(call: Call) -> None:
    body = given(expires_minutes=call.args.expires and math.ceil(call.args.expires / 60), url=call.args.url)
    answer = call.api.send("POST", "/fleet/tokens", body)
    call.out.done(answer, answer["token"])


@fleet.verb(
    "join",
    "Join a fleet; its token is asked for",
    arg("name", "of this node"),
    _URL,
    flag("--discard-flow-log", "needed if this box has logged flows"),
    YES,
)
def join(call: Call) -> None:
    args = call.args
    if not args.yes:
        inputs.agree("Replace this box's accounts, configuration and destinations with the fleet's?")
    body = given(token=inputs.secret("Token"), name=args.name, url=args.url, discard_flow_log=args.discard_flow_log)
    answer = call.api.slowly("Joining", "POST", "/fleet/join", body)
    call.out.done(answer, f"{answer['node']} has joined. Run `margayctl login` with an account of the fleet.")


@fleet.verb("drain", "Send a node's new flows to the others, and let its open ones finish", _NODE, WAIT)
def drain(call: Call) -> None:
    _order(call, "drain", "drained")


@fleet.verb("rejoin", "Let a node take new flows again", _NODE, WAIT)
def rejoin(call: Call) -> None:
    _order(call, "rejoin", "serving")


@fleet.verb("revoke", "Shut a node out, and revoke its CA", _NODE, YES)
def revoke(call: Call) -> None:
    if not call.args.yes:
        inputs.agree(f"Revoke {call.args.node} for ever?")
    answer = call.api.slowly("Revoking", "POST", call.path("/fleet/nodes/{node}/revoke"))
    call.out.done(answer, f"{call.args.node} is revoked. If it still runs, take it out of the traffic's path.")


@fleet.verb(
    "settings",
    "Show or change the settings in which a node differs",
    _NODE,
    SETTINGS,
    arg("--follow", "take the fleet's value of this one again", action="append", default=[], metavar="KEY"),
)
def settings(call: Call) -> None:
    path = call.path("/fleet/nodes/{node}/settings")
    answer = call.api.get(path)
    if unknown := [key for key in call.args.follow if key not in answer["own"]]:
        raise Failure(f"{call.args.node} has no {unknown[0]} of its own.", Exit.NOT_FOUND)
    if call.args.settings or call.args.follow:
        kept = {key: value for key, value in answer["own"].items() if key not in call.args.follow}
        answer = call.api.send("PUT", path, {"own": kept | dict(map(inputs.setting, call.args.settings))})
    call.out.show(answer)


def _order(call: Call, verb: str, goal: str) -> None:
    name = call.args.node
    answer = call.api.send("POST", call.path(f"/fleet/nodes/{{node}}/{verb}"))
    if call.args.wait is None:
        return call.out.done(answer, f"{name} is told to {verb}.")
    for answer in polled(call, "/fleet", f"{name} is not {goal} yet"):
        node = next(node for node in answer["nodes"] if node["name"] == name)
        if (node["state"], node["ordered"], node["cluster"]) == ("up", None, goal):
            return call.out.done(answer, f"{name} is {goal}.")


cluster = Command("cluster", "How this box asks for traffic, by BGP or VRRP")
cluster.plain("status", "Its state, sessions and peers", "GET /cluster", default=True)
cluster.plain("drain", "Send new flows to the other nodes, and let the open ones finish", "POST /cluster/drain")
cluster.plain("rejoin", "Take new flows again", "POST /cluster/rejoin")

COMMANDS = [fleet, cluster]
