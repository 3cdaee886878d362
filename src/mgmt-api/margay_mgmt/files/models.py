from datetime import datetime

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from margay_mgmt.core.db import Base


class FileRow(Base):
    """What is known about a file in the daemon's store."""

    __tablename__ = "stored_files"

    node: Mapped[str] = mapped_column(primary_key=True)
    reference: Mapped[str] = mapped_column(primary_key=True)
    kind: Mapped[str]
    name: Mapped[str]
    uploaded_by: Mapped[str | None]
    uploaded_at: Mapped[datetime]


class SharedFile(Base):
    """A file that every node of a fleet is to have."""

    __tablename__ = "shared_files"

    reference: Mapped[str] = mapped_column(primary_key=True)
    kind: Mapped[str]
    name: Mapped[str]
    uploaded_by: Mapped[str | None]
    uploaded_at: Mapped[datetime]
    dropped_at: Mapped[datetime | None]


class SharedPiece(Base):
    __tablename__ = "shared_file_pieces"

    reference: Mapped[str] = mapped_column(ForeignKey("shared_files.reference"), primary_key=True)
    position: Mapped[int] = mapped_column(primary_key=True)
    sealed: Mapped[bool]
    data: Mapped[bytes]
