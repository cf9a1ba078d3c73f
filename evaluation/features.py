"""Reads a log's context columns for a model."""

from collections.abc import Iterable

from evaluation.tables import Table, name


def feature_columns(table: Table, columns: Iterable[str]) -> dict[str, tuple[str, bool]]:
    """For each column, its SQL and whether it is numeric, which it is if every value is."""
    found = {}
    for column in columns:
        value = f"TRY_CAST({name(column)} AS DOUBLE)"
        padded = f"regexp_matches({name(column)}::VARCHAR, '^0[0-9]')"
        numeric = not table.count(f"{name(column)} IS NOT NULL AND ({value} IS NULL OR {padded})")
        found[column] = (value if numeric else f"{name(column)}::VARCHAR", numeric)
    return found
