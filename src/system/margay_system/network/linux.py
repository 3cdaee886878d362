"""Linux: a network namespace, iproute2, nftables, busybox's udhcpc and chrony."""

import contextlib
import json
import os
import socket
from collections.abc import Iterator
from ipaddress import IPv6Address
from pathlib import Path
from typing import NoReturn

from .. import commands, files
from ..errors import Refusal
from ..paths import Paths
from ..settings.document import PRIVATE_NETWORKS, is_link_local
from . import nftables
from .model import (
    DHCP_HOOK,
    FETCHER_ID,
    HOST_ADDRESSES,
    HOST_END,
    STACK,
    STACK_ADDRESSES,
    STACK_END,
    Changes,
    Link,
    Policy,
)

NAMESPACE = Path("/var/run/netns", STACK)
LOCAL_TABLE, FETCH_TABLE = 100, 101
# Ahead of the routes that routers advertise.
METRIC = 100
IFA_F_PERMANENT = 0x80
STACK_SYSCTLS = {
    # A port says nothing until it is given a use.
    "ipv6/conf/default/disable_ipv6": 1,
    "ipv6/conf/default/accept_ra": 0,
    "ipv6/conf/default/accept_dad": 0,
    "ipv4/conf/all/arp_ignore": 1,
    # The fetcher's answers come from addresses that the main table may not know.
    "ipv4/conf/all/rp_filter": 0,
    "ipv4/conf/default/rp_filter": 0,
    # A redirect would show a client the way round the box.
    "ipv4/conf/all/send_redirects": 0,
    "ipv4/conf/default/send_redirects": 0,
    "ipv4/conf/default/promote_secondaries": 1,
    # The firewall is not for the kernel bridge that a stopped daemon leaves.
    "bridge/bridge-nf-call-iptables": 0,
    "bridge/bridge-nf-call-ip6tables": 0,
}


