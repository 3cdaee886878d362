import unicodedata
from datetime import datetime
from typing import Annotated, ClassVar

from pydantic import AfterValidator, BaseModel, Field

from margay_mgmt.core.schemas import Name, Schema


def normalised(passphrase: str) -> str:
    """Keyboards differ in how they compose an accent."""
    return unicodedata.normalize("NFC", passphrase)


Passphrase = Annotated[
    str,
    Field(min_length=12, max_length=256, pattern=r"^[^\x00-\x1f]*$", json_schema_extra={"format": "password"}),
    AfterValidator(normalised),
]


class BackupRequest(Schema):
    passphrase: Passphrase
    logs: bool = Field(default=False, description="Also the audit and the flow log.")


class Backup(BaseModel):
    name: str
    bytes: int
    created_at: datetime
    scheduled: bool
    logs: bool


class BackupMade(Backup):
    warnings: list[str]


PortNames = Annotated[dict[Name, Name], Field(max_length=256)]
PORT_MAP = "For a port of the backup, the port of this box that stands for it. `{}` keeps every name."


class Consents(Schema):
    allow_sensitive: bool = Field(default=False, description="Consent to a plaintext output or a weaker protection.")
    configuration: bool = Field(default=True, description="False leaves the configuration in force as it is.")
    confirm_seconds: int | None = Field(
        default=None, ge=1, le=3600, description="Revert the configuration unless confirmed."
    )


class RestoreQuery(Consents):
    port_map: str | None = Field(default=None, max_length=2048, description=f"A JSON object. {PORT_MAP}")


class RestoreChoices(Consents):
    port_map: PortNames | None = Field(default=None, description=PORT_MAP)


class RestoreRequest(RestoreChoices):
    passphrase: Passphrase


class Restored(BaseModel):
    created_at: datetime = Field(description="When the backup was made.")
    node: str = Field(description="Where it was made.")
    revision: int | None = Field(default=None, description="The new revision, if the configuration changed.")
    in_draft: bool = Field(
        default=False,
        description="The configuration waits in the draft, because its policy needs files of another box.",
    )
    revisions: int = 0
    files: int = 0
    cas: int = 0
    users: int = 0
    tokens: int = 0
    destinations: int = 0
    audit_entries: int = 0
    flows: int = 0
    warnings: list[str] = []


class Schedule(Schema):
    enabled: bool = False
    every_hours: int = Field(default=24, ge=1, le=24 * 31)
    keep: int = Field(default=7, ge=1, le=100, description="How many scheduled backups stay on the box.")
    logs: bool = False


class ScheduleChange(Schedule):
    passphrase: Passphrase | None = Field(default=None, description="Left out, the stored one is kept.")


class ScheduleInfo(Schedule):
    has_passphrase: bool
    next_at: datetime | None


class StoredSchedule(Schedule):
    KEY: ClassVar[str] = "backup"

    sealed_passphrase: str | None = None
