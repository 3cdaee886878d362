"""What a process of the API holds for its whole life."""

import functools
import os
import socket
import weakref
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

from fastapi import Depends, Request
from sqlalchemy import URL, Engine, NullPool, create_engine, event
from sqlalchemy.orm import Session, sessionmaker

from margay_mgmt.core import membership
from margay_mgmt.core.daemon import Daemon
from margay_mgmt.core.paths import HeldFolder, read_or_create
from margay_mgmt.core.vault import Vault
from margay_mgmt.migrations import migrate

DATABASE = "margay"
DATABASE_USER = "margay"
# More than the 40 threads that serve requests, so that those which wait for a connection cannot starve its holders.
MOST_CONNECTIONS = 50
KEPT_CONNECTIONS = 8
KEPT_FLEET_CONNECTIONS = 10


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
    # In a fleet, where `engine` and `vault` are the fleet's: the same node on its private database.
    own: "Context | None" = None
    # Of the cluster's agent, where it runs alone.
    cluster_socket: Path | None = None

    @property
    def in_fleet(self) -> bool:
        return self.own is not None

    @property
    def local(self) -> "Context":
        """For what must go on while the fleet's database is away."""
        return self.own or self


def open_context(
    state: Path | None = None,
    engine: Engine | None = None,
    system_socket: Path | None = None,
    cluster_socket: Path | None = None,
) -> Context:
    """On the fleet's database if the box is in one. Nothing is connected to yet."""
    own = open_own_context(state, engine, system_socket, cluster_socket)
    member = membership.read(own.folder)
    return as_member(own, member) if member else own


def as_member(own: Context, member: membership.Membership) -> Context:
    pool = {"pool_size": KEPT_FLEET_CONNECTIONS, "max_overflow": MOST_CONNECTIONS - KEPT_FLEET_CONNECTIONS}
    engine = membership.connect(own.folder, member.database, member.owner, pool_timeout=10, pool_pre_ping=True, **pool)
    # The database may be away when a new release starts, so the first connection that succeeds brings it up to date.
    unpooled = membership.connect(own.folder, member.database, member.owner, poolclass=NullPool)
    migrate_once = functools.cache(lambda: migrate(unpooled))
    event.listen(engine, "do_connect", lambda *_: migrate_once())
    own = replace(own, node=member.node, sessions=_sessions(own.engine, member.node))
    vault = Vault(bytes.fromhex(member.vault_key))
    return replace(own, engine=engine, sessions=_sessions(engine, member.node), vault=vault, own=own)


def open_own_context(
    state: Path | None = None,
    engine: Engine | None = None,
    system_socket: Path | None = None,
    cluster_socket: Path | None = None,
) -> Context:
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
        sessions=_sessions(engine, node),
        daemon=Daemon(state),
        system_socket=system_socket,
        cluster_socket=cluster_socket,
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


def _sessions(engine: Engine, node: str) -> sessionmaker[Session]:
    return sessionmaker(engine, expire_on_commit=False, info={"node": node})


async def _of_request(request: Request) -> Context:
    context: Context = request.app.state.ctx
    return context


Ctx = Annotated[Context, Depends(_of_request)]
