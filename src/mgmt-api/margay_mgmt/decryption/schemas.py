from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from margay_mgmt.core.schemas import Note, Schema


class DecryptionChange(Schema):
    decrypting: bool = Field(strict=True)
    comment: Note = ""


class Decryption(BaseModel):
    decrypting: bool
    warning: str | None = Field(default=None, description="Set if a restart would undo the change, or if it waits.")


class Suggestion(BaseModel):
    id: str
    kind: Literal["pinning", "ca_missing", "client_certificate", "broken_origin"]
    name: str | None = None
    client: str | None = Field(default=None, description="If only one is concerned.")
    reason: str
    count: int
    clients: int
    first: datetime
    last: datetime
    advice: str
    dismissed_until: datetime | None


class DismissalRequest(Schema):
    days: int = Field(default=30, ge=1, le=3650)


class Exemption(BaseModel):
    id: str
    client: str
    name: str | None = Field(description="Null if the log leaves out the names of bypassed flows.")
    until: datetime
