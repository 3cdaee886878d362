from datetime import datetime
from typing import Any

from sqlalchemy import BigInteger, func
from sqlalchemy.orm import Mapped, mapped_column

from margay_mgmt.core.db import Base


class FleetNode(Base):
    """Its times are the database's, so that the nodes' clocks play no part. A revoked one keeps its row."""

    __tablename__ = "fleet_nodes"

    name: Mapped[str] = mapped_column(primary_key=True)
    url: Mapped[str]
    # In PostgreSQL.
    role: Mapped[str] = mapped_column(default="")
    joined_at: Mapped[datetime] = mapped_column(server_default=func.now())
    last_seen: Mapped[datetime] = mapped_column(server_default=func.now())
    revoked_at: Mapped[datetime | None]
    # A `NodeReport`.
    status: Mapped[dict[str, Any]] = mapped_column(default=dict)


class DrainOrder(Base):
    """Until its node has obeyed it."""

    __tablename__ = "fleet_drain_orders"

    node: Mapped[str] = mapped_column(primary_key=True)
    # A `NodeOrder`.
    verb: Mapped[str]


class JoinToken(Base):
    __tablename__ = "fleet_tokens"

    digest: Mapped[str] = mapped_column(primary_key=True)
    issuer: Mapped[str]
    expires_at: Mapped[datetime]
    # Once it is spent: the role that it bought, until the new node has used that.
    role: Mapped[str | None]


class SpoolPlace(Base):
    """How far the flow log has come in each node's spool. A lone box has this in `flow_state`."""

    __tablename__ = "fleet_spools"

    node: Mapped[str] = mapped_column(primary_key=True)
    spool_id: Mapped[str]
    sequence: Mapped[int] = mapped_column(BigInteger)
