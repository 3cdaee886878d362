"""A pair on FreeBSD: the kernel's CARP."""

import re

from .. import commands
from ..settings.cluster import MAX_PRIORITY
from .model import Rank, Settings, version_of

# The lowest skew wins. This maps the priorities 1 to 240 onto the skews 239 to 0.
SKEWS = 3 * MAX_PRIORITY


class Carp:
    def __init__(self, settings: Settings) -> None:
        self._vrrp = settings["vrrp"]
        self._interface = self._vrrp["interface"]
        self._told: Rank | None = None

    def announce(self, rank: Rank) -> None:
        if self._told is None:
            commands.run("sysctl", "net.inet.carp.allow=1", "net.inet.carp.preempt=1")
            for address in self._vrrp["addresses"]:
                own = f"{address}/{32 if version_of(address) == 4 else 128}"
                commands.run("ifconfig", self._interface, _family(address), own, *self._skew(rank), "alias")
        elif self._told != rank:
            commands.run("ifconfig", self._interface, *self._skew(rank))
        self._told = rank

    def demotion(self) -> list[str]:
        return ["ifconfig", self._interface, *self._skew(Rank.FAILING)]

    def sessions(self) -> list[dict[str, str]]:
        found = re.search(
            rf"carp: (\w+) vhid {self._vrrp['id']}\b", commands.attempt("ifconfig", self._interface).stdout
        )
        state = found[1].lower() if found else "down"
        return [{"neighbor": address, "state": state} for address in self._vrrp["addresses"]]

    def stop(self) -> None:
        for address in self._vrrp["addresses"]:
            commands.attempt("ifconfig", self._interface, _family(address), address, "-alias")

    def _skew(self, rank: Rank) -> list[str]:
        skew = SKEWS - rank * MAX_PRIORITY - self._vrrp["priority"]
        return ["vhid", str(self._vrrp["id"]), "advskew", str(skew)]


def _family(address: str) -> str:
    return "inet6" if version_of(address) == 6 else "inet"
