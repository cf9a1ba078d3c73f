"""Finds the column that tells several models' rows apart in one table."""

from collections.abc import Sequence

from evaluation.checks.advice import setting
from evaluation.checks.check import Fault
from evaluation.checks.observations import Observation
from evaluation.data.tables import Table
from evaluation.engines import sql
from evaluation.engines.sql import ROW

_MOST_COLUMNS, _MOST_MODELS = 20, 50

ONE_MODEL = Fault("one_model", "Choose one model's lists with `where`.")


def several_models(table: Table, unique: Sequence[str]) -> Observation | None:
    """For a table that repeats the `unique` columns: an unused one within which it does not."""
    if not table.origin:
        return None
    # A column with a value for each row, such as a row number, would tell any rows apart.
    most = min(_MOST_MODELS, table.count() // 2)
    for header in table.ignored[:_MOST_COLUMNS]:
        if header not in table.origin.stored.types:
            continue
        cells = table.origin.stored.select(f"{ROW}, {sql.identifier(header)}::VARCHAR AS model")
        rows = f"{table.view} JOIN {cells} USING ({ROW})"
        found = table.engine.rows(f"SELECT DISTINCT model FROM {rows} ORDER BY 1 LIMIT {most + 1}")
        names = [name for (name,) in found]
        again = f"SELECT 1 FROM {rows} GROUP BY model, {sql.columns(unique)} HAVING count(*) > 1"
        if 1 < len(names) <= most and all(names) and not table.engine.rows(f"{again} LIMIT 1"):
            statement = f"{table.title} has rows for each {header}: {', '.join(names)}."
            where = setting("where", header, names[0])
            fix = f"Keep to one of them: in a study, as in {where} beside the `path`."
            return Observation(ONE_MODEL, len(names), statement, fix=fix)
    return None
