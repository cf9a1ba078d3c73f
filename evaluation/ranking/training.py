"""Splits ratings by time, and compares tables with the training set."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from evaluation.data.schemas import PAIR
from evaluation.data.tables import Table
from evaluation.engines import sql
from evaluation.engines.sql import ROW


@dataclass(frozen=True)
class TimeSplit:
    """Holds out the rows from the moment `at` on, or else each user's `last` few."""

    at: datetime | None = None
    last: int | None = None

    def parts(self, ratings: Table) -> tuple[Table, Table]:
        """The rows to train on, and those held out. Every row must have a time."""
        if self.at:
            later = f"timestamp >= {sql.moment(self.at)}"
            before, after = ratings.where(f"NOT {later}"), ratings.where(later)
        else:
            # Ties go by item id, so that the order of the file does not matter.
            latest = ratings.engine.store(f"""
                SELECT {ROW} FROM (
                    SELECT {ROW}, row_number() OVER (PARTITION BY user_id
                        ORDER BY timestamp DESC, item_id::VARCHAR DESC, {ROW} DESC) AS age
                    FROM {ratings.view})
                WHERE age <= {self.last}""")
            before, after = (
                ratings.derived(
                    f"FROM {ratings.view} {how} JOIN {latest} USING ({ROW})", ratings.types
                )
                for how in ("ANTI", "SEMI")
            )
        return (
            replace(before, title=f"{ratings.title} (to train on)"),
            replace(after, title=f"{ratings.title} (held out)"),
        )


def also_in(table: Table, other: Table, columns: Sequence[str] = PAIR) -> Table:
    """The rows of `table` that match a row of `other` on `columns`."""
    return _joined(table, "SEMI", other, columns)


def not_in(table: Table, other: Table, columns: Sequence[str] = PAIR) -> Table:
    """The rows of `table` that match no row of `other` on `columns`."""
    return _joined(table, "ANTI", other, columns)


def same_event(ratings: Table, training: Table) -> tuple[str, ...]:
    """The columns that make two rows one event. A pair at another time is a repeat."""
    dated = all(
        t.has("timestamp") and not t.count("timestamp IS NULL") for t in (ratings, training)
    )
    return (*PAIR, "timestamp") if dated else PAIR


def _joined(table: Table, how: str, other: Table, columns: Sequence[str]) -> Table:
    on = sql.join_on(columns, ("a", table), ("b", other))
    query = f"SELECT a.* FROM {table.view} a {how} JOIN {other.view} b ON {on}"
    return replace(table, view=table.engine.view(query))


def raters_in(table: Table) -> str:
    """SQL for each `item`, as text, with the number of its `raters`."""
    return table.engine.store(f"""
        SELECT item_id::VARCHAR AS item, count(DISTINCT user_id) AS raters
        FROM {table.view} GROUP BY ALL""")
