"""The two firewalls on Linux. Each listing replaces its table in one step."""

from collections.abc import Iterable

from .model import FETCHER_ID, HOST_END, HTTPS, STACK_ADDRESSES, STACK_END, Policy

MARK = 1
# The priority by which the cluster's rules flag a segment that has no socket here.
STRAY = "6d67:1"
NEIGHBOURS = "icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert }"
FAMILIES = {4: "ip", 6: "ip6"}


def management(policy: Policy) -> str:
    admit = ['iifname "lo" accept', f'iifname "{HOST_END}" {NEIGHBOURS} accept']
    forward, translate = [], []
    if policy.management_port:
        port = f'"{policy.management_port}"'
        wanted = ["ct state established,related", f"tcp dport {HTTPS}", "meta l4proto { icmp, ipv6-icmp }"]
        admit += [f"iifname {port} {match} accept" for match in [*wanted, "udp sport 67 udp dport 68"]]
        if policy.fetch_via_management:
            forward = [f'iifname {port} oifname "{HOST_END}" ct state established,related accept']
            for family, address in zip(FAMILIES.values(), STACK_ADDRESSES, strict=True):
                forward.append(f'iifname "{HOST_END}" oifname {port} {family} saddr {address} accept')
            translate = [f'iifname "{HOST_END}" masquerade']
    return _table(
        _chain("input", "filter", "filter", "drop", admit),
        _chain("forward", "filter", "filter", "drop", forward),
        _chain("postrouting", "nat", "srcnat", "accept", translate),
    )


def dataplane(policy: Policy) -> str:
    """It tracks no connection, so that flows cost nothing here and may keep the client's address."""
    admit = ['iifname "lo" accept', f'iifname "{STACK_END}" tcp flags & (syn | ack) == syn drop']
    admit.append(f'iifname "{STACK_END}" accept')
    admit += [f"{family} daddr {own} drop" for family, own in zip(FAMILIES.values(), STACK_ADDRESSES, strict=True)]
    # A router outside may join the two networks.
    shield = [
        f"{FAMILIES[6 if ':' in address else 4]} daddr {address} tcp dport {HTTPS} reject with tcp reset"
        for address in policy.management_addresses
    ]
    send = ['oifname "lo" accept', f'oifname "{STACK_END}" {NEIGHBOURS} accept']
    send += [f'oifname "{STACK_END}" meta skuid != {FETCHER_ID} reject', "icmpv6 type nd-redirect drop", *shield]
    forward, intercept = list(shield), []
    if policy.traffic:
        admit.append(f"iifname {_names(policy.traffic)} accept")
    if policy.listeners:
        clients, traffic = f"iifname {_names(policy.clients)}", _names(policy.traffic)
        ports = f"tcp dport {_set(policy.intercept_ports)}" if policy.intercept_ports else "meta l4proto tcp"
        intercept = ["fib daddr type local accept", f"socket transparent 1 meta mark set {MARK} accept"]
        if policy.reject_quic:
            forward.append(f"{clients} udp dport {HTTPS} reject")
        for version, host, port in policy.listeners:
            target = f"{'' if host is None else f'[{host}]' if version == 6 else host}:{port}"
            redirect = f"meta mark set {MARK} tproxy {FAMILIES[version]} to {target} accept"
            chosen = f"{clients} meta nfproto ipv{version} {ports}"
            intercept.append(f"{chosen} {redirect}")
            # These are reached while nothing listens, when other nodes' flows must still get through.
            if policy.passes_on:
                intercept.append(f"{chosen} meta priority {STRAY} meta mark set {MARK} accept")
            intercept.append(f"{chosen} reject with tcp reset")
            forward.append(f"iifname {traffic} oifname {traffic} meta nfproto ipv{version} accept")
    return _table(
        _chain("prerouting", "filter", "mangle", "accept", intercept),
        _chain("input", "filter", "filter", "drop", admit),
        _chain("forward", "filter", "filter", "drop", forward),
        _chain("output", "filter", "filter", "accept", send),
    )


def _table(*chains: str) -> str:
    return f"table inet margay\ndelete table inet margay\ntable inet margay {{\n{''.join(chains)}}}\n"


def _chain(hook: str, kind: str, priority: str, verdict: str, rules: list[str]) -> str:
    lines = [f"chain {hook} {{", f"type {kind} hook {hook} priority {priority}; policy {verdict};", *rules, "}"]
    return "\n".join(lines) + "\n"


def _names(interfaces: list[str]) -> str:
    return _set(f'"{name}"' for name in interfaces)


def _set(members: Iterable[str]) -> str:
    return f"{{ {', '.join(members)} }}"
