"""Questions to the audit, and its answers."""

import json
from datetime import datetime
from typing import Annotated, Any, Self

from pydantic import AwareDatetime, BaseModel, Field

from margay_mgmt.audit.models import AuditEntry
from margay_mgmt.core.schemas import Schema

Text = Annotated[str, Field(max_length=512)]


class AuditSearch(Schema):
    actor: Text | None = None
    action: Text | None = Field(None, description="An action, or its first words: `user` finds `user.create`.")
    target: Text | None = None
    address: Text | None = None
    node: Text | None = None
    since: AwareDatetime | None = None
    until: AwareDatetime | None = None
    cursor: Annotated[str, Field(pattern=r"^[0-9]{1,18}$", max_length=18)] | None = None
    limit: int = Field(100, ge=1, le=1000)


class NotedHead(Schema):
    """An entry noted earlier and kept elsewhere, which the chain must still hold."""

    position: Annotated[int, Field(ge=1, lt=2**53)] | None = None
    hash: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$", max_length=64)] | None = None


class AuditItem(BaseModel):
    position: int
    time: datetime
    node: str
    actor: str | None
    role: str
    via: str
    address: str
    action: str
    target: str
    detail: dict[str, Any]
    previous: str
    hash: str

    @classmethod
    def of(cls, entry: AuditEntry) -> Self:
        fields = {name: getattr(entry, name) for name in cls.model_fields}
        return cls(**fields | {"detail": detail_of(entry)})


class Verification(BaseModel):
    ok: bool
    entries: int = Field(description="How many were found sound.")
    position: int = Field(description="Of the last sound entry.")
    hash: str = Field(description="Of the last sound entry.")
    broken_at: int | None = None
    problem: str | None = None


def detail_of(entry: AuditEntry) -> dict[str, Any]:
    """An entry that was tampered with can still be listed."""
    try:
        detail = json.loads(entry.detail)
    except ValueError:
        detail = None
    return detail if isinstance(detail, dict) else {"unreadable": entry.detail}
