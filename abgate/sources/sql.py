"""Streams a query's rows into Parquet, a batch at a time."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, time
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pyarrow as pa
import pyarrow.parquet as pq
import sqlalchemy as sa

from abgate.connections import find_connection, without_secrets
from abgate.sources.paths import Bounds
from abgate.sources.raw import column_names, text_schema
from evaluation.errors import DataError

# SQLAlchemy would not bind :since::date.
_CAST_PARAMETER = re.compile(r"(?<![:\w])(:since|:until)(?=::)")
_BATCH_ROWS = 50_000
_BEGINNING = datetime(1900, 1, 1, tzinfo=UTC)


def query_to_parquet(
    connection: str, query: str, bounds: Bounds, folder: Path, target: Path
) -> None:
    """Write a query's rows to `target` as text, with `:since` and `:until` bound to `bounds`."""
    url, hook = _located(connection, folder)
    try:
        with _read_only(url, hook) as database:
            ends = {"since": bounds[0] or _BEGINNING, "until": bounds[1]}
            parameters = {end: _parameter(moment, url) for end, moment in ends.items()}
            rows = database.execution_options(yield_per=_BATCH_ROWS).execute(
                sa.text(_CAST_PARAMETER.sub(r"(\1)", query)), parameters
            )
            names = column_names(list(rows.keys()), "The query")
            with pq.ParquetWriter(target, text_schema(names)) as writer:
                for batch in rows.partitions(_BATCH_ROWS):
                    columns = [_as_text(values) for values in zip(*batch, strict=True)]
                    writer.write_table(pa.table(columns, names=names))
    except (sa.exc.SQLAlchemyError, ImportError) as error:
        cause = without_secrets(str(getattr(error, "orig", None) or error).strip(), url)
        driver = " Install the database's driver." if isinstance(error, ImportError) else ""
        where = f"{url.get_backend_name()} database {url.database}"
        raise DataError(f"The query on the {where} failed: {cause}{driver}") from None


def _as_text(values: tuple[Any, ...]) -> Any:
    return pa.array([None if value is None else _text(value) for value in values], pa.string())


def _text(value: object) -> str:
    is_nested = isinstance(value, list | dict)
    return json.dumps(value, default=str, ensure_ascii=False) if is_nested else str(value)


def _located(connection: str, folder: Path) -> tuple[sa.URL, Any]:
    """The database's address, and the Airflow hook that must open it, if any."""
    if "://" in connection:
        url = sa.make_url(connection)
    elif (found := find_connection(connection)) is None:
        variable = f"AIRFLOW_CONN_{connection.upper()}"
        raise DataError(f"Airflow has no connection {connection!r}. Add it, or set {variable}.")
    elif found.conn_type == "sqlite":
        url = sa.URL.create("sqlite", database=found.host or found.schema)
    elif found.conn_type in ("postgres", "postgresql"):
        options = {k: v for k, v in found.extra_dejson.items() if k.startswith(("ssl", "options"))}
        login = found.login, found.password, found.host, found.port, found.schema
        url = sa.URL.create("postgresql", *login, query=options)
    else:
        # Its URI alone would lack a private key or a key file.
        return sa.make_url((hook := found.get_hook()).get_uri()), hook
    if url.drivername in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg"), None
    if url.get_backend_name() == "sqlite":
        file = quote(str(folder / (url.database or "")))
        return url.set(database=f"file:{file}", query={"mode": "ro", "uri": "true"}), None
    return url, None


@contextmanager
def _read_only(url: sa.URL, hook: Any) -> Iterator[sa.Connection]:
    options = {"poolclass": sa.NullPool}
    engine = hook.get_sqlalchemy_engine(options) if hook else sa.create_engine(url, **options)
    with engine.connect() as connection:
        if url.get_backend_name() == "postgresql":
            connection.exec_driver_sql("SET TRANSACTION READ ONLY; SET TIME ZONE 'UTC'")
        yield connection


def _parameter(moment: datetime, url: sa.URL) -> datetime | str:
    """A time to bind. SQLite compares text, where a bare date sorts before that day's times."""
    if url.get_backend_name() != "sqlite":
        return moment
    return f"{moment:%Y-%m-%d}" if moment.time() == time() else f"{moment:%Y-%m-%d %H:%M:%S}"
