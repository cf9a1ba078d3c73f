"""Compares tables with the training set, and with each other."""

from collections.abc import Sequence
from dataclasses import replace

from evaluation.data.schemas import PAIR
from evaluation.data.tables import Table
from evaluation.engines import sql


def also_in(table: Table, other: Table, columns: Sequence[str] = PAIR) -> Table:
    """The rows of `table` that match a row of `other` on `columns`."""
    return _joined(table, "SEMI", other, columns)


def not_in(table: Table, other: Table, columns: Sequence[str] = PAIR) -> Table:
    """The rows of `table` that match no row of `other` on `columns`."""
    return _joined(table, "ANTI", other, columns)


def _joined(table: Table, how: str, other: Table, columns: Sequence[str]) -> Table:
    on = sql.join_on(columns, ("a", table), ("b", other))
    query = f"SELECT a.* FROM {table.view} a {how} JOIN {other.view} b ON {on}"
    return replace(table, view=table.engine.view(query))


def raters_in(table: Table) -> str:
    """SQL for each `item`, as text, with the number of its `raters`."""
    return table.engine.store(f"""
        SELECT item_id::VARCHAR AS item, count(DISTINCT user_id) AS raters
        FROM {table.view} GROUP BY ALL""")
