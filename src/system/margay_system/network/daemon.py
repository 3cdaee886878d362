"""What margayd does with the network, as its control socket tells."""

import json
import os
import socket
from ipaddress import ip_address
from pathlib import Path
from typing import Any

from ..paths import FREEBSD
from .model import Listener

PATIENCE_SECONDS = 2
MAX_REPLY = 4 << 20
USES = {
    "inside": "a bridge port",
    "outside": "a bridge port",
    "mirror": "a mirror port",
    "loop_inside": "a port of an inline loop",
    "loop_outside": "a port of an inline loop",
    "balancer": "the port of a DSR virtual server",
    "stack": "a port of one of the daemon's stacks",
}


def ask(state: Path) -> dict[str, Any] | None:
    """Its `transparent` listeners and the ports that it has `claimed`; None while it is down or stopping."""
    try:
        status, ports = requests(state, "status", "ports")
        if status["draining"]:
            return None
        return {
            "transparent": [entry["address"] for entry in status["listeners"] if entry["kind"] == "transparent"],
            # A VLAN claims its whole wire.
            "claimed": {p["name"].partition(".")[0]: USES[p["role"]] for p in ports["ports"] if p["role"] in USES},
        }
    except (OSError, ValueError, KeyError, TypeError):
        return None


def listeners(addresses: list[str]) -> list[Listener]:
    """The first for each IP version. One on [::] takes both."""
    found: dict[int, Listener] = {}
    for address in addresses:
        written, _, port = address.rpartition(":")
        host = ip_address(written.strip("[]").partition("%")[0])
        # ipfw cannot hand IPv4 to an IPv6 socket.
        takes_both = host.version == 6 and host.is_unspecified and not FREEBSD
        for version in (4, 6) if takes_both else (host.version,):
            found.setdefault(version, Listener(version, None if host.is_unspecified else str(host), int(port)))
    return list(found.values())


def requests(state: Path, *operations: str, patience: float = PATIENCE_SECONDS) -> list[Any]:
    with socket.socket(socket.AF_UNIX) as link:
        link.settimeout(patience)
        link.connect(os.fspath(state / "control.sock"))
        link.sendall("".join(json.dumps({"op": op}) + "\n" for op in operations).encode())
        with link.makefile("rb") as replies:
            return [json.loads(replies.readline(MAX_REPLY)) for _ in operations]
