"""From stored rows back to the ECS events that they were made of. `splitting.py` goes the other way."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import orjson
from sqlalchemy import ARRAY, ColumnElement, Integer, Row, Select, Table, Text, any_, cast, func, literal, select
from sqlalchemy.orm import Session

from margay_mgmt.flows.layout import Run
from margay_mgmt.flows.models import OUTPUT_FIELDS, REFERENCES, certificates, clients, flows, hellos, names, shapes

type Event = dict[str, Any]

_AS_TEXT = {"destination": func.host(flows.c.destination), "ja3": func.replace(cast(flows.c.ja3, Text), "-", "")}
_COLUMNS = [_AS_TEXT[column.name].label(column.name) if column.name in _AS_TEXT else column for column in flows.c]


def rows_of(run: Run) -> Select[Any]:
    return select(*_COLUMNS).where(within(run))


def within(run: Run) -> ColumnElement[bool]:
    return (flows.c.span == run.span) & flows.c.position.between(run.first, run.last)


def among(column: ColumnElement[Any], ids: Sequence[int]) -> ColumnElement[bool]:
    return column == any_(literal(list(ids), ARRAY(Integer)))


def look_up(db: Session, dictionary: Table, ids: set[int]) -> dict[int, Any]:
    value: ColumnElement[Any] = dictionary.c.get("body", dictionary.c.key)
    query = select(dictionary.c.id, func.host(value) if dictionary is clients else value)
    return {row[0]: row[1] for row in db.execute(query.where(among(dictionary.c.id, list(ids))))}


def at(event: Any, path: str) -> Any:
    """The value at a dotted path, or None."""
    for key in path.split("."):
        if not isinstance(event, dict):
            return None
        event = event.get(key)
    return event


def assemble(db: Session, rows: Sequence[Row[Any]]) -> list[tuple[int, Event]]:
    """Each row's position and event. Events share their inner objects, so treat them as read-only."""
    if not rows:
        return []
    records = [dict(zip(rows[0]._fields, row, strict=True)) for row in rows]
    known = {
        table: look_up(db, table, {record[column] for record in records for column in REFERENCES[table]})
        for table in (names, clients, shapes, hellos, certificates)
    }
    return [
        (record["position"], _event(record, known))
        for record in records
        # Else the row was erased after it was read.
        if record["client_id"] in known[clients] and record["shape_id"] in known[shapes]
    ]


def _event(row: dict[str, Any], known: dict[Table, dict[int, Any]]) -> Event:
    event: Event = {"@timestamp": _time(row["time"])}
    for key, value in known[shapes][row["shape_id"]].items():
        event[key] = dict(value) if isinstance(value, dict) else value
    name, margay = known[names].get(row["name_id"]), event["margay"]
    event["event"].update(
        id=row["flow_id"] + ("-end" if row["ended"] else "-start"),
        start=_time(row["time"] - timedelta(microseconds=row["duration"] // 1000)),
        duration=row["duration"],
        sequence=row["sequence"],
    )
    event["source"].update(ip=known[clients][row["client_id"]], port=row["client_port"], bytes=row["client_bytes"])
    _fill(event["destination"], ip=row["destination"], port=row["port"], bytes=row["origin_bytes"], domain=name)
    _fill(event["network"], community_id=row["community_id"])
    _fill(
        margay,
        flow_id=row["flow_id"],
        worker=row["worker"],
        mirror={"bytes": row["mirrored"], "lost_bytes": row["mirror_lost"]},
        forged=known[certificates].get(row["forged_id"]),
    )
    if row["outputs"] is not None:
        margay["mirror"]["outputs"] = [dict(zip(OUTPUT_FIELDS, it, strict=True)) for it in orjson.loads(row["outputs"])]
    if "requested_host" in margay:
        margay["requested_host"] = row["requested_host"] or name
    if row["list_line"] is not None:
        margay["list"] = {**margay["list"], "line": row["list_line"]}
    if row["message"] is not None:
        event["error"]["message"] = row["message"]
    if hello := known[hellos].get(row["hello_id"]):
        client = event["tls"]["client"] = {**hello["client"], "ja3": row["ja3"]}
        if "server_name" in client:
            client["server_name"] = name
        _fill(margay, offered_protocols=hello["protocols"])
    if certificate := known[certificates].get(row["certificate_id"]):
        event["tls"]["server"] = certificate
    return event


def _fill(target: Event, **values: Any) -> None:
    for key, value in values.items():
        if value is not None:
            target[key] = value


def _time(time: datetime) -> str:
    """As the daemon writes it: without trailing zeros."""
    return time.astimezone(UTC).isoformat(timespec="microseconds")[:-6].rstrip("0").rstrip(".") + "Z"
