"""The fleet's root and its rollover."""

from margay_mgmt.ctl import inputs
from margay_mgmt.ctl.commands import OUTPUT, SETTINGS, YES, Call, Command, arg, flag
from margay_mgmt.ctl.verbs import rollouts
from margay_mgmt.ctl.waiting import WAIT

_ID = arg("id", type=int)

roots = Command("fleet-ca", "The root that a fleet's clients trust, and its rollover")


@roots.verb("list", "The roots, and each node's CA under them", default=True)
def list_roots(call: Call) -> None:
    page = call.api.get("/fleet/ca")
    if call.out.as_json:
        return call.out.show(page)
    rows = [root | {"nodes": [f"{ca['node']}={ca['state']}" for ca in root["nodes"]]} for root in page["items"]]
    call.out.show(rows, ["id", "state", "name=certificate.name", "holder", "steps", "nodes"])
    for root in page["items"]:
        for remark in root["warnings"] + [f"{ca['node']}: {ca['detail']}" for ca in root["nodes"] if ca["detail"]]:
            call.out.warn(f"Root {root['id']}: {remark}")


@roots.verb("generate", "Make a root whose key this node keeps, and stage it", SETTINGS)
def generate(call: Call) -> None:
    call.out.show(call.api.slowly("Making a key", "POST", "/fleet/ca/generate", call.settings))


@roots.verb("external", "Have each node make a request for your own CA to sign", SETTINGS)
def external(call: Call) -> None:
    call.out.show(call.api.send("POST", "/fleet/ca/external", call.settings))


@roots.verb("request", "A node's certificate request", _ID, arg("node"), OUTPUT)
def request(call: Call) -> None:
    call.api.download("GET", call.path("/fleet/ca/{id}/requests/{node}"), call.args.output)


@roots.verb(
    "answer",
    "Hand the nodes their certificates, with those above them",
    _ID,
    arg("files", nargs="+", type=inputs.existing_file),
)
def answer(call: Call) -> None:
    body = {"files": [inputs.encoded(file) for file in call.args.files]}
    call.out.show(call.api.slowly("Checking", "POST", call.path("/fleet/ca/{id}/answers"), body))


@roots.verb("export", "A root or its CRL", _ID, arg("--format", choices=("pem", "der", "crl"), default="pem"), OUTPUT)
def export(call: Call) -> None:
    call.api.download("GET", call.path("/fleet/ca/{id}/export"), call.args.output, params={"format": call.args.format})


@roots.verb(
    "activate",
    "Let the nodes, one by one, sign under a staged or previous root",
    _ID,
    flag("--force", "although some nodes have no CA under it yet"),
    WAIT,
)
def activate(call: Call) -> None:
    root = call.api.send("POST", call.path("/fleet/ca/{id}/activate"), {"force": call.args.force})
    rollouts.report(call, root["rollout"])


@roots.verb("retire", "Destroy every key of a root that is not in use", _ID, YES)
def retire(call: Call) -> None:
    if not call.args.yes:
        inputs.agree(f"Destroy the keys of root {call.args.id} for ever?")
    call.out.show(call.api.send("POST", call.path("/fleet/ca/{id}/retire")))


COMMANDS = [roots]
