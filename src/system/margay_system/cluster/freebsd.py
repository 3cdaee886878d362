"""Passing segments on, and the shared addresses, on FreeBSD."""

from pathlib import Path

from .. import commands, files
from ..network.ipfw import PASS_ON_RULES
from .model import Hop, version_of

# Before the rules of the dataplane's own firewall.
SERVICE_RULE = 90
# ipfw cannot set a TTL. So the hops that are left are counted in the DSCPs that RFC 2474 sets aside for local use.
HOPS_LEFT = range(3, 64, 4)


class FreeBsd:
    def __init__(self, folder: Path) -> None:
        self._file = folder / "ipfw.rules"

    def pass_on(self, hops: dict[int, Hop], service_addresses: list[str]) -> None:
        files.write(self._file, listing(hops, service_addresses))
        commands.attempt("ipfw", "-q", "delete", "set", "4")
        commands.run("ipfw", "-q", self._file)

    def hold(self, address: str) -> None:
        words = ["inet", f"{address}/32"] if version_of(address) == 4 else ["inet6", f"{address}/128", "deprecated"]
        commands.run("ifconfig", "lo0", *words, "alias")

    def release(self, address: str) -> None:
        commands.attempt("ifconfig", "lo0", "inet" if version_of(address) == 4 else "inet6", address, "-alias")

    def has_link(self, interface: str) -> bool:
        return "\tstatus: active" in commands.attempt("ifconfig", interface).stdout


def listing(hops: dict[int, Hop], service_addresses: list[str]) -> str:
    """The body of the subroutine that the firewall calls for segments without SYN. It fills a set, and swaps it in."""
    # A connection's socket has its listener's owner. `uid` matches no listener.
    rules = ["return tcp from any to any uid root", f"return tcp from any to any dscp {HOPS_LEFT[0]}"]
    counting = ",".join(map(str, HOPS_LEFT))
    for version, hop in hops.items():
        rules.append(f"setdscp {HOPS_LEFT[hop.peers + 1]} tcp from any to any not dscp {counting} ip{version}")
        # Upwards, so that one rule alone matches.
        rules += [
            f"setdscp {HOPS_LEFT[left - 1]} tcp from any to any dscp {HOPS_LEFT[left]} ip{version}"
            for left in range(1, len(HOPS_LEFT))
        ]
        rules.append(f"fwd {hop.address} tcp from any to any ip{version}")
    calls = [
        f"call {PASS_ON_RULES} tcp from any to {address} in not recv lo0 tcpflags !syn"
        for address in service_addresses
        if version_of(address) in hops
    ]
    numbered = [*((SERVICE_RULE, call) for call in calls), *enumerate(rules, PASS_ON_RULES)]
    lines = ["set disable 4", *(f"add {number} set 4 {rule}" for number, rule in numbered), "set swap 3 4"]
    return "\n".join(lines) + "\n"
