"""The two firewalls on FreeBSD. Each listing fills a disabled set of rules, and swaps it in."""

from .model import FETCHER_ID, HOST_ADDRESSES, HOST_END, HTTPS, STACK_ADDRESSES, STACK_END, Policy

GATEWAY, FETCHER = HOST_ADDRESSES[0], STACK_ADDRESSES[0]
# The number of the first rule that only the fetcher's packets reach.
FETCHER_RULES = 60000
# A subroutine that the cluster's agent fills. It returns unless it has passed the segment on.
PASS_ON_RULES, PASS_ON_END = 50000, 50999


def management(policy: Policy) -> str:
    rules, setup = ["allow ip from any to any via lo0"], []
    rules += [f"deny ip from any to {me} in recv {HOST_END}" for me in ("me", "me6")]
    if port := policy.management_port:
        rules.append(f"deny ip from any to {FETCHER} in recv {port}")
        if policy.fetch_via_management:
            setup = [f"nat 1 config if {port} same_ports reset"]
            rules += [
                f"allow ip4 from {FETCHER} to any in recv {HOST_END}",
                f"nat 1 ip4 from {FETCHER} to any out xmit {port}",
                f"nat 1 ip4 from any to me in recv {port}",
                # Only an answer that was translated back has this destination.
                f"allow ip4 from any to {FETCHER}",
                f"allow ip4 from any to any out recv {HOST_END} xmit {port}",
            ]
        rules += [
            # Without state, which goes with its rule: the connection that changes the settings must outlive them.
            *(f"allow tcp from any to {me} {HTTPS} in recv {port}" for me in ("me", "me6")),
            *(f"allow tcp from {me} {HTTPS} to any out xmit {port}" for me in ("me", "me6")),
            "check-state",
            f"allow udp from any 67 to any 68 in recv {port}",
            f"allow icmp from any to me in recv {port}",
            f"allow ipv6-icmp from any to any via {port}",
            f"allow ip from me to any out xmit {port} keep-state",
            f"allow ip from me6 to any out xmit {port} keep-state",
        ]
    return _listing(setup, [*rules, "deny ip from any to any"], [])


def dataplane(policy: Policy) -> str:
    rules, setup, fetcher = ["allow ip from any to any via lo0"], [], []
    if policy.fetch_via_management:
        # No route can name a user. So the fetcher's packets get the link's address, and are sent to its far end.
        setup = [f"nat 1 config ip {FETCHER} same_ports"]
        fetcher = ["nat 1 ip4 from any to any", f"fwd {GATEWAY} ip4 from any to any"]
        rules += [
            f"skipto {FETCHER_RULES} ip4 from me to not me out uid {FETCHER_ID}",
            f"deny tcp from any to any in recv {STACK_END} setup",
            f"nat 1 ip4 from any to {FETCHER} in recv {STACK_END}",
            f"allow ip4 from any to me in recv {STACK_END}",
        ]
    rules += [f"unreach net ip4 from any to any out xmit {STACK_END}", f"deny ip from any to any via {STACK_END}"]
    rules.append(f"deny ip from any to {FETCHER} in")
    # A router outside may join the two networks.
    rules += [f"reset tcp from any to {address} {HTTPS} out" for address in policy.management_addresses]
    for version, host, port in policy.listeners:
        me, loopback, unreachable = ("me", "127.0.0.1", "unreach") if version == 4 else ("me6", "::1", "unreach6")
        for name in policy.clients:
            arriving = f"in recv {name} ip{version}"
            # One rule has room for 30 ports.
            for ports in policy.intercept_ports or ["1-65535"]:
                if policy.passes_on:
                    rules.append(f"call {PASS_ON_RULES} tcp from any to not {me} {ports} {arriving} tcpflags !syn")
                rules.append(f"fwd {host or loopback},{port} tcp from any to not {me} {ports} {arriving}")
            if policy.reject_quic:
                rules.append(f"{unreachable} port udp from any to not {me} {HTTPS} {arriving}")
        # Replies to connections that keep the client's address. Only those have a socket here, which root made.
        rules.append(f"fwd {loopback} tcp from any to not {me} in uid root ip{version}")
    rules += [f"allow ip from any to any via {name}" for name in policy.traffic]
    return _listing(setup, [*rules, "deny ip from any to any"], fetcher, policy.passes_on)


def _listing(setup: list[str], rules: list[str], fetcher: list[str], passes_on: bool = False) -> str:
    subroutine = [(PASS_ON_END, "return ip from any to any")] if passes_on else []
    numbered = [*enumerate(rules, 100), *subroutine, *enumerate(fetcher, FETCHER_RULES)]
    lines = [*setup, "set disable 2", *(f"add {number} set 2 {rule}" for number, rule in numbered), "set swap 1 2"]
    return "\n".join(lines) + "\n"
