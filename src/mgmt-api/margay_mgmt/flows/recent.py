"""What the policy knew about recent flows, for replaying them under a draft."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import text
from sqlalchemy.orm import Session

from margay_mgmt.flows import layout
from margay_mgmt.flows.events import look_up
from margay_mgmt.flows.models import hellos

# How many of the newest rows are looked at, for each distinct flow asked for.
DEPTH = 2
LEAST_DEPTH = 100_000

# Flows that ended before a decision, the box's own and those of virtual servers never met the policy.
_DISTINCT = text("""
    WITH decided AS (
        SELECT id, body #>> '{network,vlan,id}' AS vlan, body ? 'tls' AS is_tls FROM flow_shapes
        WHERE body #>> '{event,action}' <> 'none'
          AND coalesce(body #>> '{margay,ingress}', '') NOT IN ('self_test', 'ca_endpoint', 'balancer')
    ), grouped AS (
        SELECT client_id, destination, port, name_id, is_tls, hello_id, vlan,
               max(certificate_id) AS certificate_id, count(*) AS flows, max(time) AS last_seen, max(position) AS newest
        FROM flows JOIN decided ON decided.id = shape_id
        WHERE span BETWEEN :first_span AND :last_span AND position >= :first AND time >= :since AND port IS NOT NULL
        GROUP BY 1, 2, 3, 4, 5, 6, 7 ORDER BY newest DESC LIMIT :limit
    )
    SELECT host(client.key), host(destination), port, name.key, is_tls, hello_id, vlan::int,
           certificate.body ->> 'issuer', flows, last_seen, newest
    FROM grouped JOIN flow_clients client ON client.id = client_id
    LEFT JOIN flow_names name ON name.id = name_id
    LEFT JOIN flow_certificates certificate ON certificate.id = certificate_id
    ORDER BY newest DESC
""")


@dataclass(slots=True)
class ReplayFlow:
    """Flows that are alike to the policy. `flow_id` is the `id` of the newest, as in `/flows/{id}`."""

    facts: list[Any]
    count: int
    last_seen: datetime
    flow_id: int


def for_replay(db: Session, since: datetime, limit: int) -> list[ReplayFlow]:
    """At most `limit` distinct flows, newest first."""
    runs = layout.runs(db, since, first=layout.newest(db) - max(limit * DEPTH, LEAST_DEPTH) + 1)
    if not runs:
        return []
    layout.tune(db)
    place = {"first_span": runs[0].span, "last_span": runs[-1].span, "first": runs[0].first}
    rows = db.execute(_DISTINCT, {**place, "since": since, "limit": limit}).all()
    bodies = look_up(db, hellos, {row[5] for row in rows})
    offers = {key: (body["protocols"] or [], body["client"].get("ja4")) for key, body in bodies.items()}
    nothing: tuple[list[str], None] = ([], None)
    return [
        ReplayFlow([client, origin, port, name, is_tls, *offers.get(hello, nothing), vlan, issuer], count, seen, newest)
        for client, origin, port, name, is_tls, hello, vlan, issuer, count, seen, newest in rows
    ]
