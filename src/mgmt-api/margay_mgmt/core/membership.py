"""STATE/mgmt/fleet.json: what a node needs to use its fleet's database."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError
from sqlalchemy import URL, Engine, create_engine

from margay_mgmt.core.paths import write_whole

FILE = "fleet.json"
# libpq takes roots only from a file.
ROOTS_FILE = "fleet-database.pem"
SCHEMA = "margay"
# Each end gives up a silent link after about ten seconds. So a node that is cut off does not hang, nor keep its locks.
_CLIENT = {"keepalives_idle": 4, "keepalives_interval": 2, "keepalives_count": 3, "tcp_user_timeout": 10_000}
_SERVER = {
    "tcp_keepalives_idle": 4,
    "tcp_keepalives_interval": 2,
    "tcp_keepalives_count": 3,
    "tcp_user_timeout": 10_000,
    "idle_in_transaction_session_timeout": "30min",
    "timezone": "UTC",
    "jit": "off",
}

KEY_PATTERN = r"^[0-9a-f]{64}$"


class Login(BaseModel):
    host: str
    port: int
    name: str
    user: str
    password: str = Field(repr=False)
    ca: str | None


class Membership(BaseModel):
    format: Literal[1] = 1
    node: str
    database: Login
    # The role that owns the tables, and that every node acts as.
    owner: str = Field(pattern=r"^[a-z0-9_]+$")
    vault_key: str = Field(pattern=KEY_PATTERN, repr=False)


def exists(folder: Path) -> bool:
    return (folder / FILE).exists()


def read(folder: Path) -> Membership | None:
    try:
        return Membership.model_validate_json((folder / FILE).read_bytes())
    except FileNotFoundError:
        return None
    except ValidationError:
        raise ValueError(f"{folder / FILE} is damaged, or from a later release") from None


def write(folder: Path, membership: Membership) -> None:
    write_whole(folder / FILE, membership.model_dump_json(indent=2).encode())


def write_roots(folder: Path, login: Login) -> None:
    """Before the first `connect`."""
    if login.ca:
        write_whole(folder / ROOTS_FILE, login.ca.encode())


def connect(folder: Path, login: Login, owner: str | None = None, **pool: Any) -> Engine:
    settings = _SERVER | ({"role": owner, "search_path": f"{SCHEMA},public"} if owner else {})
    arguments = _CLIENT | {
        "host": login.host,
        "port": login.port,
        "dbname": login.name,
        "user": login.user,
        "password": login.password,
        "connect_timeout": 4,
        "application_name": "margay",
        "client_encoding": "UTF8",
        "options": " ".join(f"-c {name}={value}" for name, value in settings.items()),
        "gssencmode": "disable",
        "sslmode": "verify-full" if login.ca else "disable",
        "sslrootcert": str(folder / ROOTS_FILE),
        # There is none. libpq would look in the home folder, and fail if that is still root's.
        "sslcert": str(folder / "no-certificate"),
    }
    return create_engine(URL.create("postgresql+psycopg"), connect_args=arguments, hide_parameters=True, **pool)
