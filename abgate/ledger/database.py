"""Opens the ledger, bringing it to the present format."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from abgate.connections import without_secrets
from abgate.home import home, make_folder, protect, store_url
from evaluation.errors import DataError

FORMAT = "1"
_MIGRATION_LOCK = 0x61626761


@contextmanager
def transaction() -> Iterator[sa.Connection]:
    """Open a transaction on the ledger. A database that cannot be used raises DataError."""
    url = _url()
    try:
        with _engine(url).begin() as connection:
            yield connection
    except sa.exc.DBAPIError as error:
        # Any other kind is a fault in the statement, and not in the database.
        if type(error) not in (sa.exc.DatabaseError, sa.exc.OperationalError):
            raise
        raise _unusable(url, "use", error) from None


def insert_once(connection: sa.Connection, table: sa.Table, row: Mapping[str, Any]) -> bool:
    """Insert a row unless its unique key is taken. Return whether it was inserted."""
    insert = sqlite.insert if connection.dialect.name == "sqlite" else postgresql.insert
    statement = insert(table).values(row).on_conflict_do_nothing().returning(sa.literal(1))
    return connection.execute(statement).first() is not None


def ledger_exists() -> bool:
    return bool(os.environ.get("ABGATE_LEDGER")) or _default_file().exists()


def _default_file() -> Path:
    if url := store_url():
        raise DataError(
            f"ABGATE_HOME is the object store {url}, which cannot hold the ledger. Set "
            "ABGATE_LEDGER to a database that every worker reaches, such as "
            "postgresql+psycopg://user@host/abgate."
        )
    return home() / "ledger.db"


def _url() -> sa.URL:
    if not (configured := os.environ.get("ABGATE_LEDGER")):
        if not (file := _default_file()).exists():
            make_folder(file.parent)
            # Closing a file drops this process's locks on it, so it is not opened if it exists.
            with suppress(FileExistsError):
                file.touch(0o600, exist_ok=False)
                protect(file)
        return sa.URL.create("sqlite", database=str(file))
    if not configured.startswith(("sqlite:", "postgresql:", "postgresql+")):
        raise DataError("ABGATE_LEDGER must be a URL that starts with sqlite:// or postgresql://.")
    try:
        url = sa.make_url(configured)
    except (sa.exc.ArgumentError, ValueError):
        raise DataError(
            "ABGATE_LEDGER is not a URL like postgresql://user@host:5432/name."
        ) from None
    if url.password and "@" in f"{url.host}{url.database}":
        raise DataError("In ABGATE_LEDGER, write an @ in the password as %40.")
    return url


def _unusable(url: sa.URL, verb: str, error: Exception) -> DataError:
    cause = without_secrets(str(getattr(error, "orig", None) or error).strip(), url)
    if isinstance(error, ImportError):
        cause += ". Install abgate[postgres], and begin the URL with postgresql+psycopg://."
    elif type(error) is sa.exc.DatabaseError:
        cause += ". If it is damaged, restore it from a backup."
    # Options go too, since drivers take passwords under many names.
    return DataError(f"Cannot {verb} the ledger at {url.set(query={})}: {cause}")


@cache
def _engine(url: sa.URL) -> sa.Engine:
    try:
        with (engine := _create_engine(url)).begin() as connection:
            _migrate(connection)
    except DataError:
        raise
    except (sa.exc.SQLAlchemyError, ImportError, ValueError, TypeError) as error:
        raise _unusable(url, "open", error) from None
    return engine


def _create_engine(url: sa.URL) -> sa.Engine:
    on_sqlite = url.get_backend_name() == "sqlite"
    # No pool: Airflow forks its workers, and a connection must not cross a fork.
    engine = sa.create_engine(
        url,
        poolclass=sa.NullPool,
        connect_args={"timeout": 60, "isolation_level": None} if on_sqlite else {},
    )
    if on_sqlite:
        # Taking the write lock first makes concurrent runs wait their turn instead of failing.
        sa.event.listen(engine, "begin", lambda opened: opened.exec_driver_sql("BEGIN IMMEDIATE"))
    return engine


def _migrate(connection: sa.Connection) -> None:
    if connection.dialect.name == "postgresql":
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
    if sa.inspect(connection).has_table("abgate_version"):
        stored = connection.exec_driver_sql("SELECT version_num FROM abgate_version").scalar_one()
        if stored == FORMAT:
            return
        if int(stored) > int(FORMAT):
            raise DataError(f"The ledger has format {stored}, from a newer abgate. Upgrade abgate.")
    from alembic import command, config

    settings = config.Config(attributes={"connection": connection})
    folder = str(Path(__file__).parent / "migrations")
    settings.set_main_option("script_location", folder.replace("%", "%%"))
    command.upgrade(settings, FORMAT)
