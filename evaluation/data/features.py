"""Reads a log's context columns for a model."""

from collections.abc import Iterable

from evaluation.data.tables import Table
from evaluation.engines import sql


def feature_columns(table: Table, columns: Iterable[str]) -> dict[str, tuple[str, bool]]:
    """Return each column's SQL, and whether all its values are numbers. 007 counts as text."""
    found = {}
    for column in columns:
        value = f"TRY_CAST({sql.column(column)} AS DOUBLE)"
        padded = f"regexp_matches({sql.column(column)}::VARCHAR, '^0[0-9]')"
        numeric = not table.count(
            f"{sql.column(column)} IS NOT NULL AND ({value} IS NULL OR {padded})"
        )
        found[column] = (value if numeric else f"{sql.column(column)}::VARCHAR", numeric)
    return found
