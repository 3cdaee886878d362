"""The `cluster` settings: how a node asks for its share of the traffic."""

import copy
import re
from ipaddress import ip_address, ip_network
from typing import Any

from . import values
from .values import many, optional, refuse, switch, table, whole

# A segment that is passed on counts its hops in four bits.
MAX_PEERS = 14
# Three bands of this width fit in VRRP's priorities.
MAX_PRIORITY = 80
# How a stored password is shown. Written back, it keeps that password.
HIDDEN = "********"


def _password(value: object, field: str) -> str:
    # BIRD's strings have no escapes, and TCP's MD5 option takes 80 bytes.
    if not isinstance(value, str) or not re.fullmatch(r"[ !#-\[\]-~]{1,80}", value):
        refuse(field, "must be 1 to 80 printable ASCII characters, without a double quote or a backslash")
    return value


def _global_host(value: object, field: str) -> str:
    address = values.host(value, field)
    if ":" in address and ip_address(address).is_link_local:
        refuse(field, f"{address} is link-local; use a global or unique-local address")
    return address


def _router_id(value: object, field: str) -> str:
    if ":" in (address := values.host(value, field)):
        refuse(field, "must be written as an IPv4 address, and differ on each node")
    return address


def _interface(value: object, field: str) -> str:
    name = values.text(value, field)
    if len(name) > values.MAX_INTERFACE_NAME or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_.-]*", name):
        refuse(field, f"{name!a} is not the name of an interface, like eth1 or eth1.20")
    return name


_AS = whole(1, 2**32 - 2)
_NEIGHBOR = table(address=(_global_host, None), **{"as": (_AS, None)}, password=(optional(_password), None))
_BGP = table(
    local_as=(optional(_AS), None),
    router_id=(optional(_router_id), None),
    neighbors=(many(_NEIGHBOR, 16), []),
    prefixes=(many(values.network, 256), []),
    bfd=(switch, True),
)
_VRRP = table(
    interface=(optional(_interface), None),
    id=(whole(1, 255), 1),
    priority=(whole(1, MAX_PRIORITY), 40),
    addresses=(many(_global_host, 16), []),
)
_CLUSTER = table(
    mode=(values.one_of("off", "bgp", "vrrp"), "off"),
    peers=(many(_global_host, MAX_PEERS), []),
    service_addresses=(many(_global_host, 16), []),
    watch_ports=(many(_interface, 16), []),
    self_test_seconds=(whole(1, 3600), 30),
    bgp=(_BGP, {}),
    vrrp=(_VRRP, {}),
)


def read(value: object, field: str) -> dict[str, Any]:
    """With every default filled in. Only the mode in use has to be complete."""
    cluster: dict[str, Any] = _CLUSTER(value, field)
    prefix = f"{field}." if field else ""
    if cluster["mode"] == "bgp":
        _check_bgp(cluster, f"{prefix}bgp")
    if cluster["mode"] == "vrrp":
        _require(cluster["vrrp"], f"{prefix}vrrp", "interface", "addresses")
    for index, address in enumerate(cluster["service_addresses"]):
        if address in cluster["vrrp"]["addresses"]:
            refuse(f"{prefix}service_addresses.{index}", f"{address} is a VRRP address, which only one node may hold")
    for index, address in enumerate(cluster["peers"]):
        if address in cluster["service_addresses"] + cluster["vrrp"]["addresses"]:
            refuse(f"{prefix}peers.{index}", f"{address} is a shared address, not one node's own")
    return cluster


def announced(cluster: dict[str, Any]) -> list[str]:
    networks = [*cluster["bgp"]["prefixes"], *(str(ip_network(address)) for address in cluster["service_addresses"])]
    return list(dict.fromkeys(networks))


def hide_passwords(cluster: dict[str, Any]) -> dict[str, Any]:
    shown = copy.deepcopy(cluster)
    for neighbor in shown["bgp"]["neighbors"]:
        neighbor["password"] = neighbor["password"] and HIDDEN
    return shown


def restore_passwords(new: dict[str, Any], old: dict[str, Any]) -> None:
    known = {neighbor["address"]: neighbor["password"] for neighbor in old["bgp"]["neighbors"]}
    for index, neighbor in enumerate(new["bgp"]["neighbors"]):
        if neighbor["password"] == HIDDEN:
            if not known.get(neighbor["address"]):
                refuse(f"cluster.bgp.neighbors.{index}.password", f"none is stored for {neighbor['address']}: type it")
            neighbor["password"] = known[neighbor["address"]]


def _check_bgp(cluster: dict[str, Any], field: str) -> None:
    _require(cluster["bgp"], field, "local_as", "router_id", "neighbors")
    addresses = [neighbor["address"] for neighbor in cluster["bgp"]["neighbors"]]
    for index, address in enumerate(addresses):
        if address in addresses[:index]:
            refuse(f"{field}.neighbors.{index}.address", f"{address} is listed twice")
    if not announced(cluster):
        refuse(f"{field}.prefixes", "there is nothing to announce: give a prefix or a service address")
    for network in map(ip_network, announced(cluster)):
        if all(ip_address(address).version != network.version for address in addresses):
            refuse(f"{field}.neighbors", f"{network} needs a neighbor with an IPv{network.version} address")


def _require(section: dict[str, Any], field: str, *names: str) -> None:
    for name in names:
        if not section[name]:
            refuse(f"{field}.{name}", "is needed in this mode")
