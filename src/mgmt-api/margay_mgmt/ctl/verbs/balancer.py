"""Virtual servers, pools and backends."""

import time
from ipaddress import ip_address
from typing import Any

from margay_mgmt.ctl import inputs
from margay_mgmt.ctl.commands import SETTINGS, Call, Command, arg, flag
from margay_mgmt.ctl.failure import Exit, Failure
from margay_mgmt.ctl.tables import drafted, named_tables, patched
from margay_mgmt.ctl.verbs.config import edited
from margay_mgmt.ctl.verbs.files import stored

POLL_SECONDS = 0.5
# Workers report their connections twice a second, so an earlier zero may be stale.
SETTLE_SECONDS = 1.0
BACKEND_PATH = "/pools/{name}/backends/{address}"
BACKEND_COLUMNS = "pool backend=address state healthy weight emergency open=connections total detail"
BACKEND = arg("name", "the pool", metavar="pool"), arg("address", "the backend, as ADDRESS:PORT")
COMMENT = arg("-m --comment", "for the history", default="")

balancer = Command("balancer", "How virtual servers and backends stand, and taking a backend out of service")


@balancer.verb("status", "Each virtual server and backend in force", default=True)
def status(call: Call) -> None:
    answer = call.api.get("/status/balancer")
    if call.out.as_json:
        return call.out.show(answer)
    call.out.show(answer["virtual_servers"], ["virtual_server=name", "kind", "listen", "pool", "state", "detail"])
    if backends := [it | {"pool": pool["name"]} for pool in answer["pools"] for it in pool["backends"]]:
        print()
        call.out.show(backends, BACKEND_COLUMNS.split())


@balancer.verb(
    "drain",
    "Give a backend no new connections, from now on",
    *BACKEND,
    COMMENT,
    arg("--wait", "until its last connection has closed, for this long at most", type=inputs.seconds, metavar="TIME"),
)
def drain(call: Call) -> None:
    answer = _switch(call, BACKEND_PATH, state="drain")
    if call.args.wait is not None:
        _await_idle(call)
    _report(call, answer, f"{call.args.address} " + ("drains." if call.args.wait is None else "has drained."))


@balancer.verb("disable", "Drain a backend, and stop checking it", *BACKEND, COMMENT)
def disable(call: Call) -> None:
    _report(call, _switch(call, BACKEND_PATH, state="disabled"), f"{call.args.address} is disabled.")


@balancer.verb("enable", "Put a backend back in service", *BACKEND, COMMENT)
def enable(call: Call) -> None:
    _report(call, _switch(call, BACKEND_PATH, state="active"), f"{call.args.address} is active.")


servers = named_tables(
    "virtual-servers",
    "The services that this box publishes",
    "name kind=in_force.kind listen=virtual_server.listen pool=virtual_server.pool root=virtual_server.root "
    "draft=state serving=in_force.state detail=in_force.detail",
)


@servers.verb(
    "set-certificate",
    "Upload a certificate for one of the draft, or for a new one",
    arg("name"),
    arg("file", "the certificate and its chain, or a PKCS#12 file", type=inputs.existing_file),
    SETTINGS,
    arg("--key", "if it is in a file of its own", type=inputs.existing_file, metavar="FILE"),
    arg("--passphrase-file", "for an encrypted key", type=inputs.existing_file, metavar="FILE"),
    flag("--add", "keep its other certificates"),
)
def set_certificate(call: Call) -> None:
    args = call.args
    server, seen = drafted(call, "virtual_servers")
    server = patched(server, call.settings)
    # The certificate's file may hold its key, so it is stored as one.
    files = (
        ("certificate", args.file, "key"),
        ("key", args.key, "key"),
        ("passphrase_file", args.passphrase_file, "password"),
    )
    entry = {setting: stored(call, file, kind) for setting, file, kind in files if file}
    server["certificates"] = [*(server.get("certificates", []) if args.add else []), entry]
    edited(call, call.api.send("PUT", call.path("/virtual-servers/{name}"), server, headers=seen))


@servers.verb("disable", "Take no new connections, from now on", arg("name"), COMMENT)
def disable_server(call: Call) -> None:
    _report(call, _switch(call, "/virtual-servers/{name}", enabled=False), f"{call.args.name} is disabled.")


@servers.verb("enable", "Take connections again", arg("name"), COMMENT)
def enable_server(call: Call) -> None:
    _report(call, _switch(call, "/virtual-servers/{name}", enabled=True), f"{call.args.name} is enabled.")


pools = named_tables("pools", "The backends behind virtual servers", "name used_by draft=state serving=in_force.state")


@pools.verb("set-backend", "Add a backend to the draft, or change some of its settings", *BACKEND, SETTINGS)
def set_backend(call: Call) -> None:
    pool, seen = drafted(call, "pools")
    table = patched(_backend(call, pool), call.settings)
    edited(call, call.api.send("PUT", call.path(BACKEND_PATH), table, headers=seen))


@pools.verb("remove-backend", "Remove a backend from the draft", *BACKEND)
def remove_backend(call: Call) -> None:
    edited(call, call.api.edit_draft("DELETE", call.path(BACKEND_PATH)))


def _switch(call: Call, path: str, **wanted: object) -> Any:
    return call.api.send("PUT", call.path(f"{path}/state"), wanted | {"comment": call.args.comment})


def _report(call: Call, answer: Any, outcome: str) -> None:
    revision = f"Revision {answer['revision']} is in force." if answer["changed"] else "Nothing had to change."
    call.out.done(answer, *(f"Warning: {warning}" for warning in answer["warnings"]), f"{outcome} {revision}")


def _await_idle(call: Call) -> None:
    give_up = time.monotonic() + call.args.wait
    with call.out.progress(in_bytes=False) as progress:
        task = progress.add_task("Draining")
        time.sleep(SETTLE_SECONDS)
        while still := _open_connections(call):
            if time.monotonic() >= give_up:
                raise Failure(f"{call.args.address} drains, but still has open connections: {still}.", Exit.REFUSED)
            progress.update(task, description=f"Draining, {still} open")
            time.sleep(POLL_SECONDS)


def _open_connections(call: Call) -> int:
    known = (pool for pool in call.api.get("/status/balancer")["pools"] if pool["name"] == call.args.name)
    backend = _backend(call, next(known, {}))
    if backend.get("state", "active") == "active":
        raise Failure(f"{call.args.address} was enabled or removed meanwhile.", Exit.REFUSED)
    return int(backend["connections"])


def _backend(call: Call, pool: dict[str, Any]) -> dict[str, Any]:
    wanted = _canonical(call.args.address)
    return next((it for it in pool.get("backends", []) if _canonical(it["address"]) == wanted), {})


def _canonical(address: str) -> tuple[object, ...]:
    host, _, port = address.strip().rpartition(":")
    try:
        return ip_address(host.strip("[]")), int(port)
    except ValueError:
        return (address,)


COMMANDS = [balancer, servers, pools]
