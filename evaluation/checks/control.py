"""Asks for the control to be named, where the log's own mean would be too easy to beat."""

from collections.abc import Iterator, Sequence

from evaluation.checks.check import Statement
from evaluation.checks.observations import Observation
from evaluation.data.tables import Table
from evaluation.engines import sql

RANDOM_CONTROL = Statement(
    "random_control",
    "If production serves a ranker, add `baseline: {policy: FILE}` with its scores. If random is "
    "the control that you mean, add `baseline: {logged: true}`.",
)
# Fewer rows than this many for each item may not have shown them all.
_ROWS_PER_ITEM = 10


def random_control(logs: Table, context: Sequence[str]) -> Iterator[Observation]:
    """Whether every choice was uniform, among however many items were eligible.

    A propensity of 1 / n is then that of n items or more, within the `context` that is known.
    """
    values = f"SELECT DISTINCT round(propensity, 12) AS p FROM {logs.view} ORDER BY 1 DESC LIMIT 50"
    is_whole = "p <= 0.5 AND abs(1 / p - round(1 / p)) < 1e-4 * least(1 / p, 10)"
    if not logs.engine.value(f"SELECT bool_and({is_whole}) FROM ({values})"):
        return
    by = "".join(f", {sql.column(column)}" for column in context)
    if not logs.engine.rows(f"""
        SELECT round(1 / propensity) AS items{by} FROM {logs.view} WHERE propensity >= 0.01
        GROUP BY ALL HAVING count(DISTINCT item_id) < items AND count(*) > {_ROWS_PER_ITEM} * items
        LIMIT 1"""):
        statement = (
            f"The control is uniformly random: every propensity in {logs.title} is 1 over a number "
            "of items. Nearly any ranker beats that."
        )
        yield Observation(RANDOM_CONTROL, 1, statement)
