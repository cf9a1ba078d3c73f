"""Recognises Delta, Iceberg and Hudi tables, whose folders must not be read as plain files."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from upath import UPath

from evaluation.errors import DataError

_ICEBERG_VERSION = re.compile(r"(v\d+|\d+-[-\da-f]+)(\.gz)?\.metadata\.json(\.gz)?")
_WAY_ROUND = (
    "Its folder also holds replaced and deleted rows. Export the table to Parquet, or read it with "
    "`connection` and `query` through an engine such as Trino."
)


def is_delta(folder: Path | UPath) -> bool:
    return (folder / "_delta_log").is_dir()


def refuse_table_formats(files: Iterable[Path | UPath]) -> None:
    """Refuse files that lie anywhere inside such a table, since a path may begin inside one."""
    folders: set[Any] = {file.parent for file in files}
    for folder in sorted(folders.union(*(each.parents for each in folders)), key=str):
        # A folder above the data may be closed to us.
        with suppress(OSError):
            _refuse_table(folder)


def _refuse_table(folder: Path | UPath) -> None:
    if is_delta(folder):
        raise DataError(
            f"{folder} is a Delta table, whose folder also holds replaced and deleted rows. Give "
            "that folder itself as `path`, and choose rows with `where`."
        )
    if (folder / ".hoodie").is_dir():
        raise DataError(f"{folder} is a Hudi table, which abgate cannot read. {_WAY_ROUND}")
    metadata = (folder / "metadata").iterdir() if (folder / "metadata").is_dir() else ()
    if any(_ICEBERG_VERSION.fullmatch(file.name) for file in metadata):
        raise DataError(f"{folder} is an Iceberg table, which abgate cannot read. {_WAY_ROUND}")
