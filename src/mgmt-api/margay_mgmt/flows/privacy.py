"""What is taken out of an event before anyone sees it."""

import hmac
import re
from datetime import datetime
from functools import lru_cache
from ipaddress import IPv6Address, IPv6Network, ip_address

from sqlalchemy import select
from sqlalchemy.orm import Session

from margay_mgmt.core.context import Context
from margay_mgmt.flows.events import Event
from margay_mgmt.flows.models import erasures
from margay_mgmt.flows.schemas import LogSettings

# A pseudonym is an address, so that a SIEM still takes it as `source.ip`. No host has one of these (RFC 6666).
PSEUDONYMS = IPv6Network("100::/64")
# A restore or a join leaves the other box's key in this file, so that each client keeps its pseudonym.
RESTORED_KEY = "pseudonyms.key"


def pseudonym_key(ctx: Context) -> bytes:
    try:
        return (ctx.folder / RESTORED_KEY).read_bytes()
    except FileNotFoundError:
        return ctx.vault.keyed("flow-pseudonyms")


def pseudonym_of(ctx: Context, address: str) -> str:
    return _pseudonym(pseudonym_key(ctx), address)


class Screen:
    """The privacy settings and the erasures, as they stand when it is made."""

    def __init__(self, db: Session, ctx: Context, settings: LogSettings) -> None:
        self._key = pseudonym_key(ctx)
        # The nodes of a fleet share a configuration, and may share a host name.
        self._node = ctx.node if ctx.in_fleet else None
        self._hides_names = settings.omit_bypassed_names
        self._hides_clients = settings.pseudonymise_clients
        self._erased: dict[str, datetime] = {row.pseudonym: row.time for row in db.execute(select(erasures))}

    def is_like(self, other: "Screen") -> bool:
        return vars(self) == vars(other)

    def is_erased(self, event: Event) -> bool:
        if not self._erased:
            return False
        time = self._erased.get(_pseudonym(self._key, event["source"]["ip"]))
        return time is not None and datetime.fromisoformat(event["event"]["start"]) <= time

    def conceal(self, event: Event) -> None:
        if self._node:
            event.setdefault("observer", {})["name"] = self._node
        if self._hides_names and event["event"]["action"] == "bypass":
            _drop_names(event)
        if self._hides_clients:
            address = event["source"]["ip"]
            pseudonym = event["source"]["ip"] = _pseudonym(self._key, address)
            # It is a digest of the address and of values that stay, so it would give the address away.
            event["network"].pop("community_id", None)
            if "error" in event:
                whole = rf"(?<![\w.]){re.escape(address)}(?!\w)"
                event["error"]["message"] = re.sub(whole, pseudonym, event["error"]["message"])


def _drop_names(event: Event) -> None:
    event["destination"].pop("domain", None)
    event.pop("error", None)
    event["margay"].pop("requested_host", None)
    event["margay"].get("list", {}).pop("line", None)
    tls = event.get("tls", {})
    tls.pop("server", None)
    tls.get("client", {}).pop("server_name", None)


@lru_cache(maxsize=1 << 17)
def _pseudonym(key: bytes, text: str) -> str:
    address = ip_address(text)
    if isinstance(address, IPv6Address) and address in PSEUDONYMS:
        return str(address)
    return str(PSEUDONYMS[int.from_bytes(hmac.digest(key, address.packed, "sha256")[:8])])
