"""Reads a file as a run would, without judging it."""

import pyarrow.parquet as pq

from abgate import home
from abgate.sources.snapshot import freeze_source
from evaluation.settings import Source


class _Here:
    def each(self, function, items, brief=False):
        return list(map(function, items))


def freeze(folder, path, role="logs", named=(), bounds=None, **settings):
    return freeze_source(_Here(), Source(path=path, **settings), folder, role, bounds, named=named)


def read(folder, name, content, role="logs", **settings):
    """The file's rows, and what is kept of it."""
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    [file], _ = freeze(folder, name, role, **settings)
    return pq.read_table(home.snapshots() / file.stored).to_pylist(), file


def values(rows, *columns):
    return [tuple(row.get(column) for column in columns) for row in rows]
