"""Which port has which role, and why one cannot have another.

The daemon refuses a document with two roles on a port. This says so beforehand, and knows the interfaces too.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from ipaddress import ip_address
from typing import Literal

from margay_mgmt.configuration.documents import Tree
from margay_mgmt.configuration.service import running
from margay_mgmt.core.context import Context
from margay_mgmt.core.problems import Problem
from margay_mgmt.ports import service as ports
from margay_mgmt.ports.schemas import Port
from margay_mgmt.wiring.schemas import Assignable, PortUse

PLAINTEXT = ("mirror", "loop")


@dataclass(frozen=True)
class Panel:
    interfaces: dict[str, Port]
    drafted: dict[str, PortUse]
    in_force: dict[str, PortUse]

    @classmethod
    def read(cls, ctx: Context, drafted: Tree, in_force: Tree) -> "Panel":
        return cls({port.name: port for port in ports.ports(ctx)}, dict(uses(drafted)), dict(uses(in_force)))

    def refusal(self, name: str, role: Assignable | Literal["balancer"]) -> str | None:
        drafted, in_force, interface = self.drafted.get(name), self.in_force.get(name), self.interfaces.get(name)
        is_plaintext = role in PLAINTEXT
        if drafted and is_plaintext and drafted.role not in PLAINTEXT:
            return f"{name} is {_words(drafted)}. Plaintext must not leave by it."
        if drafted:
            return f"{name} is {_words(drafted)}, and a port has one role. Free it first."
        if in_force and is_plaintext and in_force.role not in PLAINTEXT:
            return f"{name} is still {_words(in_force)}. Commit, and move its cable, before it carries plaintext."
        if interface is None or not (interface.present or in_force):
            return f"This box has no port {name}."
        if role == "management":
            return None
        if address := next(filter(_is_assigned, interface.addresses), None):
            danger = "Plaintext must not leave by it." if is_plaintext else f"A port of the {role} has none."
            return f"{name} has the address {address}, so it is on a network. {danger}"
        if not (interface.usable or in_force):
            return f"{name} is not a free Ethernet port: it may belong to a bond or a bridge of the system."
        return None


def require_fit(ctx: Context, document: Tree, role: Assignable | Literal["balancer"], wanted: dict[str, str]) -> None:
    """`wanted` has the ports by the fields of the request that name them."""
    if not wanted:
        return
    panel = Panel.read(ctx, document, running(ctx).document)
    for field, port in wanted.items():
        if refusal := panel.refusal(port, role):
            raise Problem(409, "port_conflict", refusal, field=field)


def ports_of(table: Tree) -> dict[str, str]:
    """Of an output, a loop, a pair or a virtual server that the daemon may not have judged yet."""
    return {key: table[key] for key in ("port", "inside", "outside") if isinstance(table.get(key), str) and table[key]}


def uses(document: Tree) -> Iterator[tuple[str, PortUse]]:
    for port in document.get("management", {}).get("ports", []):
        yield port, PortUse(role="management")
    for pair in document.get("bridge", {}).get("pairs", []):
        yield from _pair("bridge", pair)
    for stack in document.get("stacks", []):
        for port in stack["ports"]:
            yield port["name"], PortUse(role="stack", name=stack["name"])
    for output in document.get("outputs", []):
        if "port" in output:
            yield output["port"], PortUse(role="mirror", name=output["name"])
    for loop in document.get("loops", []):
        yield from _pair("loop", loop)
    # Virtual servers may share a port, and the first of them is to be the last word.
    for server in reversed(document.get("virtual_servers", [])):
        if "port" in server:
            yield server["port"], PortUse(role="balancer", name=server["name"])


def _pair(role: Assignable, table: Tree) -> Iterator[tuple[str, PortUse]]:
    yield table["inside"], PortUse(role=role, name=table.get("name"), side="inside", partner=table["outside"])
    yield table["outside"], PortUse(role=role, name=table.get("name"), side="outside", partner=table["inside"])


def _words(use: PortUse) -> str:
    return {
        "management": "a management port",
        "bridge": "a traffic port of the bridge",
        "stack": f"a traffic port of the stack {use.name}",
        "mirror": f"the mirror port of the output {use.name}",
        "loop": f"a port of the loop {use.name}",
        "balancer": f"the port of the virtual server {use.name}",
    }[use.role]


def _is_assigned(address: str) -> bool:
    """The kernel gives any port an IPv6 link-local address."""
    parsed = ip_address(address)
    return not (parsed.version == 6 and parsed.is_link_local)