class Linux:
    def __init__(self, paths: Paths) -> None:
        self._paths = paths

    def make_stack(self) -> None:
        if not NAMESPACE.exists():
            commands.run("ip", "netns", "add", STACK)
        made = self._paths.run / "network/stack-made"
        if made.exists():
            return
        with _stack(True):
            _sysctl(STACK_SYSCTLS)
        if HOST_END not in dict(socket.if_nameindex()).values():
            _ip([f"link add {HOST_END} type veth peer name {STACK_END} netns {STACK}"])
        for inside, end, addresses in ((False, HOST_END, HOST_ADDRESSES), (True, STACK_END, STACK_ADDRESSES)):
            own = [f"{ip}/{network.prefixlen}" for ip, network in zip(addresses, PRIVATE_NETWORKS, strict=True)]
            with _stack(inside):
                _sysctl({f"ipv6/conf/{end}/accept_dad": 0, f"ipv6/conf/{end}/accept_ra": 0})
            self.change(inside, Changes(addresses={"lo": [], end: own}))
        with _stack(True):
            for version, gateway, everything in zip((4, 6), HOST_ADDRESSES, ("0.0.0.0/0", "::/0"), strict=True):
                routes = [
                    f"local {everything} dev lo table {LOCAL_TABLE}",
                    f"default via {gateway} table {FETCH_TABLE}",
                ]
                _ip([f"route replace {route}" for route in routes], version)
        made.touch()

    def execute_inside(self, command: list[str]) -> NoReturn:
        # Not `ip netns exec`, whose mount namespace would hide the daemon's own stacks from its successor.
        with NAMESPACE.open() as namespace:
            os.setns(namespace, os.CLONE_NEWNET)
        os.execvp(command[0], command)

    def within(self) -> list[str]:
        return ["nsenter", f"--net={NAMESPACE}"]

    def census(self) -> object:
        if not NAMESPACE.exists():
            return None
        host = socket.if_nameindex()
        with _stack(True):
            return [host, socket.if_nameindex()]

    def links(self, inside: bool) -> dict[str, Link]:
        if inside and not NAMESPACE.exists():
            return {}
        with _stack(inside):
            listed = json.loads(commands.run("ip", "-json", "-details", "address", "show"))
        links = {}
        for entry in listed:
            name, kind = entry["ifname"], entry.get("linkinfo", {}).get("info_kind")
            is_port = entry["link_type"] == "ether" and kind in (None, "veth") and name not in (HOST_END, STACK_END)
            own = {f"{a['local']}/{a['prefixlen']}": a for a in entry["addr_info"] if not is_link_local(a["local"])}
            advertised = [address for address, details in own.items() if details.get("dynamic")]
            links[name] = Link(entry.get("address", ""), "LOWER_UP" in entry["flags"], is_port, list(own), advertised)
        return links

    def advertised_addresses(self, port: str) -> list[str]:
        found = []
        with contextlib.suppress(FileNotFoundError):
            for line in Path("/proc/thread-self/net/if_inet6").read_text().splitlines():
                address, _index, _prefix, scope, flags, name = line.split()
                if name == port and int(scope, 16) == 0 and not int(flags, 16) & IFA_F_PERMANENT:
                    found.append(str(IPv6Address(int(address, 16))))
        return sorted(found)

    def rename(self, port: str, name: str) -> None:
        _ip([f"link set dev {port} down", f"link set dev {port} name {name}"])

    def move(self, port: str, inside: bool) -> None:
        with open("/proc/thread-self/ns/net") as home, _stack(not inside):
            target = STACK if inside else f"/proc/{os.getpid()}/fd/{home.fileno()}"
            _ip([f"link set dev {port} netns {target} up"])

    def change(self, inside: bool, changes: Changes) -> None:
        removals = [f"route delete {to} via {via} dev {name} metric {METRIC}" for to, via, name in changes.old_routes]
        removals += [f"address delete {address} dev {name}" for name, address in changes.old_addresses]
        removals += [f"link delete dev {name}" for name in changes.old_vlans]
        vlans, additions = [], []
        for name in changes.new_vlans:
            port, _, vlan = name.partition(".")
            vlans += [f"link set dev {port} up", f"link add link {port} name {name} type vlan id {vlan}"]
        for name, addresses in changes.addresses.items():
            additions.append(f"link set dev {name} up")
            additions += [f"address replace {a} dev {name} {'nodad' if ':' in a else 'brd +'}" for a in addresses]
        additions += [f"route replace {to} via {via} dev {name} metric {METRIC}" for to, via, name in changes.routes]
        with _stack(inside):
            with contextlib.suppress(Refusal):
                _ip(removals)
            # A VLAN must exist for its sysctl. If it cannot be made, the second try says why.
            with contextlib.suppress(Refusal):
                _ip(vlans)
            _sysctl({f"ipv6/conf/{name}/disable_ipv6": 1 for name in changes.old_ports})
            _sysctl({f"ipv6/conf/{name}/disable_ipv6": 0 for name in changes.addresses})
            _ip(vlans + additions, harmless=("File exists",))

    def enforce(self, policy: Policy) -> None:
        commands.run("nft", "-f", "-", input=nftables.management(policy))
        # 2 hears routers although the host routes for the fetcher. A port that moves here takes the default.
        for name in filter(None, ("default", policy.management_port)):
            _sysctl({f"ipv6/conf/{name}/accept_ra": 2 if policy.autoconfigure else 0})
        _sysctl({"ipv4/ip_forward": 1, "ipv6/conf/all/forwarding": 1})
        with _stack(True):
            commands.run("nft", "-f", "-", input=nftables.dataplane(policy))
            intercepted = f"pref {LOCAL_TABLE} fwmark {nftables.MARK} lookup {LOCAL_TABLE}"
            fetched = f"pref {FETCH_TABLE} uidrange {FETCHER_ID}-{FETCHER_ID} lookup {FETCH_TABLE}"
            wanted = [f"rule add {intercepted}", f"rule {'add' if policy.fetch_via_management else 'delete'} {fetched}"]
            for version in (4, 6):
                _ip(wanted, version, harmless=("File exists", "No such file"))
            routed = [listener.version for listener in policy.listeners]
            _sysctl({"ipv4/ip_forward": int(4 in routed), "ipv6/conf/all/forwarding": int(6 in routed)})

    def dhcp_client(self, port: str, hostname: str, folder: Path) -> list[str]:
        patience = ["-t", "5", "-T", "2", "-A", "5"]
        options = ["-O", "search", "-O", "ntpsrv", "-x", f"hostname:{hostname}"]
        return ["busybox", "udhcpc", "-f", "-i", port, "-s", str(folder / DHCP_HOOK.name), *patience, *options]

    def time_client(self, servers: list[str], folder: Path) -> list[str]:
        pid_file, file = folder / "chronyd.pid", folder / "chrony.conf"
        lines = [f"server {server} iburst" for server in servers]
        lines += ["makestep 1 3", "rtcsync", "port 0", "cmdport 0", "bindcmdaddress /", f"pidfile {pid_file}"]
        files.write(file, "\n".join(lines) + "\n")
        files.remove(pid_file)
        # No namespace has a clock of its own, so on a scratch tree it only watches.
        return ["chronyd", "-n", "-f", str(file), *(["-x", "-u", "root"] if self._paths.scratch else [])]


@contextlib.contextmanager
def _stack(inside: bool) -> Iterator[None]:
    """Moves this thread, and so the programs that it starts, for the length of the block."""
    if not inside:
        yield
        return
    with open("/proc/thread-self/ns/net") as home, NAMESPACE.open() as target:
        os.setns(target, os.CLONE_NEWNET)
        try:
            yield
        finally:
            os.setns(home, os.CLONE_NEWNET)


def _ip(lines: list[str], version: int | None = None, harmless: tuple[str, ...] = ()) -> None:
    """Tries every line, in one process, and names the first that fails."""
    if not lines:
        return
    done = commands.attempt(
        "ip", *([f"-{version}"] if version else []), "-force", "-batch", "-", input="\n".join(lines) + "\n"
    )
    if done.returncode and "Command failed -:" not in done.stderr:
        raise Refusal("command_failed", f"ip: {commands.complaint(done)}")
    cause = ""
    for said in done.stderr.splitlines():
        if not said.startswith("Command failed -:"):
            cause = said
        elif not any(words in cause for words in harmless):
            raise Refusal("command_failed", f"ip {lines[int(said.rpartition(':')[2]) - 1]}: {cause}")


def _sysctl(settings: dict[str, int]) -> None:
    """Passes over those of a module or an interface that is not there."""
    for name, value in settings.items():
        with contextlib.suppress(FileNotFoundError):
            Path("/proc/sys/net", name).write_text(str(value))
