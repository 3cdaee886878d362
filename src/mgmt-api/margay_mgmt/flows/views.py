"""An event as the API shows it: as a row, in detail, and as a line of CSV."""

import csv
import io
from collections.abc import Iterable
from typing import Any

from margay_mgmt.flows.events import Event, at
from margay_mgmt.flows.schemas import FlowCertificate, FlowDetail, FlowHandshake, FlowHello, FlowRow
from margay_mgmt.flows.splitting import is_post_quantum

_DETAILS = {
    "advice": "margay.advice",
    "message": "error.message",
    "ingress": "margay.ingress",
    "virtual_server": "margay.virtual_server",
    "backend": "margay.backend",
    "vlan": "network.vlan.id",
    "closed_by": "margay.closed_by",
    "bypassed_for": "margay.bypassed_for",
    "requested_host": "margay.requested_host",
    "protocol": "tls.next_protocol",
    "revocation": "margay.revocation",
    "community_id": "network.community_id",
    "list_name": "margay.list.name",
    "list_line": "margay.list.line",
}
_CSV_EXTRAS = {"issuer": "tls.server.issuer", "ja4": "tls.client.ja4", "message": "error.message"}
CSV_COLUMNS = (*(name for name in FlowRow.model_fields if name != "open"), *_CSV_EXTRAS)
# A spreadsheet takes a cell that begins with one of these for a formula.
_FORMULA_STARTS = tuple("=+-@＝＋－＠")


def row(position: int | None, event: Event) -> FlowRow:
    return FlowRow(**_summary(position, event))


def detail(position: int | None, event: Event) -> FlowDetail:
    margay, tls = event["margay"], event.get("tls", {})
    hello = None
    if client := tls.get("client"):
        named = {name: client.get(name) for name in ("server_name", "ja3", "ja4")}
        hello = FlowHello(**named, offered_protocols=margay.get("offered_protocols", []))
    return FlowDetail(
        **_summary(position, event),
        **{name: at(event, path) for name, path in _DETAILS.items()},
        notes=margay.get("notes", []),
        outputs=at(event, "margay.mirror.outputs") or [],
        loops=margay.get("loops", []),
        hello=hello,
        client_handshake=_handshake(tls),
        origin_handshake=_handshake(margay.get("origin_leg", {})),
        origin_certificate=_certificate(tls.get("server")),
        forged_certificate=_certificate(margay.get("forged")),
        event=event,
    )


def csv_head() -> str:
    """The byte order mark tells a spreadsheet that this is UTF-8."""
    return "\ufeff" + _csv([CSV_COLUMNS])


def csv_lines(found: Iterable[tuple[int, Event]]) -> str:
    records = (
        _summary(position, event) | {name: at(event, path) for name, path in _CSV_EXTRAS.items()}
        for position, event in found
    )
    return _csv([_cell(record[name]) for name in CSV_COLUMNS] for record in records)


def _csv(rows: Iterable[Iterable[Any]]) -> str:
    text = io.StringIO()
    # Quoting all text also holds it together where the spreadsheet splits at semicolons.
    csv.writer(text, quoting=csv.QUOTE_STRINGS).writerows(rows)
    return text.getvalue()


def _cell(value: Any) -> Any:
    if isinstance(value, str) and (value[:1].isspace() or value.startswith(_FORMULA_STARTS)):
        return "'" + value
    return value


def _summary(position: int | None, event: Event) -> dict[str, Any]:
    summary, source, destination, margay = event["event"], event["source"], event["destination"], event["margay"]
    return {
        "id": position,
        "flow_id": margay["flow_id"],
        "node": at(event, "observer.name"),
        "time": event["@timestamp"],
        "start": summary["start"],
        "duration_ms": summary["duration"] / 1e6,
        "open": summary["type"][1] != "end",
        "client": source["ip"],
        "client_port": source["port"],
        "name": destination.get("domain"),
        "destination": destination.get("ip"),
        "port": destination.get("port"),
        "action": summary["action"],
        "reason": summary["reason"],
        "outcome": summary["outcome"],
        "fault": margay.get("fault"),
        "rule": at(event, "rule.name"),
        "version": at(event, "tls.version"),
        "post_quantum": is_post_quantum(event),
        "client_bytes": source["bytes"],
        "origin_bytes": destination["bytes"],
    }


def _handshake(leg: Event) -> FlowHandshake | None:
    return FlowHandshake.model_validate({"curve": None, **leg}) if "version" in leg else None


def _certificate(found: Event | None) -> FlowCertificate | None:
    if not found:
        return None
    same = {name: found[name] for name in ("subject", "issuer", "not_before", "not_after")}
    return FlowCertificate(**same, serial=at(found, "x509.serial_number"), sha256=at(found, "hash.sha256"))
