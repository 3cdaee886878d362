"""History and the draft. Documents are `json`, not `jsonb`, which would reorder their settings."""

from datetime import datetime
from typing import Any

from sqlalchemy import JSON, BigInteger, ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from margay_mgmt.core.db import Base


class ConfigRevision(Base):
    __tablename__ = "config_revisions"

    # Not the daemon's serial, which starts afresh with a new state folder and is 0 for every seed.
    number: Mapped[int] = mapped_column(BigInteger, primary_key=True, autoincrement=False)
    node: Mapped[str]
    serial: Mapped[int] = mapped_column(BigInteger)
    commit_id: Mapped[str | None]
    digest: Mapped[str]
    document: Mapped[dict[str, Any]] = mapped_column(JSON, deferred=True)
    kind: Mapped[str]
    state: Mapped[str]
    time: Mapped[datetime]
    author: Mapped[str | None]
    comment: Mapped[str]
    sensitive: Mapped[list[str]] = mapped_column(JSON)
    # The rest is for a fleet. This is by the database's clock.
    deadline: Mapped[datetime | None]
    revert_asked: Mapped[bool | None]
    # Made at a node that did not run the revision before, so `sensitive` may be incomplete.
    unvetted: Mapped[bool | None]


class NodeConfiguration(Base):
    """What one node of a fleet has taken."""

    __tablename__ = "node_configurations"

    node: Mapped[str] = mapped_column(primary_key=True)
    own: Mapped[dict[str, Any]]
    applied_own: Mapped[dict[str, Any]]
    # The last one that it took for good, and the digest of what its daemon then ran.
    revision: Mapped[int | None] = mapped_column(BigInteger)
    digest: Mapped[str | None]
    has_drifted: Mapped[bool]
    # One that waits to be confirmed, and its serial in this node's daemon.
    trial_revision: Mapped[int | None] = mapped_column(BigInteger)
    trial_serial: Mapped[int | None] = mapped_column(BigInteger)


class ConfigDraft(Base):
    """At most one row, and none while the draft equals the revision in force."""

    __tablename__ = "config_drafts"

    base: Mapped[int] = mapped_column(BigInteger, ForeignKey("config_revisions.number"), primary_key=True)
    document: Mapped[dict[str, Any]] = mapped_column(JSON)
    updated_at: Mapped[datetime]
    # The latest editor is last.
    editors: Mapped[list[str]] = mapped_column(JSON)
    conflicts: Mapped[list[str]] = mapped_column(JSON)
    returned_from: Mapped[int | None] = mapped_column(BigInteger)
