"""The answer to each of the cluster's operations."""

from typing import Any

MEANINGS = {
    "off": "This node announces nothing.",
    "serving": "This node takes its share of new flows.",
    "draining": "New flows go to other nodes while any of them is serving. Open ones carry on.",
    "drained": "This node has no flow, and takes new ones only if no other is serving.",
    "failing": "New flows go to other nodes, unless all of them are failing too.",
}


def report(mode: str, state: str, fault: str | None = None) -> dict[str, Any]:
    detail = f"Fault: {fault}. {MEANINGS[state]}" if fault else MEANINGS[state]
    found = {"mode": mode, "state": state, "healthy": not fault, "detail": detail}
    return found | {"open_flows": 0, "sessions": [], "peers": []}
