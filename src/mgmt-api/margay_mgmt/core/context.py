"""What a process of the API holds for its whole life."""

import os
import socket
import weakref
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from fastapi import Depends, Request
from sqlalchemy import URL, Engine, create_engine
from sqlalchemy.orm import Session, sessionmaker

from margay_mgmt.core.daemon import Daemon
from margay_mgmt.core.paths import HeldFolder, read_or_create
from margay_mgmt.core.vault import Vault

DATABASE = "margay"
DATABASE_USER = "margay"
# More than the 40 threads that serve requests, so that those which wait for a connection cannot starve its holders.
MOST_CONNECTIONS = 50
KEPT_CONNECTIONS = 8


# Compared by identity, so that it can key a cache.
@dataclass(frozen=True, eq=False)
class Context:
    state: Path
    folder: Path
    node: str
    engine: Engine
    sessions: sessionmaker[Session]
    daemon: Daemon
    system_socket: Path | None
    vault: Vault


def open_context(state: Path | None = None, engine: Engine | None = None, system_socket: Path | None = None) -> Context:
    """By default for the folder in $MARGAY_STATE, or else ./var, and the database that the launcher runs there."""
    state = (state or Path(os.environ.get("MARGAY_STATE", "var"))).absolute()
    folder = state / "mgmt"
    folder.mkdir(mode=0o700, exist_ok=True)
    engine = engine or connect(folder / "postgres")
    # Kept, so that rows stay this box's when its host name changes.
    node = read_or_create(folder / "node", socket.gethostname().encode()).decode().strip()
    return Context(
        state=state,
        folder=folder,
        node=node,
        engine=engine,
        sessions=sessionmaker(engine, expire_on_commit=False, info={"node": node}),
        daemon=Daemon(state),
        system_socket=system_socket,
        vault=Vault.from_file(folder / "secret.key"),
    )


def connect(socket_folder: Path, database: str = DATABASE) -> Engine:
    held = HeldFolder(socket_folder)
    engine = create_engine(
        URL.create("postgresql+psycopg", DATABASE_USER, database=database),
        connect_args={"host": str(held.path), "port": 5432, "connect_timeout": 5, "options": "-c timezone=UTC"},
        pool_size=KEPT_CONNECTIONS,
        max_overflow=MOST_CONNECTIONS - KEPT_CONNECTIONS,
        pool_timeout=10,
        pool_pre_ping=True,
        hide_parameters=True,
    )
    weakref.finalize(engine, held.close)
    return engine


async def _of_request(request: Request) -> Context:
    context: Context = request.app.state.ctx
    return context


Ctx = Annotated[Context, Depends(_of_request)]
