"""The cluster's operations on an appliance, where the cluster's agent runs only while its mode is not off."""

import json
import os
import socket
from typing import Any

from ..paths import Paths
from .report import report

PATIENCE_SECONDS = 10
MAX_REPLY = 1 << 16


def status(paths: Paths, mode: str) -> dict[str, Any]:
    if mode == "off":
        return report("off", "off")
    try:
        with socket.socket(socket.AF_UNIX) as link, link.makefile("rb") as replies:
            link.settimeout(PATIENCE_SECONDS)
            link.connect(os.fspath(paths.cluster_socket))
            link.sendall(b'{"op": "cluster_status"}\n')
            reply: dict[str, Any] = json.loads(replies.readline(MAX_REPLY))
        if reply.pop("ok") and reply["mode"] == mode:
            return reply
    except (OSError, ValueError):
        pass
    return report(mode, "draining" if paths.drain_order.exists() else "failing", "the cluster's agent is starting")
