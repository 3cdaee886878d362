"""The fleet's roles in PostgreSQL: one that owns the tables, and a login for each node.

The site's user makes them. Later a node reaches that user's CREATEROLE only through three functions, which touch
nothing but this fleet's logins.
"""

import secrets

from sqlalchemy import Connection, text

from margay_mgmt.core.db import driver
from margay_mgmt.core.membership import SCHEMA, Login
from margay_mgmt.core.problems import Problem

OLDEST_SERVER = 15
_FUNCTIONS_SCHEMA = "margay_roles"

_ESTABLISH = """
CREATE EXTENSION IF NOT EXISTS pg_trgm SCHEMA public;
CREATE ROLE {owner} NOLOGIN;
GRANT {owner} TO CURRENT_USER;
CREATE SCHEMA {schema} AUTHORIZATION {owner};
CREATE SCHEMA {functions};
GRANT USAGE ON SCHEMA {functions}, public TO {owner};
DO $$ BEGIN EXECUTE format('GRANT CONNECT ON DATABASE %I TO {owner}', current_database()); END $$;

CREATE FUNCTION {functions}.add_login(verifier text) RETURNS text {as_definer} $$
DECLARE login text = '{owner}_' || left(gen_random_uuid()::text, 8);
BEGIN
    EXECUTE format('CREATE ROLE %I LOGIN PASSWORD %L IN ROLE {owner}', login, verifier);
    EXECUTE format('GRANT %I TO CURRENT_USER', login);
    RETURN login;
END $$;

CREATE FUNCTION {functions}.bar_login(login text) RETURNS void {as_definer} $$
BEGIN
    IF login ~ '^{owner}_' AND EXISTS (SELECT FROM pg_roles WHERE rolname = login) THEN
        EXECUTE format('ALTER ROLE %I NOLOGIN PASSWORD NULL', login);
    END IF;
END $$;

CREATE FUNCTION {functions}.drop_barred() RETURNS void {as_definer} $$
DECLARE login text;
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('{functions}'));
    FOR login IN SELECT rolname FROM pg_roles WHERE rolname ~ '^{owner}_' AND NOT rolcanlogin LOOP
        PERFORM pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = login;
        EXECUTE format('REASSIGN OWNED BY %1$I TO {owner}; DROP OWNED BY %1$I; DROP ROLE %1$I', login);
    END LOOP;
END $$;
"""


def establish(site: Connection) -> str:
    """Returns the owner's name, which is random because a server may hold several fleets."""
    _check_fit(site)
    owner = f"margay_{secrets.token_hex(4)}"
    as_definer = "LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS"
    driver(site).execute(
        _ESTABLISH.format(owner=owner, schema=SCHEMA, functions=_FUNCTIONS_SCHEMA, as_definer=as_definer).encode()
    )
    return owner


def dismantle(site: Connection, owner: str, login: str) -> None:
    """Undoes a founding that failed, so that it can be tried again."""
    bar_login(site, login)
    drop_barred(site)
    site.execute(text(f"DROP SCHEMA {SCHEMA}, {_FUNCTIONS_SCHEMA} CASCADE; DROP OWNED BY {owner}; DROP ROLE {owner}"))


def add_login(connection: Connection, like: Login) -> Login:
    password = secrets.token_urlsafe(32)
    # The server gets only a verifier, so its log cannot hold the password.
    verifier = driver(connection).pgconn.encrypt_password(password.encode(), b"", b"scram-sha-256").decode()
    user = connection.scalar(text(f"SELECT {_FUNCTIONS_SCHEMA}.add_login(:verifier)"), {"verifier": verifier})
    return like.model_copy(update={"user": user, "password": password})


def bar_login(connection: Connection, login: str) -> None:
    """Commit this before `drop_barred`, or the node could reconnect between the end of its sessions and the drop."""
    connection.execute(text(f"SELECT {_FUNCTIONS_SCHEMA}.bar_login(:login)"), {"login": login})


def drop_barred(connection: Connection) -> None:
    connection.execute(text(f"SELECT {_FUNCTIONS_SCHEMA}.drop_barred()"))


def _check_fit(site: Connection) -> None:
    needs = {
        f"current_setting('server_version_num')::int >= {OLDEST_SERVER * 10_000}": (
            "host",
            f"A fleet needs PostgreSQL {OLDEST_SERVER} or later.",
        ),
        "current_setting('server_encoding') = 'UTF8'": ("name", "The database must have the encoding UTF8."),
        f"to_regnamespace('{SCHEMA}') IS NULL": (
            "name",
            "This database holds a fleet already. Join it, or use another.",
        ),
        "(SELECT rolcreaterole OR rolsuper FROM pg_roles WHERE rolname = current_user)": (
            "user",
            "The user needs CREATEROLE, to give each node a role of its own.",
        ),
        "has_database_privilege(current_database(), 'CREATE')": ("user", "The user must own the database."),
    }
    for condition, (field, detail) in needs.items():
        if not site.scalar(text(f"SELECT {condition}")):
            raise Problem(422, "database_unfit", detail, f"database.{field}")
