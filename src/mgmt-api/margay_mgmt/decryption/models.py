from datetime import datetime

from sqlalchemy import BigInteger
from sqlalchemy.orm import Mapped, mapped_column

from margay_mgmt.core.db import Base


class Dismissal(Base):
    """`id` is a keyed hash, so this table names no client and no site."""

    __tablename__ = "dismissed_suggestions"

    node: Mapped[str] = mapped_column(primary_key=True)
    id: Mapped[str] = mapped_column(primary_key=True)
    until: Mapped[datetime]


class NodeSwitch(Base):
    """How one node of a fleet stands to the fleet's orders to stop and resume."""

    __tablename__ = "node_switches"

    node: Mapped[str] = mapped_column(primary_key=True)
    # Of the last order that it has seen.
    serial: Mapped[int] = mapped_column(BigInteger)
    decrypting: Mapped[bool]
    stopped_by_fleet: Mapped[bool]
