"""Reads the items that could be shown for each request."""

from dataclasses import replace

from evaluation.checks.arrival import profile_arrival
from evaluation.checks.observations import usable
from evaluation.data import schemas
from evaluation.data.schemas import LOGGED_REQUEST
from evaluation.data.tables import Table
from evaluation.engines import sql
from evaluation.engines.sql import ROW
from evaluation.settings import LogColumn
from evaluation.workflow.log import Log


def read_eligible(log: Log) -> Table | None:
    """Read the eligible items by key, from their own table or from the log's column of lists."""
    given, logs = log.given.eligible, log.sound
    if not isinstance(given, LogColumn):
        return log.find_table("eligible", given).keyed(schemas.ELIGIBLE, logs) if given else None
    column = given.column
    # Read apart from the log's other columns, so that no other query carries the lists.
    renames = {ours: theirs for ours, theirs in log.table.columns.items() if ours == column}
    cells = replace(log.table, columns=renames).read(
        schemas.Schema((column,), (), (), lists=(column,))
    )
    used = f"SELECT * FROM {cells.view} SEMI JOIN {logs.view} USING ({ROW})"
    if not usable(profile_arrival(cells := cells.derived(used, cells.types))):
        return cells
    keys = [LOGGED_REQUEST]
    cell = sql.column(column)
    lists = f"SELECT {ROW}, {cell} AS items FROM {cells.view} WHERE {cell} IS NOT NULL"
    # A request's list may be on each of its rows, or on one.
    query = f"""
        SELECT DISTINCT * FROM (
            SELECT {ROW}, {sql.columns(keys)}, unnest(items) AS item_id FROM (
                SELECT {sql.columns(keys)}, min({ROW}) AS {ROW}
                FROM {logs.view} JOIN ({lists}) USING ({ROW}) GROUP BY ALL)
            JOIN ({lists}) USING ({ROW}))
        WHERE item_id IS NOT NULL"""
    eligible = logs.derived(query, logs.types_of(keys) | {"item_id": "VARCHAR"}, keys).stored()
    return replace(eligible, title=f"The column {column}", missing={}, ignored=(), unmatched=0)
