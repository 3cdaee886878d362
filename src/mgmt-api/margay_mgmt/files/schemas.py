from datetime import datetime
from typing import Annotated, Literal

from fastapi import Path
from pydantic import BaseModel, Field

FileKind = Literal["list", "certificates", "key", "password"]
READABLE = ("list", "certificates")
Sha256 = Annotated[str, Path(pattern=r"^[0-9a-f]{64}$")]


class StoredFile(BaseModel):
    reference: str = Field(description="What a setting says to name this file.")
    kind: FileKind | Literal["unknown"]
    name: str
    bytes: int
    readable: bool = Field(description="False if it may hold a secret.")
    in_use: bool = Field(description="The daemon needs it now.")
    uploaded_by: str | None
    uploaded_at: datetime | None
