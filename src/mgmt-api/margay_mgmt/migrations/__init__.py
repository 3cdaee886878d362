"""The database's schema. A migration only adds, so that the previous release can still use the result."""

from pathlib import Path

from sqlalchemy import Connection, Engine, text

FOLDER = Path(__file__).parent


def migrate(engine: Engine) -> None:
    """Brings the database up to date in one transaction. One that a later release has migrated is left as it is."""
    with engine.begin() as connection:
        migrate_within(connection)


def migrate_within(connection: Connection) -> None:
    # Each file's name starts with its revision, so that most starts need not import Alembic.
    *earlier, _ = sorted(file.name.partition("_")[0] for file in FOLDER.glob("versions/[0-9]*.py"))
    # The nodes of a fleet take turns.
    connection.execute(text("SELECT pg_advisory_xact_lock(hashtext('margay.migrations'))"))
    if _revision(connection) in (None, *earlier):
        _upgrade(connection)


def _revision(connection: Connection) -> str | None:
    if connection.scalar(text("SELECT to_regclass('alembic_version')")) is None:
        return None
    revision: str | None = connection.scalar(text("SELECT version_num FROM alembic_version"))
    return revision


def _upgrade(connection: Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config()
    config.set_main_option("script_location", str(FOLDER).replace("%", "%%"))
    config.attributes["connection"] = connection
    command.upgrade(config, "head")
