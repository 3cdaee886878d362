"""`management.clients`: the networks that may use the API."""

from ipaddress import IPv6Address, ip_address, ip_network

from fastapi import Request

from margay_mgmt.access.guard import Address
from margay_mgmt.configuration.documents import Tree
from margay_mgmt.configuration.service import in_force
from margay_mgmt.core.context import Ctx
from margay_mgmt.core.problems import Problem

# Monitors and the users of the network come from anywhere.
OPEN_PATHS = ("/api/v1/health", "/api/v1/public/")


def admit_client(request: Request, ctx: Ctx, address: Address) -> None:
    if not request.scope["path"].startswith(OPEN_PATHS) and not admits(in_force(ctx), address):
        raise Problem(403, "client_not_allowed", f"Your address, {address}, is not in management.clients.")


def listed(document: Tree) -> list[str]:
    return document.get("management", {}).get("clients") or []


def admits(document: Tree, address: str) -> bool:
    networks = listed(document)
    if not networks:
        return True
    try:
        client = ip_address(address)
    except ValueError:
        return False
    client = (client.ipv4_mapped if isinstance(client, IPv6Address) else None) or client
    return any(client in ip_network(network.strip(), strict=False) for network in networks)
