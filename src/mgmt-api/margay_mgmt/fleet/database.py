"""The first connections to a fleet's database, whose failures an administrator has to understand."""

import contextlib
from collections.abc import Iterator

from sqlalchemy import Connection, NullPool
from sqlalchemy.exc import DBAPIError

from margay_mgmt.core import membership
from margay_mgmt.core.context import Context
from margay_mgmt.core.problems import Problem

LONGEST_CAUSE = 500


@contextlib.contextmanager
def transaction(ctx: Context, login: membership.Login, owner: str | None = None) -> Iterator[Connection]:
    membership.write_roots(ctx.folder, login)
    try:
        connection = membership.connect(ctx.folder, login, owner, poolclass=NullPool).connect()
    except DBAPIError as error:
        detail = f"{address(login)} cannot be reached as {login.user}: {cause(error.orig)}"
        raise Problem(422, "database_unreachable", detail, "database") from None
    with connection, connection.begin():
        yield connection


def address(login: membership.Login) -> str:
    host = f"[{login.host}]" if ":" in login.host else login.host
    return f"{host}:{login.port}/{login.name}"


def cause(error: BaseException | None) -> str:
    """Only the first line: the others may quote a row."""
    return str(error).partition("\n")[0][:LONGEST_CAUSE]
