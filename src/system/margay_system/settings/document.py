"""The settings document, and the rules that hold on any box."""

from ipaddress import ip_address, ip_interface, ip_network
from typing import Any

from . import cluster, values
from .values import many, optional, refuse, switch, table, whole

type Document = dict[str, Any]

FORMAT = 1
MAX_DNS_SERVERS, MAX_SEARCH_DOMAINS, MAX_TIME_SERVERS = 3, 6, 8
# The fetcher's link. The first is set aside for use within one host (RFC 7335).
PRIVATE_NETWORKS = (ip_network("192.0.0.4/30"), ip_network("fd6d:6172:6779::/64"))

_ROUTE = table(to=(values.network, None), via=(values.host, None))
_PORT = table(
    name=(values.port_name, None),
    vlan=(optional(whole(1, 4094)), None),
    addresses=(many(values.address, 16), []),
    clients=(switch, False),
)
_MANAGEMENT = table(
    port=(optional(values.port_name), None),
    dhcp=(switch, True),
    addresses=(many(values.address, 16), []),
    routes=(many(_ROUTE, 64), []),
)
_DNS = table(servers=(many(values.host, MAX_DNS_SERVERS), []), search=(many(values.domain, MAX_SEARCH_DOMAINS), []))
_TRAFFIC = table(
    ports=(many(_PORT, 64), []),
    routes=(many(_ROUTE, 256), []),
    intercept_ports=(many(values.tcp_ports, 64), []),
    reject_quic=(switch, True),
    fetch_via=(values.one_of("management", "traffic"), "management"),
)
_DOCUMENT = table(
    format=(whole(FORMAT, FORMAT), FORMAT),
    hostname=(values.hostname, "margay"),
    management=(_MANAGEMENT, {}),
    dns=(_DNS, {}),
    time=(table(servers=(many(values.server, MAX_TIME_SERVERS), [])), {}),
    traffic=(_TRAFFIC, {}),
    cluster=(cluster.read, {}),
)


def validate(written: object) -> Document:
    """The document with every default filled in."""
    if isinstance(written, dict) and written.get("format", FORMAT) != FORMAT:
        refuse("format", f"this release reads format {FORMAT} only")
    document: Document = _DOCUMENT(written, "")
    _check_management(document["management"])
    _check_traffic(document["traffic"], document["management"]["port"])
    return document


def check_cluster(document: Document) -> None:
    """Apart from `validate`, since the two parts are stored apart, and a power cut may come between them."""
    settings, ports = document["cluster"], document["traffic"]["ports"]
    if settings["mode"] == "off":
        return
    addresses = [address for port in ports for address in port["addresses"]]
    near = {f"peers.{index}": address for index, address in enumerate(settings["peers"])}
    if settings["mode"] == "bgp":
        near |= {
            f"bgp.neighbors.{index}.address": it["address"] for index, it in enumerate(settings["bgp"]["neighbors"])
        }
    elif settings["vrrp"]["interface"] not in [interface_name(port) for port in ports if port["addresses"]]:
        refuse("cluster.vrrp.interface", f"{settings['vrrp']['interface']} is not a traffic port with an address")
    for field, address in near.items():
        if not is_on_link(address, addresses):
            refuse(f"cluster.{field}", f"{address} is not in a network of any traffic port")
    shared = {"service_addresses": settings["service_addresses"], "vrrp.addresses": settings["vrrp"]["addresses"]}
    for field, listed in shared.items():
        for index, address in enumerate(listed):
            if address in (own.partition("/")[0] for own in addresses):
                refuse(f"cluster.{field}.{index}", f"{address} is this node's own address, so it cannot be shared")


def interface_name(port: Document) -> str:
    return f"{port['name']}.{port['vlan']}" if port["vlan"] else str(port["name"])


def is_on_link(gateway: str, addresses: list[str]) -> bool:
    return any(ip_address(gateway) in ip_interface(address).network for address in addresses)


def is_link_local(address: str) -> bool:
    return (parsed := ip_interface(address).ip).version == 6 and parsed.is_link_local


def _check_management(management: Document) -> None:
    if not management["dhcp"] and not management["addresses"]:
        refuse("management.addresses", "without DHCP, management needs an address")
    _check_addresses(management["addresses"], "management.addresses")
    _check_routes(management["routes"], management["addresses"], "management.routes")
    for index, route in enumerate(management["routes"]):
        if not (management["dhcp"] or is_link_local(route["via"]) or is_on_link(route["via"], management["addresses"])):
            refuse(f"management.routes.{index}.via", f"{route['via']} is not in a network of the management port")


def _check_traffic(traffic: Document, management_port: str | None) -> None:
    owners: dict[str, str] = {}
    names: set[str] = set()
    for index, port in enumerate(traffic["ports"]):
        field, name = f"traffic.ports.{index}", interface_name(port)
        if port["name"] == management_port:
            refuse(f"{field}.name", f"{management_port} is the management port")
        if name in names:
            refuse(f"{field}.name", f"{name} is listed twice")
        if len(name) > values.MAX_INTERFACE_NAME:
            refuse(f"{field}.vlan", f"{name} is too long a name for an interface")
        _check_addresses(port["addresses"], f"{field}.addresses")
        for place, address in enumerate(port["addresses"]):
            for other, owner in owners.items():
                if ip_interface(address).network.overlaps(ip_interface(other).network):
                    refuse(f"{field}.addresses.{place}", f"{address} overlaps {other} on {owner}")
        names.add(name)
        owners |= dict.fromkeys(port["addresses"], name)
    _check_routes(traffic["routes"], list(owners), "traffic.routes")
    for index, route in enumerate(traffic["routes"]):
        if not is_on_link(route["via"], list(owners)):
            refuse(f"traffic.routes.{index}.via", f"{route['via']} is not in a network of any traffic port")


def _check_addresses(addresses: list[str], field: str) -> None:
    parsed = [ip_interface(address) for address in addresses]
    for index, address in enumerate(parsed):
        if any(address.ip in private for private in PRIVATE_NETWORKS):
            refuse(f"{field}.{index}", f"{address.ip} belongs to the box's private link")
        if any(address.ip == earlier.ip for earlier in parsed[:index]):
            refuse(f"{field}.{index}", f"{address.ip} is listed twice")


def _check_routes(routes: list[Document], addresses: list[str], field: str) -> None:
    own = [ip_interface(address) for address in addresses]
    for index, route in enumerate(routes):
        to, via = ip_network(route["to"]), ip_address(route["via"])
        if to.version != via.version:
            refuse(f"{field}.{index}.via", f"must be an IPv{to.version} address, like its destination")
        if any(via == address.ip for address in own):
            refuse(f"{field}.{index}.via", f"{via} is the box's own address")
        if any(to == address.network for address in own):
            refuse(f"{field}.{index}.to", f"{to} is directly attached")
        if any(route["to"] == earlier["to"] for earlier in routes[:index]):
            refuse(f"{field}.{index}.to", f"{to} already has a route")
