"""`margay-system cluster`: runs in margayd's network stack, follows a file of settings, and answers on a socket."""

import argparse
import contextlib
import json
import os
import signal
import threading
import time
from pathlib import Path
from typing import Any

from .. import files, listener
from ..errors import Refusal, log
from ..settings import cluster
from . import drain
from .health import Health
from .model import Settings
from .node import Node

TICK_SECONDS = 0.25
FORMAT = 1
MAX_BYTES = 1 << 20
OPERATIONS = ("cluster_status", "cluster_drain", "cluster_rejoin")


def main(arguments: argparse.Namespace) -> None:
    if os.geteuid() != 0:
        raise Refusal("invalid", "the cluster's agent must run as root, since it sets addresses and firewall rules")
    agent = Agent(arguments.config, arguments.state, arguments.socket.absolute(), arguments.drain_order)
    stop_signals: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda received, _: stop_signals.append(received))
    server = listener.bind(arguments.socket, arguments.group)
    agent.tend()
    threading.Thread(target=listener.serve, args=(server, agent.answer), daemon=True).start()
    log("ready")
    while not stop_signals:
        time.sleep(TICK_SECONDS)
        agent.tend()
    # An appliance removes the settings just before its signal.
    agent.tend()
    agent.node.stop()
    arguments.socket.unlink(missing_ok=True)


class Agent:
    def __init__(self, config: Path, state: Path, socket: Path, drain_order: Path | None) -> None:
        self._config = config
        self._drain_order = drain_order or state / "cluster-drain.json"
        self._settings = load(config)
        self._complaint: str | None = None
        # BIRD's user reads its files here.
        folder = socket.parent / "cluster"
        folder.mkdir(parents=True, exist_ok=True)
        folder.chmod(0o711)
        files.lock_for_life(folder / "agent.lock", "another agent of the cluster is running already")
        self.node = Node(folder, self._drain_order, Health(state))

    def tend(self) -> None:
        """A file that is wrong changes nothing."""
        try:
            self._settings, self._complaint = load(self._config), None
        except (Refusal, OSError) as error:
            if str(error) != self._complaint:
                log(f"the earlier settings stay: {error}")
            self._complaint = str(error)
        self.node.tend(self._settings)

    def answer(self, request: dict[str, Any], _body: listener.Body) -> dict[str, Any]:
        op = request.get("op")
        if op not in OPERATIONS:
            raise Refusal("unknown_op", f"op must be one of {', '.join(OPERATIONS)}", "op")
        for name in request.keys() - {"op"}:
            raise Refusal("invalid", f"{op} has no such field", name[:100])
        if op != "cluster_status":
            drain.order(self._drain_order, op == "cluster_drain" and self._settings["mode"] != "off")
        status = self.node.status()
        if self._complaint:
            status["detail"] += f" The earlier settings stay, because of {self._complaint}"
        return status


def load(file: Path) -> Settings:
    """A missing file means that the mode is off."""
    written: object = {}
    try:
        with contextlib.suppress(FileNotFoundError), file.open("rb") as stream:
            written = json.loads(stream.read(MAX_BYTES))
        if isinstance(written, dict) and written.pop("format", FORMAT) != FORMAT:
            raise Refusal("invalid", f"this release reads format {FORMAT} only")
        return cluster.read(written, "")
    except (ValueError, RecursionError, Refusal) as error:
        raise Refusal("invalid", f"{file}: {error}") from None
