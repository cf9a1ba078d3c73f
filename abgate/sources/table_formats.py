"""Tells a folder of files from a table whose own log says which of its files count."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import PurePosixPath

import fsspec

from evaluation.errors import DataError

_ICEBERG_VERSION = re.compile(r"(v\d+|\d+-[-\da-f]+)(\.gz)?\.metadata\.json(\.gz)?")
_WAY_ROUND = (
    "Its folder also holds replaced and deleted rows. Export the table to Parquet, or read it with "
    "`connection` and `query` through an engine such as Trino."
)


def is_delta(store: fsspec.AbstractFileSystem, folder: str) -> bool:
    return bool(store.isdir(f"{folder.rstrip('/')}/_delta_log"))


def refuse_table_formats(store: fsspec.AbstractFileSystem, files: Iterable[str]) -> None:
    """A glob or a folder may begin inside such a table, so every folder above a file counts."""
    parents = {PurePosixPath(file).parent for file in files}
    for folder in sorted({str(each) for parent in parents for each in (parent, *parent.parents)}):
        # A folder above the data may be closed to us.
        with suppress(OSError):
            if folder not in (".", "/"):
                _refuse_table(store, folder)


def _refuse_table(store: fsspec.AbstractFileSystem, folder: str) -> None:
    if is_delta(store, folder):
        raise DataError(
            f"{folder} is a Delta table, whose folder also holds replaced and deleted rows. Give "
            "that folder itself as `path`, and choose rows with `where`."
        )
    if store.isdir(f"{folder}/.hoodie"):
        raise DataError(f"{folder} is a Hudi table, which abgate cannot read. {_WAY_ROUND}")
    if store.isdir(metadata := f"{folder}/metadata"):
        names = (PurePosixPath(path).name for path in store.ls(metadata, detail=False))
        if any(map(_ICEBERG_VERSION.fullmatch, names)):
            raise DataError(f"{folder} is an Iceberg table, which abgate cannot read. {_WAY_ROUND}")
