"""How the box is doing."""

from margay_mgmt.ctl.commands import LIMIT, NODE, Call, Command, command
from margay_mgmt.ctl.failure import Exit, Failure


@command("status", "The version, listeners, processes and alarms")
def status(call: Call) -> None:
    call.out.show(call.api.get("/status") | {"alarms": call.api.get("/alarms")["items"]})


@command("counters", "The daemon's counters")
def counters(call: Call) -> None:
    call.out.show(call.api.get("/counters"))


@command("ports", "The network interfaces, with their roles in force")
def ports(call: Call) -> None:
    columns = ["name", "link", "speed_mbit", "role", "used_by", "driver", "mac", "mtu", "bytes_in", "bytes_out"]
    call.out.show(call.api.get("/ports")["items"], columns)


@command("bridge", "The bridge's pairs, links and counters")
def bridge(call: Call) -> None:
    call.out.show(call.api.get("/bridge"))


@command("self-test", "Intercept a good local origin, and refuse bad ones")
def self_test(call: Call) -> None:
    answer = call.api.slowly("Testing", "POST", "/self-test")
    call.out.show(answer)
    if not answer["ok"]:
        raise Failure("The self-test failed.", Exit.REFUSED)


alarms = Command("alarms", "What needs attention")


@alarms.verb("list", "The alarms that are up", NODE, default=True)
def list_alarms(call: Call) -> None:
    call.out.show(call.api.get("/alarms", node=call.args.node), ["kind", "first", "count", "node", "detail"])


@alarms.verb("history", "When alarms were raised and cleared", NODE, LIMIT)
def history(call: Call) -> None:
    page = call.api.pages("/alarms/history", call.args.limit, node=call.args.node)
    call.out.show(page, ["time", "kind", "change", "node", "detail"])


COMMANDS = [status, counters, ports, bridge, self_test, alarms]
