from datetime import datetime
from typing import Annotated

from fastapi import Path
from pydantic import BaseModel

Folder = Annotated[str, Path(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$", description="A stream's `root`.")]
Inside = Annotated[str, Path(min_length=1, max_length=512, description="The file's path in the folder.")]


class ContentFile(BaseModel):
    folder: str
    path: str
    bytes: int
    modified: datetime
