"""The records in a backup. They are its format: add only fields with defaults, or else raise envelope.FORMAT."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field


class Record(BaseModel):
    model_config = ConfigDict(from_attributes=True)


class SavedFile(Record):
    reference: str = Field(pattern=r"^stored:[0-9a-f]{64}$")
    kind: Literal["list", "certificates", "key", "password", "unknown"] = "unknown"
    name: str = ""
    uploaded_by: str | None = None


class Manifest(Record):
    created_at: datetime
    node: str
    document: dict[str, Any]
    files: list[SavedFile]
    starters: list[Literal["finance", "health", "pinning"]]
    # In the signer's own wrapping, as base64.
    cas: str
    pseudonym_key: str = Field(pattern=r"^[0-9a-f]{64}$")
    # The columns of each table of the logs; empty without logs.
    tables: dict[str, list[str]]
    # That part of an appliance's system settings.
    traffic: dict[str, Any] | None = None


class SavedRevision(Record):
    number: int
    node: str
    serial: int
    commit_id: str | None
    digest: str
    document: dict[str, Any]
    kind: str
    state: str
    time: datetime
    author: str | None
    comment: str
    sensitive: list[str]


class SavedToken(Record):
    digest: str
    name: str
    scopes: list[str]
    created_at: datetime
    expires_at: datetime


class SavedUser(Record):
    name: str
    role: str
    disabled: bool
    password_hash: str | None
    oidc_issuer: str | None
    oidc_subject: str | None
    totp_secret: str | None
    totp_step: int
    recovery_digests: list[str]
    created_at: datetime
    tokens: list[SavedToken] = []


class SavedOption(Record):
    key: str
    value: dict[str, Any]
