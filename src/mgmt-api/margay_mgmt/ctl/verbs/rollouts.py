"""Commits, roots and firmware on their way through a fleet."""

from margay_mgmt.ctl import inputs
from margay_mgmt.ctl.client import given
from margay_mgmt.ctl.commands import LIMIT, YES, Call, Command, arg, flag
from margay_mgmt.ctl.failure import Exit, Failure
from margay_mgmt.ctl.waiting import WAIT, polled

_ID = arg("id", type=int)

rollouts = Command("rollouts", "Commits, roots and firmware on their way through the fleet")
rollouts.plain("cancel", "Let no further node begin", "POST /fleet/rollouts/{id}/cancel")


@rollouts.verb(
    "list", "The newest first", arg("--kind", choices=("configuration", "firmware", "ca")), LIMIT, default=True
)
def list_rollouts(call: Call) -> None:
    page = call.api.pages("/fleet/rollouts", call.args.limit, kind=call.args.kind)
    call.out.show(page, ["id", "kind", "target", "state", "started_at", "author", "detail"])


@rollouts.verb("show", "How far one has come at each node", _ID, WAIT)
def show(call: Call) -> None:
    report(call, call.args.id)


@rollouts.verb(
    "retry",
    "Give another turn to the nodes that lack one",
    _ID,
    flag("--allow-sensitive", "even if a node turns on what it has off, such as a plaintext output"),
    WAIT,
)
def retry(call: Call) -> None:
    call.api.send("POST", call.path("/fleet/rollouts/{id}/retry"), {"allow_sensitive": call.args.allow_sensitive})
    report(call, call.args.id)


@rollouts.verb(
    "firmware",
    "Upgrade every node in turn: drain, install, reboot, self-test, rejoin",
    arg("file", type=inputs.existing_file),
    flag("--allow-downgrade", "also if it is older than a node's release"),
    arg("--drain", "how long a node waits for its open flows (10m)", type=inputs.seconds, metavar="DURATION"),
    WAIT,
    YES,
)
def firmware(call: Call) -> None:
    if not call.args.yes:
        inputs.agree("Upgrade and reboot every node, one after another?")
    query = given(allow_downgrade=call.args.allow_downgrade, drain_seconds=call.args.drain)
    report(call, call.api.upload("PUT", "/fleet/firmware", call.args.file, params=query)["id"])


def report(call: Call, number: int) -> None:
    """Shows a rollout. With `--wait`, tells of each step until it ends, and fails unless it is done."""
    path = f"/fleet/rollouts/{number}"
    if call.args.wait is None:
        return call.out.show(call.api.get(path))
    told: dict[str, str] = {}
    for rollout in polled(call, path, f"Rollout {number} has not ended"):
        for step in rollout["steps"]:
            news = f"{step['node']}: {step['state'].replace('_', ' ')}. {step['detail']}".strip()
            if step["state"] != "waiting" and told.get(step["node"]) != news:
                told[step["node"]] = news
                call.out.warn(news)
        if rollout["state"] != "running":
            break
    call.out.show(rollout)
    if rollout["state"] != "done":
        raise Failure(f"Rollout {number} is not done. {rollout['detail']}", Exit.REFUSED)


COMMANDS = [rollouts]
