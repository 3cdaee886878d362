"""The `[[virtual_servers]]` and `[[pools]]` of a document."""

from ipaddress import IPv4Address, IPv6Address, ip_address

from margay_mgmt.configuration import named
from margay_mgmt.configuration.documents import Tree
from margay_mgmt.core.problems import Problem


def users_of(document: Tree, pool: str) -> list[str]:
    return [server["name"] for server in document.get("virtual_servers", []) if server.get("pool") == pool]


def remove_pool(document: Tree, name: str) -> None:
    named.remove(document, "pools", name)
    if users := users_of(document, name):
        raise Problem(409, "in_use", f"The pool {name} serves these virtual servers: {', '.join(users)}.")


def backend(pool: Tree, address: str) -> Tree:
    found = _find(pool, address)
    if found is None:
        raise Problem(404, "not_found", f"The pool {pool['name']} has no backend {address}.")
    return found


def put_backend(document: Tree, name: str, address: str, table: Tree) -> None:
    if _endpoint(str(table.get("address", address))) != _endpoint(address):
        raise Problem(422, "invalid", "The address differs from the one in the path.", field="address")
    pool = named.find(document, "pools", name)
    backends = pool.setdefault("backends", [])
    if former := _find(pool, address):
        backends[backends.index(former)] = table | {"address": former["address"]}
    else:
        backends.append({"address": address} | table)


def remove_backend(document: Tree, name: str, address: str) -> None:
    pool = named.find(document, "pools", name)
    gone = backend(pool, address)
    pool["backends"].remove(gone)


def _find(pool: Tree, address: str) -> Tree | None:
    wanted = _endpoint(address)
    return next((it for it in pool.get("backends", []) if _endpoint(it["address"]) == wanted), None)


def _endpoint(address: str) -> tuple[IPv4Address | IPv6Address, int]:
    """The status spells an IPv6 address in its shortest form, and the document as it was typed."""
    host, _, port = address.strip().rpartition(":")
    try:
        return ip_address(host.removeprefix("[").removesuffix("]")), int(port)
    except ValueError:
        detail = "A backend is an address and a port, like 192.0.2.1:80 or [2001:db8::1]:80."
        raise Problem(422, "invalid", detail, field="address") from None
