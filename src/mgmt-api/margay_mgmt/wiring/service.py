import re
from ipaddress import ip_address
from typing import get_args

from margay_mgmt.configuration import named
from margay_mgmt.configuration.documents import Tree
from margay_mgmt.configuration.drafts import Draft
from margay_mgmt.core.context import Context
from margay_mgmt.core.problems import Problem
from margay_mgmt.outputs import tables
from margay_mgmt.ports.schemas import Port
from margay_mgmt.wiring import roles
from margay_mgmt.wiring.schemas import Assignable, Assignment, WiredPort


def wired(ctx: Context, draft: Draft) -> list[WiredPort]:
    """In the order of their names, so that a port keeps its place when its role changes."""
    panel = roles.Panel.read(ctx, draft.document, draft.base)
    sockets = {name for name, port in panel.interfaces.items() if not _is_loopback(port)}
    return [
        WiredPort(
            name=name,
            interface=panel.interfaces.get(name),
            drafted=panel.drafted.get(name),
            in_force=panel.in_force.get(name),
            refusals={role: why for role in get_args(Assignable) if (why := panel.refusal(name, role))},
        )
        for name in sorted({*sockets, *panel.drafted, *panel.in_force}, key=_naturally)
    ]


def assign(ctx: Context, document: Tree, port: str, asked: Assignment) -> None:
    if (asked.role in ("bridge", "loop")) != (asked.partner is not None) or asked.partner == port:
        raise Problem(422, "invalid", "A bridge or a loop needs a second port, and no other role takes one.", "partner")
    if asked.name and asked.role not in roles.PLAINTEXT:
        raise Problem(422, "invalid", "Only a mirror or a loop has a name.", field="name")
    roles.require_fit(ctx, document, asked.role, {"port": port} | ({"partner": asked.partner} if asked.partner else {}))
    name, pair = asked.name or asked.role, {"inside": port, "outside": asked.partner}
    if asked.role in roles.PLAINTEXT and name in tables.declared(document):
        raise Problem(409, "exists", f"The draft has an output, a loop or a group named {name} already.", field="name")
    match asked.role:
        case "management":
            document.setdefault("management", {}).setdefault("ports", []).append(port)
        case "bridge":
            document.setdefault("bridge", {}).setdefault("pairs", []).append(pair)
        case "mirror":
            named.put(document, "outputs", {"name": name, "kind": "port", "port": port})
        case "loop":
            named.put(document, "loops", {"name": name} | pair)


def free(document: Tree, port: str) -> None:
    """Removes the pair, output or loop that has the port, and so frees its partner too."""
    use = dict(roles.uses(document)).get(port)
    if use is None:
        raise Problem(404, "not_found", "The draft gives this port no role.")
    match use.role:
        case "management":
            document["management"]["ports"].remove(port)
        case "bridge":
            document["bridge"]["pairs"] = [pair for pair in document["bridge"]["pairs"] if port not in pair.values()]
        case "mirror" | "loop":
            tables.remove(document, "outputs" if use.role == "mirror" else "loops", use.name or "")
        case "stack":
            raise Problem(409, "in_use", f"{port} belongs to the stack {use.name}. Change that in the settings.")
        case "balancer":
            raise Problem(409, "in_use", f"{port} belongs to the virtual server {use.name}. Change or remove that.")


def _is_loopback(port: Port) -> bool:
    return port.mac is None and any(ip_address(address).is_loopback for address in port.addresses)


def _naturally(name: str) -> str:
    """Puts eth2 before eth10."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(16), name)
