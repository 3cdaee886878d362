"""FreeBSD: a VNET jail, ifconfig, ipfw, dhclient and ntpd."""

import os
import re
import socket
from pathlib import Path
from typing import NoReturn

from .. import commands, files
from ..errors import Refusal
from ..paths import Paths
from ..settings.document import PRIVATE_NETWORKS, is_link_local
from . import ipfw
from .model import DHCP_HOOK, HOST_ADDRESSES, HOST_END, STACK, STACK_ADDRESSES, STACK_END, Changes, Link, Policy, Route

# Each role makes a jail for itself, and so does each of the daemon's stacks, with up to 4096 more inside.
JAIL = ["path=/", "host=inherit", "vnet=new", "persist", "children.max=65536", "allow.raw_sockets", "allow.mlock"]
VIRTUAL_GROUPS = {"bridge", "epair", "lagg", "tap", "vlan", "vxlan"}
LIST = ["ifconfig", "-f", "inet:cidr,inet6:cidr"]


class FreeBsd:
    def __init__(self, paths: Paths) -> None:
        self._folder = paths.run / "network"

    def make_stack(self) -> None:
        made = self._folder / "stack-made"
        if made.exists():
            return
        if not _has_jail():
            commands.run("jail", "-c", f"name={STACK}", *JAIL)
        if HOST_END not in dict(socket.if_nameindex()).values():
            near = commands.run("ifconfig", "epair", "create").strip()
            far = near.removesuffix("a") + "b"
            _run(False, [f"ifconfig {near} name {HOST_END}", f"ifconfig {far} name {STACK_END}"])
            _run(False, [f"ifconfig {STACK_END} vnet {STACK}"])
        for inside, end, addresses in ((False, HOST_END, HOST_ADDRESSES), (True, STACK_END, STACK_ADDRESSES)):
            own = f"{addresses[0]}/{PRIVATE_NETWORKS[0].prefixlen}"
            # ipfw's NAT cannot mend a checksum that is left to the interface.
            _run(inside, ["ifconfig lo0 inet 127.0.0.1/8 up", f"ifconfig {end} inet {own} -txcsum -tso up"])
        # A redirect would show a client the way round the box.
        _run(True, ["sysctl net.inet.ip.redirect=0 net.inet6.ip6.redirect=0 net.inet6.ip6.accept_rtadv=0"])
        made.touch()

    def execute_inside(self, command: list[str]) -> NoReturn:
        os.execvp("jexec", ["jexec", STACK, *command])

    def within(self) -> list[str]:
        return _within(True)

    def census(self) -> object:
        return socket.if_nameindex()

    def links(self, inside: bool) -> dict[str, Link]:
        return parse_links(commands.run(*_within(inside), *LIST, "-a")) if not inside or _has_jail() else {}

    def advertised_addresses(self, port: str) -> list[str]:
        link = parse_links(commands.attempt(*LIST, port).stdout).get(port)
        return [address.partition("/")[0] for address in link.advertised] if link else []

    def rename(self, port: str, name: str) -> None:
        _run(False, [f"ifconfig {port} name {name}"])

    def move(self, port: str, inside: bool) -> None:
        _run(False, [f"ifconfig {port} {'vnet' if inside else '-vnet'} {STACK}"])
        _run(inside, [f"ifconfig {port} inet6 ifdisabled", f"ifconfig {port} up"])

    def change(self, inside: bool, changes: Changes) -> None:
        removals = [f"route delete {_route(route)}" for route in changes.old_routes]
        removals += [f"ifconfig {name} {_family(a)} {a.partition('/')[0]} -alias" for name, a in changes.old_addresses]
        removals += [f"ifconfig {name} destroy" for name in changes.old_vlans]
        removals += [f"ifconfig {name} inet6 ifdisabled" for name in changes.old_ports]
        for line in removals:
            commands.attempt(*_within(inside), *line.split())
        additions = []
        for name in changes.new_vlans:
            additions += [f"ifconfig {name.partition('.')[0]} up", f"ifconfig {name} create"]
        links = self.links(inside)
        for name, addresses in changes.addresses.items():
            # ipfw's NAT, which serves the fetcher on the management port, does not work with TSO.
            additions += [f"ifconfig {name} inet6 -ifdisabled no_dad", f"ifconfig {name} {'' if inside else '-tso'} up"]
            present = links[name].addresses if name in links else []
            additions += [f"ifconfig {name} {_family(a)} {a} alias" for a in addresses if a not in present]
        try:
            _run(inside, additions)
        finally:
            for route in changes.routes:
                if commands.attempt(*_within(inside), "route", "change", *_route(route).split()).returncode:
                    _run(inside, [f"route add {_route(route)}"])
        if inside and (self._folder / "needs-default-route").exists():
            commands.attempt(*_within(True), "route", "add", "-inet", "default", HOST_ADDRESSES[0])

    def enforce(self, policy: Policy) -> None:
        for inside, listing in ((False, ipfw.management(policy)), (True, ipfw.dataplane(policy))):
            file = self._folder / "ipfw.rules"
            files.write(file, listing)
            commands.attempt(*_within(inside), "ipfw", "-q", "delete", "set", "2")
            _run(inside, ["sysctl net.inet.ip.fw.one_pass=0 net.inet.ip.fw.enable=1 net.inet6.ip6.fw.enable=1"])
            commands.run(*_within(inside), "ipfw", "-q", file)
        _run(False, [f"sysctl net.inet.ip.forwarding=1 net.inet6.ip6.accept_rtadv={int(policy.autoconfigure)}"])
        if policy.management_port:
            flag = "accept_rtadv" if policy.autoconfigure else "-accept_rtadv"
            commands.attempt("ifconfig", policy.management_port, "inet6", flag)
        ipv4, ipv6 = (int(any(listener.version == version for listener in policy.listeners)) for version in (4, 6))
        _run(True, [f"sysctl net.inet.ip.forwarding={ipv4} net.inet6.ip6.forwarding={ipv6}"])
        # A packet needs some route before the firewall can send it elsewhere. `change` adds it after the others.
        if policy.fetch_via_management and not policy.has_default_route:
            (self._folder / "needs-default-route").touch()
        else:
            files.remove(self._folder / "needs-default-route")
            commands.attempt(*_within(True), "route", "delete", "-inet", "default", HOST_ADDRESSES[0])

    def dhcp_client(self, port: str, hostname: str, folder: Path) -> list[str]:
        file = folder / "dhclient.conf"
        wanted = "subnet-mask, routers, domain-name-servers, domain-name, domain-search, ntp-servers"
        files.write(
            file, f'script "{folder / DHCP_HOOK.name}";\nsend host-name "{hostname}";\nrequest {wanted};\nretry 5;\n'
        )
        kept = ["-l", str(folder / "dhclient.leases"), "-p", str(folder / "dhclient.pid")]
        return ["dhclient", "-d", "-c", str(file), *kept, port]

    def time_client(self, servers: list[str], folder: Path) -> list[str]:
        file = folder / "ntp.conf"
        lines = ["restrict default ignore", "restrict source nomodify noquery notrap"]
        files.write(file, "\n".join([*lines, *(f"server {server} iburst" for server in servers)]) + "\n")
        return ["ntpd", "-n", "-g", "-c", str(file)]


