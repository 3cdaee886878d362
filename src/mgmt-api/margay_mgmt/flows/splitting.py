"""Takes an event apart into a row and dictionary keys. This runs for every event, so it is kept flat.

What is left when the row's fields are taken out is the event's shape, so fields that a later daemon adds are kept.
"""

import re
from datetime import UTC, datetime
from operator import itemgetter
from typing import Any, NamedTuple

import orjson

from margay_mgmt.flows.events import Event, at
from margay_mgmt.flows.models import OUTPUT_FIELDS

COLUMNS = (
    "time, sequence, duration, client_bytes, origin_bytes, mirrored, mirror_lost, client_port, port, list_line, "
    "worker, ended, ja3, flow_id, destination, community_id, requested_host, message, outputs"
)
NULL = r"\N"
# Times outside these cannot be shown, whatever the flow's duration.
EARLIEST, LATEST = datetime(1000, 1, 1, tzinfo=UTC), datetime(9999, 1, 1, tzinfo=UTC)
LARGEST_COUNT = 1 << 56
# What the roll-ups count by.
FACETS = ("event.action", "event.reason", "event.outcome", "margay.fault", "rule.name", "tls.version", "observer.name")

_ESCAPES = str.maketrans({"\\": r"\\", "\t": r"\t", "\n": r"\n", "\r": r"\r"})
_output_values = itemgetter(*OUTPUT_FIELDS)
_JSON_ESCAPE = re.compile(rb"\\(?:u0000|\\)")


class Keys(NamedTuple):
    """A column of keys for each dictionary, after the rows' own `COLUMNS` in the text format of COPY."""

    texts: tuple[str, ...]
    clients: tuple[str, ...]
    names: tuple[str | None, ...]
    shapes: tuple[bytes, ...]
    hellos: tuple[bytes | None, ...]
    certificates: tuple[bytes | None, ...]
    forged: tuple[bytes | None, ...]


def parse(line: bytes) -> Any:
    """PostgreSQL holds no NUL, so it is spelt as the daemon spells other odd bytes."""
    if b"\\" in line:
        line = _JSON_ESCAPE.sub(lambda found: rb"\\x00" if len(found[0]) > 2 else found[0], line)
    return orjson.loads(line)


def escape(text: str) -> str:
    return text.translate(_ESCAPES)


def split(event: Event, sequence: int) -> tuple[Any, ...]:
    """One value for each of `Keys`. It uses the event up, and raises some error if it is not one."""
    summary, source, destination, margay = event["event"], event["source"], event["destination"], event["margay"]
    time = event.pop("@timestamp")
    mirror = margay.pop("mirror")
    duration, sent, received = summary.pop("duration"), source.pop("bytes"), destination.pop("bytes")
    if not (
        EARLIEST < datetime.fromisoformat(time) < LATEST and 0 <= sent | received < LARGEST_COUNT and duration >= 0
    ):
        raise ValueError("a time or a count is out of range")
    del summary["id"], summary["start"], summary["sequence"]
    name = destination.pop("domain", None)

    # Where a field repeats the name, the shape only says that it is there.
    requested = ja3 = message = line = outputs = NULL
    if "requested_host" in margay:
        if margay["requested_host"] != name:
            requested = escape(margay["requested_host"])
        margay["requested_host"] = True
    hello = certificate = None
    if "tls" in event:
        tls = event["tls"]
        if "client" in tls:
            client = tls.pop("client")
            ja3 = client.pop("ja3")
            if "server_name" in client:
                client["server_name"] = True
            hello = orjson.dumps({"client": client, "protocols": margay.pop("offered_protocols", None)})
        if "server" in tls:
            certificate = orjson.dumps(tls.pop("server"))
    forged = orjson.dumps(margay.pop("forged")) if "forged" in margay else None
    if "error" in event:
        message = escape(event["error"].pop("message"))
    if "list" in margay:
        line = margay["list"].pop("line", NULL)
    if "outputs" in mirror:
        outputs = escape(orjson.dumps(list(map(_output_values, mirror["outputs"]))).decode())

    text = (
        f"{time}\t{sequence}\t{duration}\t{sent}\t{received}\t{mirror['bytes']}\t{mirror['lost_bytes']}\t"
        f"{source.pop('port')}\t{destination.pop('port', NULL)}\t{line}\t{margay.pop('worker')}\t"
        f"{'t' if summary['type'][1] == 'end' else 'f'}\t{ja3}\t{margay.pop('flow_id')}\t"
        f"{destination.pop('ip', NULL)}\t{event['network'].pop('community_id', NULL)}\t{requested}\t{message}\t"
        f"{outputs}"
    )
    address = source.pop("ip")
    if type(address) is not str or not (name is None or type(name) is str):
        raise ValueError("the client or the name is not text")
    return text, address, name, orjson.dumps(event), hello, certificate, forged


def facet_of(event: Event) -> Event:
    """The values of `FACETS`, and whether the key exchange was post-quantum, by their paths."""
    facet = {path: value for path in FACETS if (value := at(event, path)) is not None}
    if not all(isinstance(value, str) for value in facet.values()) or not facet.keys() >= set(FACETS[:3]):
        raise ValueError("the action, the reason or the outcome is missing or not text")
    if (post_quantum := is_post_quantum(event)) is not None:
        facet["post_quantum"] = "true" if post_quantum else "false"
    return facet


def is_post_quantum(event: Event) -> bool | None:
    """Whether every key exchange that Margay took part in was; None if there was none."""
    groups = [group for path in ("tls.curve", "margay.origin_leg.curve") if (group := at(event, path))]
    return all("MLKEM" in str(group).upper() for group in groups) if groups else None
