from datetime import datetime
from typing import Any

from sqlalchemy import ForeignKey, func
from sqlalchemy.orm import Mapped, mapped_column

from margay_mgmt.core.db import Base


class Root(Base):
    __tablename__ = "fleet_roots"

    id: Mapped[int] = mapped_column(primary_key=True)
    state: Mapped[str] = mapped_column(default="staged")
    # The node whose signer has the key. None if the organisation's own PKI signs.
    holder: Mapped[str | None]
    # PEM. That of an organisation's PKI comes with its first answer.
    certificate: Mapped[str | None]
    crl: Mapped[bytes | None]
    # The fields of each node's `csr` action.
    node_order: Mapped[dict[str, Any]]
    # Why the holder cannot do its part.
    trouble: Mapped[str] = mapped_column(default="")
    rollout: Mapped[int | None]
    created_at: Mapped[datetime] = mapped_column(server_default=func.now())
    activated_at: Mapped[datetime | None]
    # Since then, each of its keys is destroyed or revoked.
    closed_at: Mapped[datetime | None]


class Subordinate(Base):
    """One node's CA under one root."""

    __tablename__ = "fleet_subordinates"

    id: Mapped[int] = mapped_column(primary_key=True)
    root_id: Mapped[int] = mapped_column(ForeignKey("fleet_roots.id"))
    node: Mapped[str]
    # The request's common name, by which the node finds a key whose request never reached the database.
    title: Mapped[str]
    csr: Mapped[str | None]
    # PEM: its certificate, then each issuer.
    chain: Mapped[str | None]
    crl: Mapped[bytes | None]
    # In the node's signer, as last seen.
    stage: Mapped[str | None]
    trouble: Mapped[str] = mapped_column(default="")
    # Its node was revoked, or has lost the key.
    is_revoked: Mapped[bool] = mapped_column(default=False)
