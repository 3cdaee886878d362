"""Readers of single values. Each returns the one spelling that is stored, or refuses with the field's name."""

import ipaddress
import re
from collections.abc import Callable
from typing import Any, NoReturn

from ..errors import Refusal

type Reader = Callable[[object, str], Any]

LABEL = r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"
# Linux's limit, which is also FreeBSD's.
MAX_INTERFACE_NAME = 15


def refuse(field: str, why: str) -> NoReturn:
    raise Refusal("invalid", f"{field or 'the settings'}: {why}", field or None)


def table(**members: tuple[Reader, object]) -> Reader:
    """Each member has its reader, and the value to read if it is missing."""

    def read(value: object, field: str) -> dict[str, Any]:
        if not isinstance(value, dict):
            refuse(field, "must be an object")
        prefix = f"{field}." if field else ""
        for name in value:
            if name not in members:
                refuse(prefix + ascii(name)[1:-1][:64], f"is not a setting; there are {', '.join(members)}")
        return {name: reader(value.get(name, default), prefix + name) for name, (reader, default) in members.items()}

    return read


def many(reader: Reader, most: int) -> Reader:
    def read(value: object, field: str) -> list[Any]:
        if not isinstance(value, list):
            refuse(field, "must be a list")
        if len(value) > most:
            refuse(field, f"may have at most {most} entries")
        entries: list[Any] = []
        for index, written in enumerate(value):
            if (entry := reader(written, f"{field}.{index}")) in entries:
                refuse(f"{field}.{index}", "is listed twice")
            entries.append(entry)
        return entries

    return read


def optional(reader: Reader) -> Reader:
    return lambda value, field: None if value is None else reader(value, field)


def whole(least: int, most: int) -> Reader:
    def read(value: object, field: str) -> int:
        if type(value) is not int or not least <= value <= most:
            refuse(field, f"must be a whole number from {least} to {most}")
        return value

    return read


def one_of(*choices: str) -> Reader:
    def read(value: object, field: str) -> str:
        if (choice := text(value, field).lower()) not in choices:
            refuse(field, f"must be {' or '.join(choices)}")
        return choice

    return read


def switch(value: object, field: str) -> bool:
    if not isinstance(value, bool):
        refuse(field, "must be true or false")
    return value


def text(value: object, field: str) -> str:
    if not isinstance(value, str):
        refuse(field, "must be text")
    if len(value) > 300:
        refuse(field, "is too long")
    return value.strip()


def domain(value: object, field: str) -> str:
    name = text(value, field).lower().removesuffix(".")
    if len(name) > 253 or not re.fullmatch(rf"{LABEL}(\.{LABEL})*", name) or name.rpartition(".")[2].isdigit():
        refuse(field, f"{name!a} is not a name of letters, digits, hyphens and dots")
    return name


def hostname(value: object, field: str) -> str:
    if len(name := domain(value, field)) > 63:
        refuse(field, "may have at most 63 characters")
    return name


def port_name(value: object, field: str) -> str:
    name = text(value, field)
    if len(name) > MAX_INTERFACE_NAME or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]*", name):
        refuse(field, f"{name!a} is not the name of a port, like eth1")
    return name


def host(value: object, field: str) -> str:
    """The address of one other machine."""
    parsed = _parse(ipaddress.ip_address, value, field, "an IP address")
    mapped = parsed.version == 6 and parsed.ipv4_mapped
    if parsed.is_unspecified or parsed.is_multicast or parsed.is_loopback or parsed.is_reserved or mapped:
        refuse(field, f"{parsed} cannot be a machine's address on a network")
    return str(parsed)


def server(value: object, field: str) -> str:
    written = text(value, field)
    return host(written, field) if re.fullmatch(r"[0-9.]+|.*:.*", written) else domain(written, field)


def address(value: object, field: str) -> str:
    """One of the box's own, with the length of its network's prefix."""
    example = "an address with its prefix length, like 192.0.2.10/24"
    parsed = _parse(ipaddress.ip_interface, value, field, example)
    subnet = parsed.network
    if "/" not in str(value) or subnet.prefixlen == 0:
        refuse(field, f"must be {example}")
    host(str(parsed.ip), field)
    if parsed.version == 6 and parsed.is_link_local:
        refuse(field, "a port makes its own link-local address")
    if parsed.version == 4 and subnet.prefixlen < 31 and parsed.ip in (subnet[0], subnet[-1]):
        refuse(field, f"{parsed.ip} is the network's or the broadcast address of {subnet}")
    return str(parsed)


def network(value: object, field: str) -> str:
    return str(_parse(ipaddress.ip_network, value, field, "a network, like 10.0.0.0/8 or 0.0.0.0/0"))


def tcp_ports(value: object, field: str) -> int | str:
    """443, or a range like "8000-8100"."""
    found = re.fullmatch(r"([0-9]{1,5})(?:-([0-9]{1,5}))?", value.strip()) if isinstance(value, str) else None
    first, last = (int(found[1]), int(found[2] or found[1])) if found else (value, value)
    if type(first) is not int or type(last) is not int or not 1 <= first <= last <= 65535:
        refuse(field, 'must be a port from 1 to 65535, or a range like "8000-8100"')
    return first if first == last else f"{first}-{last}"


def _parse[T](parser: Callable[[str], T], value: object, field: str, expected: str) -> T:
    written = text(value, field)
    # A zone may hold any character, and these values become words of commands.
    if "%" not in written:
        try:
            return parser(written)
        except ValueError:
            pass
    refuse(field, f"{written!a} is not {expected}")