def parse_links(listing: str) -> dict[str, Link]:
    links = {}
    for name, details in re.findall(r"^(\S+): flags=(.*(?:\n\t.*)*)", listing, re.M):
        mac = re.search(r"^\tether (\S+)", details, re.M)
        groups = " ".join(re.findall(r"^\tgroups: (.*)", details, re.M)).split()
        found = re.findall(r"^\tinet6? ([0-9a-f.:]+/[0-9]+)(.*)", details, re.M)
        own = {address: flags for address, flags in found if not is_link_local(address)}
        links[name] = Link(
            mac=mac[1] if mac else "",
            has_link="\tstatus: active" in details,
            is_port=mac is not None and VIRTUAL_GROUPS.isdisjoint(groups),
            addresses=list(own),
            advertised=[address for address, flags in own.items() if "autoconf" in flags],
        )
    return links


def _has_jail() -> bool:
    return commands.attempt("jls", "-j", STACK, "jid").returncode == 0


def _within(inside: bool) -> list[str]:
    return ["jexec", STACK] if inside else []


def _run(inside: bool, lines: list[str]) -> None:
    """Tries every line, and names the first that fails."""
    failed = [done for line in lines if (done := commands.attempt(*_within(inside), *line.split())).returncode]
    if failed:
        raise Refusal("command_failed", f"{' '.join(failed[0].args)}: {commands.complaint(failed[0])}")


def _family(address: str) -> str:
    return "inet6" if ":" in address else "inet"


def _route(route: Route) -> str:
    zone = f"%{route.interface}" if is_link_local(route.via) else ""
    return f"-{_family(route.to)} -net {route.to} {route.via}{zone}"
