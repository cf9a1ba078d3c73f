"""Runs a suite of named expectations on a batch of measured values.

It imports little of abgate, so that a process of its own is ready soon.
"""

import json
from collections.abc import Sequence
from functools import cache
from threading import Lock
from typing import Any, NamedTuple

from validations.library import great_expectations, own_context

# The shared data source holds one batch at a time.
_ONE_BATCH = Lock()


class Expected(NamedTuple):
    """A check's id and usual `fix`, its measured value, and the `settings` of its expectation."""

    check: str
    fix: str
    value: float
    settings: dict[str, Any]


def run_suite(name: str, rows: Sequence[Expected]) -> tuple[list[bool], dict[str, str]]:
    """Whether each row passed, and the suite's documents. An expectation that crashes raises."""
    import pandas as pd

    from validations.named import expectation_of

    frame = pd.DataFrame({"value": [row.value for row in rows]})
    with _ONE_BATCH:
        batch = batch_definition().get_batch({"dataframe": frame})
        expectations = [
            expectation_of(row.check, row.fix)(profile_row=n, **row.settings)
            for n, row in enumerate(rows)
        ]
        suite = great_expectations().ExpectationSuite(name, expectations)
        outcome = batch.validate(suite)
    results = {each.expectation_config.kwargs["profile_row"]: each for each in outcome.results}
    return [_passed(row, results[n]) for n, row in enumerate(rows)], documents_of(suite, outcome)


def documents_of(suite: Any, result: Any) -> dict[str, str]:
    """By file name, a suite and its result as the library's JSON."""
    # Data Docs file a result under its run's time.
    result.meta["run_id"] = great_expectations().RunIdentifier()
    parts = {"suite.json": suite, "result.json": result}
    return {name: json.dumps(part.to_json_dict()) for name, part in parts.items()}


@cache
def batch_definition() -> Any:
    """Set up a data source for profiles once, since that takes as long as judging one."""
    with own_context() as context:
        asset = context.data_sources.add_pandas("abgate").add_dataframe_asset("profile")
        return asset.add_batch_definition_whole_dataframe("whole")


def _passed(row: Expected, result: Any) -> bool:
    if "observed_value" not in result.result:
        raise RuntimeError(f"The check {row.check} crashed: {result.exception_info}")
    return bool(result.success)
