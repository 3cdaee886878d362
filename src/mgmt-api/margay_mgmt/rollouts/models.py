from datetime import datetime
from typing import Any

from sqlalchemy import BigInteger, ForeignKey, Identity
from sqlalchemy.orm import Mapped, mapped_column, relationship

from margay_mgmt.core.db import Base


class Step(Base):
    __tablename__ = "rollout_steps"

    rollout: Mapped[int] = mapped_column(BigInteger, ForeignKey("rollouts.id", ondelete="CASCADE"), primary_key=True)
    node: Mapped[str] = mapped_column(primary_key=True)
    position: Mapped[int]
    state: Mapped[str]
    detail: Mapped[str]
    # What the node must remember across a restart.
    progress: Mapped[dict[str, Any]]
    updated_at: Mapped[datetime]


class Rollout(Base):
    __tablename__ = "rollouts"

    id: Mapped[int] = mapped_column(BigInteger, Identity(), primary_key=True)
    kind: Mapped[str]
    target: Mapped[str]
    plan: Mapped[dict[str, Any]]
    state: Mapped[str]
    detail: Mapped[str]
    author: Mapped[str | None]
    started_at: Mapped[datetime]
    ended_at: Mapped[datetime | None]
    steps: Mapped[list[Step]] = relationship(order_by=Step.position, lazy="selectin")

    def step_of(self, node: str) -> Step | None:
        return next((step for step in self.steps if step.node == node), None)


class BundlePiece(Base):
    """Of the firmware that is being rolled out."""

    __tablename__ = "rollout_bundle_pieces"

    rollout: Mapped[int] = mapped_column(BigInteger, ForeignKey("rollouts.id", ondelete="CASCADE"), primary_key=True)
    position: Mapped[int] = mapped_column(primary_key=True)
    data: Mapped[bytes]
