"""From the settings to what each stack should have, and to the changes that get it there. No I/O."""

import re
from collections.abc import Collection
from typing import NamedTuple

from ..settings.document import Document, interface_name, is_link_local, is_on_link
from ..settings.values import refuse
from .lease import Lease
from .model import Changes, Link, Route


class Layout(NamedTuple):
    addresses: dict[str, list[str]]
    routes: list[Route]


def natural(name: str) -> list[str]:
    """Sorts eth2 before eth10."""
    return [part.zfill(8) if part.isdigit() else part for part in re.split(r"([0-9]+)", name)]


def check_ports(
    new: Document, old: Document, first: str | None, ports: Collection[str], claimed: dict[str, str]
) -> None:
    """Refuses what this box cannot do. What is unchanged passes, so that a dead card does not block other changes."""

    def check(name: str, field: str, refused: str) -> None:
        if name in claimed:
            refuse(field, f"{name} is {claimed[name]}, so it cannot {refused}")
        if name not in ports:
            refuse(field, f"this box has no port {name}; it has {', '.join(sorted(ports, key=natural)) or 'none'}")

    management = new["management"]["port"] or first
    if management and management != (old["management"]["port"] or first):
        check(management, "management.port", "be the management port")
    for index, port in enumerate(new["traffic"]["ports"]):
        field = f"traffic.ports.{index}.name"
        if port["name"] == management:
            refuse(field, f"{management} is the management port")
        if port not in old["traffic"]["ports"]:
            check(port["name"], field, "have addresses or VLANs")


def management_layout(management: Document, port: str | None, lease: Lease) -> Layout:
    if port is None:
        return Layout({}, [])
    addresses = list(dict.fromkeys(management["addresses"] + lease.addresses))
    gateways = {"0.0.0.0/0": lease.routers[0]} if lease.routers and is_on_link(lease.routers[0], addresses) else {}
    # A gateway in the leased network has to wait for the lease.
    for route in management["routes"]:
        if is_link_local(route["via"]) or is_on_link(route["via"], addresses):
            gateways[route["to"]] = route["via"]
    return Layout({port: addresses}, [Route(to, via, port) for to, via in gateways.items()])


def traffic_layout(traffic: Document, usable: Collection[str]) -> Layout:
    addresses = {interface_name(port): port["addresses"] for port in traffic["ports"] if port["name"] in usable}
    routes = [
        Route(route["to"], route["via"], name)
        for route in traffic["routes"]
        for name in addresses
        if is_on_link(route["via"], addresses[name])
    ]
    return Layout(addresses, routes)


def changes(before: Layout, wanted: Layout, links: dict[str, Link], claimed: Collection[str]) -> Changes:
    """Only interfaces that the agent has set up, or is to, are touched."""
    ours = [name for name in before.addresses | wanted.addresses if name in links and name not in claimed]
    given_up = [name for name in ours if name not in wanted.addresses]
    return Changes(
        old_routes=[Route(*route) for route in before.routes if Route(*route) not in wanted.routes],
        old_addresses=[
            (name, address)
            for name in ours
            for address in links[name].addresses
            if address not in wanted.addresses.get(name, []) + links[name].advertised
        ],
        old_vlans=[name for name in given_up if "." in name],
        old_ports=[name for name in given_up if "." not in name],
        new_vlans=[name for name in wanted.addresses if name not in links],
        addresses=wanted.addresses,
        routes=wanted.routes,
    )
