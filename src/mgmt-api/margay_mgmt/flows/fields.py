"""The fields of the filter language: what each means, and where it is kept."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from sqlalchemy import ColumnElement, Table, Text, cast, func, select

from margay_mgmt.flows.events import Event, at
from margay_mgmt.flows.models import certificates, clients, facets, flows, hellos, names, shapes
from margay_mgmt.flows.splitting import is_post_quantum

# Parts the items of a list. The daemon writes this byte of remote text as `\x1f`.
SEPARATOR = "\x1f"


class Kind(StrEnum):
    TEXT = "text"
    LIST = "list"
    ADDRESS = "address"
    NUMBER = "number"
    SIZE = "size"
    DURATION = "duration"


@dataclass(frozen=True, eq=False)
class Field:
    """`stored` is the value in `dictionary`, or else in `flows`; `path` is the same value in an event."""

    name: str
    path: str
    description: str
    stored: ColumnElement[Any]
    dictionary: Table | None = None
    kind: Kind = Kind.TEXT
    aliases: tuple[str, ...] = ()
    values: tuple[str, ...] = ()

    def of(self, event: Event) -> Any:
        if self.name == "bytes":
            return event["source"]["bytes"] + event["destination"]["bytes"]
        value = is_post_quantum(event) if self.name == "post_quantum" else at(event, self.path)
        if isinstance(value, bool):
            return str(value).lower()
        return SEPARATOR.join(value) if isinstance(value, list) else value


def _facet(name: str, path: str, description: str, **more: Any) -> Field:
    return Field(name, path, description, facets.c.body[path].astext, facets, **more)


def _inner(table: Table, name: str, path: str, description: str, inner: str = "", **more: Any) -> Field:
    value = table.c.body[tuple((inner or path).split("."))]
    if more.get("kind") is Kind.LIST:
        items = func.array(select(func.jsonb_array_elements_text(value)).correlate(table).scalar_subquery())
        return Field(name, path, description, func.array_to_string(items, SEPARATOR), table, **more)
    return Field(name, path, description, value.astext, table, **more)


_ACTIONS = ("inspect", "bypass", "pass", "block", "none")
_PARTIES = ("client", "origin", "margay")
_FLAG = ("true", "false")

NAME = Field("name", "destination.domain", "The server's name.", names.c.key, names, aliases=("host", "sni", "domain"))
CLIENT = Field("client", "source.ip", "The client's address.", clients.c.key, clients, Kind.ADDRESS, ("src", "source"))
FIELDS = (
    NAME,
    CLIENT,
    Field("destination", "destination.ip", "The origin's address.", flows.c.destination, None, Kind.ADDRESS, ("dst",)),
    Field("port", "destination.port", "The origin's port.", flows.c.port, kind=Kind.NUMBER),
    Field("client_port", "source.port", "The client's port.", flows.c.client_port, kind=Kind.NUMBER),
    _facet("action", "event.action", "What was done with the flow.", values=_ACTIONS),
    _facet("reason", "event.reason", "Why it ended: a code from /reasons."),
    _facet("outcome", "event.outcome", "Whether a party is at fault.", values=("success", "failure", "unknown")),
    _facet("fault", "margay.fault", "Who is at fault.", values=_PARTIES),
    _facet("rule", "rule.name", "The rule that decided."),
    _facet("version", "tls.version", "The TLS version with the client.", aliases=("tls",), values=("1.2", "1.3")),
    _facet("post_quantum", "post_quantum", "Whether both key exchanges were.", aliases=("pq",), values=_FLAG),
    _facet("node", "observer.name", "The box."),
    Field("bytes", "", "Payload in both directions.", flows.c.client_bytes + flows.c.origin_bytes, kind=Kind.SIZE),
    Field("client_bytes", "source.bytes", "Payload from the client.", flows.c.client_bytes, kind=Kind.SIZE),
    Field("origin_bytes", "destination.bytes", "Payload from the origin.", flows.c.origin_bytes, kind=Kind.SIZE),
    Field("duration", "event.duration", "How long the flow lived.", flows.c.duration, kind=Kind.DURATION),
    _inner(shapes, "cipher", "tls.cipher", "The cipher with the client."),
    _inner(shapes, "curve", "tls.curve", "The key exchange with the client."),
    _inner(shapes, "resumed", "tls.resumed", "Whether the client resumed a session.", values=_FLAG),
    _inner(shapes, "origin_version", "margay.origin_leg.version", "The TLS version with the origin."),
    _inner(shapes, "alpn", "tls.next_protocol", "The protocol that the origin chose.", aliases=("protocol",)),
    _inner(shapes, "ingress", "margay.ingress", "How the client reached the box."),
    _inner(shapes, "virtual_server", "margay.virtual_server", "The virtual server that the client reached."),
    _inner(shapes, "backend", "margay.backend", "The backend that it was given to, as ADDRESS:PORT."),
    _inner(shapes, "closed_by", "margay.closed_by", "Who closed the flow.", values=_PARTIES),
    _inner(shapes, "bypassed_for", "margay.bypassed_for", "The reason code for a bypass that no rule asked for."),
    _inner(shapes, "observed", "margay.observed.action", "In observe mode, the action that enforcing would take."),
    _inner(shapes, "list", "margay.list.name", "The list that matched."),
    _inner(shapes, "vlan", "network.vlan.id", "The VLAN."),
    _inner(shapes, "loop", "margay.loops", "One of the loops that the flow crossed.", kind=Kind.LIST),
    _inner(shapes, "note", "margay.notes", "One of the flow's notes.", kind=Kind.LIST),
    _inner(hellos, "ja4", "tls.client.ja4", "The client's JA4.", "client.ja4"),
    Field("ja3", "tls.client.ja3", "The client's JA3.", func.replace(cast(flows.c.ja3, Text), "-", "")),
    _inner(certificates, "issuer", "tls.server.issuer", "The issuer of the origin's certificate.", "issuer"),
    _inner(certificates, "subject", "tls.server.subject", "The subject of the origin's certificate.", "subject"),
    _inner(certificates, "sha256", "tls.server.hash.sha256", "The digest of the origin's certificate.", "hash.sha256"),
    Field("message", "error.message", "What else is known about the reason.", flows.c.message),
    Field("community_id", "network.community_id", "The Community ID.", flows.c.community_id),
    Field("flow_id", "margay.flow_id", "The daemon's id of the flow.", flows.c.flow_id),
)
BY_NAME = {name: field for field in FIELDS for name in (field.name, *field.aliases)}
