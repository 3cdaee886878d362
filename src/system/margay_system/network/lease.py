"""The DHCP lease that the hook noted. A server may send anything, so what is not valid is left out."""

import contextlib
from pathlib import Path
from typing import NamedTuple

from ..errors import Refusal
from ..settings import document, values


class Lease(NamedTuple):
    addresses: list[str]
    routers: list[str]
    dns: list[str]
    search: list[str]
    time: list[str]


NONE = Lease([], [], [], [], [])
_PARTS = (
    (values.address, 1),
    (values.host, 1),
    (values.host, document.MAX_DNS_SERVERS),
    (values.domain, document.MAX_SEARCH_DOMAINS),
    (values.host, document.MAX_TIME_SERVERS),
)


def read(folder: Path, port: str) -> Lease:
    try:
        parts = (folder / f"lease-{port}").read_text(errors="replace").split("\0")[:-1]
    except FileNotFoundError:
        return NONE
    if len(parts) != len(_PARTS):
        return NONE
    lease = Lease(*(_valid(reader, part)[:most] for part, (reader, most) in zip(parts, _PARTS, strict=True)))
    return lease if lease.addresses else NONE


def forget(folder: Path) -> None:
    for path in folder.glob("lease-*"):
        path.unlink(missing_ok=True)


def _valid(reader: values.Reader, words: str) -> list[str]:
    found = []
    for word in words.split():
        with contextlib.suppress(Refusal):
            found.append(reader(word, ""))
    return found
