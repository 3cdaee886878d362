"""Brings the announcement, the shared addresses and the passing on in line with the settings and the node's health."""

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .. import files
from ..errors import Refusal, log
from ..paths import FREEBSD
from ..settings import cluster
from . import peers
from .bird import Bird
from .carp import Carp
from .dead_man import DeadMan
from .freebsd import FreeBsd
from .health import Health
from .keepalived import Keepalived
from .linux import Linux
from .model import Announcer, Host, Rank, Settings
from .report import report

# For the routers to act on a demotion, and for margayd's count of flows, which lags.
SETTLE_SECONDS = 3
# A firewall's reload may have flushed the rules.
REFRESH_SECONDS = 10


class Node:
    """One thread calls `tend` and `stop`. Any may call `status`."""

    def __init__(self, folder: Path, drain_order: Path, health: Health) -> None:
        self._folder, self._drain_order, self._health = folder, drain_order, health
        self._host: Host = FreeBsd(folder) if FREEBSD else Linux()
        # What an earlier agent set up is taken over, or removed.
        self._record = folder / "applied.json"
        self._settings = cluster.read(files.read_json(self._record), "")
        self._announcer = _announcer(self._settings, folder)
        self._is_adopted = False
        self._dead_man: DeadMan | None = None
        self._peers: list[peers.Peer] = []
        self._passing: object = None
        self._refreshed = 0.0
        self._fault: str | None = "the agent is starting"
        self._troubles: list[str] = []
        self._rank: Rank | None = None
        self._ranked = time.monotonic()

    def tend(self, settings: Settings) -> None:
        troubles: list[str] = []
        with _noting(troubles):
            if settings != self._settings or not self._is_adopted:
                self._adopt(settings)
        if self._announcer:
            with _noting(troubles):
                self._pass_on()
            dark = [f"{port} has no link" for port in self._settings["watch_ports"] if not self._host.has_link(port)]
            self._fault = next(filter(None, [*troubles, *dark, self._health.fault]), None)
            with _noting(troubles):
                self._announce(Rank.FAILING if self._fault else self._wanted_rank())
        for trouble in set(troubles) - set(self._troubles):
            log(trouble)
        self._troubles = troubles

    def stop(self) -> None:
        """Withdraws. The rules and addresses stay, because flows of this node and of others may still need them."""
        self._dismiss_dead_man()
        if self._announcer:
            self._announcer.stop()

    def status(self) -> dict[str, Any]:
        announcer, mode, flows = self._announcer, self._settings["mode"], self._health.open_flows
        if announcer is None:
            return report("off", "off")
        fault = next(iter(self._troubles), self._fault)
        if self._drain_order.exists():
            is_settled = self._rank != Rank.SERVING and time.monotonic() > self._ranked + SETTLE_SECONDS
            state = "drained" if is_settled and not flows else "draining"
        else:
            state = "failing" if fault else "serving"
        others = [{"address": peer.address, "reachable": peer.is_reachable} for peer in peers.others(self._peers)]
        return report(mode, state, fault) | {"open_flows": flows, "sessions": announcer.sessions(), "peers": others}

    def _wanted_rank(self) -> Rank:
        return Rank.DRAINING if self._drain_order.exists() else Rank.SERVING

    def _adopt(self, new: Settings) -> None:
        old, is_on = self._settings, new["mode"] != "off"
        self._dismiss_dead_man()
        # BIRD takes a change in its stride.
        if self._announcer and (old["mode"] != new["mode"] or (old["mode"] == "vrrp" and old["vrrp"] != new["vrrp"])):
            self._announcer.stop()
        if old["mode"] != "off":
            for address in set(old["service_addresses"]) - set(new["service_addresses"] if is_on else []):
                self._host.release(address)
            if not is_on:
                self._host.pass_on({}, [])
        files.write_json(self._record, new, 0o600)
        for peer in self._peers:
            peer.close()
        self._peers = [peers.Peer(address) for address in new["peers"]] if is_on else []
        self._settings, self._announcer, self._passing = new, _announcer(new, self._folder), None
        self._health.interval = new["self_test_seconds"] if is_on else None
        self._is_adopted = True

    def _pass_on(self) -> None:
        for peer in self._peers:
            peer.ping()
        hops, shared = peers.next_hops(self._peers), self._settings["service_addresses"]
        if hops != self._passing or time.monotonic() > self._refreshed + REFRESH_SECONDS:
            for address in shared:
                self._host.hold(address)
            self._host.pass_on(hops, shared)
            self._passing, self._refreshed = hops, time.monotonic()

    def _announce(self, rank: Rank) -> None:
        if self._dead_man and not self._dead_man.is_held():
            self._dismiss_dead_man()
            # It has changed the rank behind the announcer's back.
            self._announcer = _announcer(self._settings, self._folder)
        if self._announcer is None:
            return
        self._dead_man = self._dead_man or DeadMan(self._folder, self._announcer.demotion())
        self._announcer.announce(rank)
        if rank != self._rank:
            log(f"this node is {rank.name.lower()}" + (f": {self._fault}" if self._fault else ""))
            if self._rank in (Rank.SERVING, None):
                self._ranked = time.monotonic()
            self._rank = rank

    def _dismiss_dead_man(self) -> None:
        if self._dead_man:
            self._dead_man.dismiss()
        self._dead_man = None


def _announcer(settings: Settings, folder: Path) -> Announcer | None:
    if settings["mode"] == "bgp":
        return Bird(settings, folder)
    if settings["mode"] == "vrrp":
        return Carp(settings) if FREEBSD else Keepalived(settings, folder)
    return None


@contextlib.contextmanager
def _noting(troubles: list[str]) -> Iterator[None]:
    try:
        yield
    except (Refusal, OSError) as error:
        troubles.append(str(error))
