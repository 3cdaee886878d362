"""Passing segments on, and the shared addresses, on Linux."""

import json

from .. import commands
from ..network.nftables import FAMILIES, STRAY
from ..settings.cluster import MAX_PEERS
from .model import Hop, version_of

TABLE = "margay_cluster"
# A segment that is on its way round has at most this TTL. One from a client has more.
LONGEST_ROUND = MAX_PEERS + 2


class Linux:
    def pass_on(self, hops: dict[int, Hop], service_addresses: list[str]) -> None:
        if hops:
            commands.require("nft", "nftables")
            commands.run("nft", "-f", "-", input=listing(hops, service_addresses))
        else:
            commands.attempt("nft", "-f", "-", input=listing({}, []))

    def hold(self, address: str) -> None:
        # Neither may become the source of a connection to an origin, whose answers could reach another node.
        no_source = ("scope", "host") if version_of(address) == 4 else ("preferred_lft", "0")
        commands.run("ip", "address", "replace", address, "dev", "lo", *no_source)

    def release(self, address: str) -> None:
        commands.attempt("ip", "address", "delete", f"{address}/{32 if version_of(address) == 4 else 128}", "dev", "lo")

    def has_link(self, interface: str) -> bool:
        links = json.loads(commands.attempt("ip", "-json", "link", "show", "dev", interface).stdout or "[]")
        return any("LOWER_UP" in link["flags"] for link in links)


def listing(hops: dict[int, Hop], service_addresses: list[str]) -> str:
    """Replaces both tables in one step."""
    tables = []
    for version, family in FAMILIES.items():
        tables.append(f"table {family} {TABLE}\ndelete table {family} {TABLE}\n")
        if version in hops:
            shared = [address for address in service_addresses if version_of(address) == version]
            tables.append(_table(family, hops[version], shared))
    return "".join(tables)


def _table(family: str, hop: Hop, shared: list[str]) -> str:
    """A stray is told before TPROXY gives it the listener. It is passed on only if it is then delivered here, so what
    is merely routed is left alone. It goes round all nodes and back, since a SYN cookie's answer has no socket either.
    """
    ttl = "ip ttl" if family == "ip" else "ip6 hoplimit"
    ours = f"{family} daddr {{ {', '.join(shared)} }} goto pass_on" if shared else ""
    return f"""table {family} {TABLE} {{
chain find_strays {{
    type filter hook prerouting priority mangle - 10
    meta l4proto != tcp accept
    tcp flags & syn == syn accept
    iif lo accept
    {ttl} <= 1 accept
    socket wildcard 1 meta priority set {STRAY} accept
    socket transparent {{ 0, 1 }} accept
    meta priority set {STRAY}
}}
chain pass_on {{
    meta priority set none
    {ttl} > {LONGEST_ROUND} {ttl} set {hop.peers + 2}
    counter dup to {hop.address} drop
}}
chain take_strays {{
    type filter hook input priority filter - 10
    meta priority != {STRAY} accept
    fib daddr type != local goto pass_on
    {ours}
}}
}}
"""
