"""The flow log's tables.

A row of `flows` holds only what differs from flow to flow. Whatever repeats is kept once, in a dictionary, and id 0
stands for none. A row's `position` numbers it in commit order.
"""

from typing import Any

from sqlalchemy import BigInteger, Boolean, Column, DateTime, Index, Integer, SmallInteger, Table, Text, Uuid, func
from sqlalchemy.dialects.postgresql import INET, JSONB

from margay_mgmt.core.db import Base

TIME = DateTime(timezone=True)


def _required(kind: Any, *names: str) -> list[Column[Any]]:
    return [Column(name, kind, nullable=False) for name in names]


def _key(kind: Any, name: str) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


def _dictionary(name: str, kind: Any, *columns: Column[Any]) -> Table:
    key: Column[Any] = Column("key", kind, nullable=False)
    return Table(name, Base.metadata, _key(Integer, "id"), key, *columns, Index(f"{name}_key", "key", unique=True))


OUTPUT_FIELDS = ("name", "bytes", "lost_bytes", "capped_bytes")

# Wide columns come first, so that none needs padding.
flows = Table(
    "flows",
    Base.metadata,
    *_required(BigInteger, "position"),
    *_required(TIME, "time"),
    *_required(BigInteger, "sequence", "duration", "client_bytes", "origin_bytes", "mirrored", "mirror_lost"),
    *_required(Integer, "span", "client_id", "name_id", "facet_id", "shape_id", "hello_id", "certificate_id"),
    *_required(Integer, "forged_id", "client_port"),
    Column("port", Integer),
    Column("list_line", BigInteger),
    *_required(SmallInteger, "worker"),
    *_required(Boolean, "ended"),
    Column("ja3", Uuid),
    *_required(Text, "flow_id"),
    Column("destination", INET),
    Column("community_id", Text),
    Column("requested_host", Text),
    Column("message", Text),
    # JSON: an array of `OUTPUT_FIELDS` for each output.
    Column("outputs", Text),
    *(Index(f"flows_{column}", column) for column in ("position", "client_id", "name_id", "facet_id")),
    postgresql_partition_by="LIST (span)",
)

names = _dictionary("flow_names", Text)
Index("flow_names_lower", func.lower(names.c.key))
Index("flow_names_trigrams", names.c.key, postgresql_using="gin", postgresql_ops={"key": "gin_trgm_ops"})
clients = _dictionary("flow_clients", INET)
# In these, `body` is a part of an event and `key` is its digest.
facets = _dictionary("flow_facets", Uuid, *_required(JSONB, "body"))
shapes = _dictionary("flow_shapes", Uuid, *_required(JSONB, "body"))
hellos = _dictionary("flow_hellos", Uuid, *_required(JSONB, "body"))
certificates = _dictionary("flow_certificates", Uuid, *_required(JSONB, "body"))

# The columns of `flows` that point into each dictionary.
REFERENCES = {
    names: ("name_id",),
    clients: ("client_id",),
    facets: ("facet_id",),
    shapes: ("shape_id",),
    hellos: ("hello_id",),
    certificates: ("certificate_id", "forged_id"),
}

# One for each partition of `flows`; a trigger makes the partition. `used` caches the dictionary ids of a closed one.
spans = Table(
    "flow_spans",
    Base.metadata,
    _key(Integer, "id"),
    *_required(TIME, "opened"),
    *_required(Boolean, "closed"),
    Column("used", JSONB(none_as_null=True)),
)

# Runs of positions within a span. They serve as the index on time, and as the unit of top lists.
blocks = Table(
    "flow_blocks",
    Base.metadata,
    _key(BigInteger, "first"),
    *_required(BigInteger, "last"),
    *_required(Integer, "span"),
    *_required(TIME, "oldest", "newest"),
    *_required(Boolean, "closed"),
)

# Ended flows in each period of `step` seconds.
totals = Table(
    "flow_totals",
    Base.metadata,
    _key(Integer, "step"),
    _key(TIME, "time"),
    _key(Integer, "facet_id"),
    *_required(BigInteger, "flows", "client_bytes", "origin_bytes"),
)

# The busiest values of the column `kind` in each closed block and, as block 0, in each closed span.
leaders = Table(
    "flow_leaders",
    Base.metadata,
    *_required(BigInteger, "block", "flows", "client_bytes", "origin_bytes"),
    *_required(Integer, "span", "key"),
    *_required(Text, "kind"),
    Index("flow_leaders_place", "span", "block", "kind"),
)

# One row. `generation` changes whenever dictionary entries go, which tells ingest to forget the ids that it knows.
state = Table(
    "flow_state",
    Base.metadata,
    _key(Integer, "id"),
    *_required(Text, "node", "spool_id"),
    *_required(BigInteger, "sequence", "position", "generation", "lost", "unreadable"),
    *_required(Boolean, "sweep_due"),
    Column("last_loss", TIME),
)

# Flows of these clients that began before `time` are dropped when they arrive.
erasures = Table("flow_erasures", Base.metadata, _key(Text, "pseudonym"), *_required(TIME, "time"))
