"""The base of all tables, and the request's transaction."""

from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, Any, cast

import psycopg
from fastapi import Depends
from sqlalchemy import Connection, DateTime, Text
from sqlalchemy.dialects.postgresql import JSONB
from sqlalchemy.orm import DeclarativeBase, Session

from margay_mgmt.core.context import Ctx


class Base(DeclarativeBase):
    type_annotation_map = {str: Text, datetime: DateTime(timezone=True), dict[str, Any]: JSONB}


def driver(connection: Connection) -> psycopg.Connection[Any]:
    """For COPY, and what else SQLAlchemy lacks. It is in the same transaction."""
    return cast("psycopg.Connection[Any]", connection.connection.driver_connection)


def _transaction(ctx: Ctx) -> Iterator[Session]:
    with ctx.sessions() as db:
        yield db
        db.commit()


# The scope ends the transaction before the response is sent. A streamed body needs a session of its own.
Db = Annotated[Session, Depends(_transaction, scope="function")]
