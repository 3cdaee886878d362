"""Moving a backup onto a box whose ports have other names, and the appliance's addresses on them."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from margay_mgmt.backups.records import Manifest
from margay_mgmt.configuration.documents import Tree
from margay_mgmt.core.context import Context
from margay_mgmt.core.problems import BackupPort, BoxPort, Problem
from margay_mgmt.ports import service as ports
from margay_mgmt.system.agent import Agent

# Never for traffic: loopback, and the link by which an appliance's fetcher leaves.
INTERNAL = ("lo", "lo0", "fetch0")


class Mention(NamedTuple):
    table: Tree
    key: str
    use: str

    @property
    def name(self) -> str:
        return str(self.table[self.key])


def saved_traffic(ctx: Context, warnings: list[str]) -> Tree | None:
    if ctx.system_socket:
        try:
            traffic: Tree = Agent(ctx.system_socket).ask("settings")["settings"]["traffic"]
        except Problem as problem:
            warnings.append(f"the traffic ports' addresses are not in the backup: {problem}")
        else:
            return traffic
    return None


def remap(ctx: Context, manifest: Manifest, port_map: dict[str, str] | None, warnings: list[str]) -> None:
    """Renames the manifest's ports. An appliance that lacks one asks for a map; elsewhere it may be made later."""
    mentions = list(_mentions(manifest))
    box = {
        port.name: BoxPort(name=port.name, mac=port.mac, link=port.link)
        for port in ports.ports(ctx)
        if (port.present or port.role == "stack") and port.name not in INTERNAL
    }
    if refusal := _refusal({one.name for one in mentions}, set(box), port_map, is_appliance=bool(ctx.system_socket)):
        uses = {one.name: one.use for one in reversed(mentions)}
        refusal.members = {
            "backup_ports": [BackupPort(name=name, use=use).model_dump() for name, use in sorted(uses.items())],
            "box_ports": [port.model_dump() for port in box.values()],
        }
        raise refusal
    port_map = port_map or {}
    for mention in mentions:
        if mention.name in port_map:
            mention.table[mention.key] = port_map[mention.name]
            mention.table.pop("hardware_address", None)  # that of the other box's port
    taken = {one.name for one in mentions}
    warnings += [f"the backup uses the port {name}, which this box lacks" for name in sorted(taken - set(box))]
    if marked := manifest.document.get("management", {}).get("ports"):
        marked[:] = [name for name in (port_map.get(old, old) for old in marked) if name not in taken]


@contextmanager
def traffic_restored(ctx: Context, traffic: Tree | None, warnings: list[str]) -> Iterator[None]:
    """The addresses come first, since listeners may need them, and go back if the block fails."""
    if not (traffic and ctx.system_socket):
        if traffic and traffic.get("ports"):
            warnings.append("the traffic ports' addresses are left out, because this box is not an appliance")
        yield
        return
    agent = Agent(ctx.system_socket)
    before = agent.ask("settings")
    if before["settings"]["traffic"] == traffic:
        yield
        return
    after = agent.ask(
        "apply_settings", settings=before["settings"] | {"traffic": traffic}, base_serial=before["serial"]
    )
    try:
        yield
    except Exception:
        with suppress(Problem):
            agent.ask("apply_settings", settings=before["settings"], base_serial=after["serial"])
        raise


def _refusal(used: set[str], box: set[str], port_map: dict[str, str] | None, is_appliance: bool) -> Problem | None:
    on_offer = f"This box has {', '.join(sorted(box)) or 'no port for traffic'}."
    if port_map is None:
        if is_appliance and (lacking := used - box):
            detail = f"The backup uses {', '.join(sorted(lacking))}. {on_offer} Say in port_map which stands for which."
            return Problem(409, "ports_differ", detail, "port_map")
        return None
    sources: dict[str, str] = {}
    for old in sorted(used | set(port_map)):
        new = port_map.get(old, old)
        if old not in used:
            detail = f"The backup has no traffic, mirror or loop port {old}."
        elif new != old and new not in box:
            detail = f"There is no port {new} for {old}. {on_offer}"
        elif sources.setdefault(new, old) != old:
            detail = f"{sources[new]} and {old} would both be {new}."
        else:
            continue
        return Problem(422, "invalid", detail, "port_map")
    return None


def _mentions(manifest: Manifest) -> Iterator[Mention]:
    document = manifest.document
    for side in ("inside", "outside"):
        for pair in document.get("bridge", {}).get("pairs", []):
            yield Mention(pair, side, f"the {side} of the bridge")
        for loop in document.get("loops", []):
            yield Mention(loop, side, f"the {side} of the loop {loop['name']}")
    for stack in document.get("stacks", []):
        for port in stack["ports"]:
            yield Mention(port, "name", f"a port of the stack {stack['name']}")
    for output in document.get("outputs", []):
        if output.get("port"):
            yield Mention(output, "port", f"the mirror port of the output {output['name']}")
    for server in document.get("virtual_servers", []):
        if server.get("port"):
            yield Mention(server, "port", f"the port of the virtual server {server['name']}")
    for port in (manifest.traffic or {}).get("ports", []):
        yield Mention(port, "name", "a traffic port" + (" that faces the clients" if port.get("clients") else ""))
