"""Runs a team's own Great Expectations suite on the log.

The rows go to a SQLite file, so that memory is bounded and an aggregate still covers them all.
"""

import json
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from evaluation.engines import sql
from evaluation.errors import DataError
from validations.batch import documents_of
from validations.findings import Finding
from validations.library import great_expectations, own_context
from validations.suites import Validated

SUITE = "team suite"


def read_suite(content: bytes, title: str) -> Any:
    """Load a suite from its JSON, or raise DataError if it could not all be run."""
    from validations import expectations as _  # noqa: F401

    try:
        given = json.loads(content)
        # The ids are those of the team's own store.
        expectations = [each | {"id": None} for each in given["expectations"]]
        suite = great_expectations().ExpectationSuite(given["name"], expectations)
    except Exception as error:
        cause = f"{type(error).__name__}: {str(error)[:300]}"
        raise DataError(
            f"{title} is no suite as Great Expectations 1 saves it ({cause})."
        ) from None
    # The library drops an expectation that it does not know, and only logs that.
    known = {each.expectation_type for each in suite.expectations}
    if unknown := [each["type"] for each in expectations if each["type"] not in known]:
        raise DataError(
            f"{title} has {unknown[0]}, which Great Expectations does not know. Correct its name, "
            "or remove it."
        )
    if not suite.expectations:
        raise DataError(f"{title} has no expectations, so it would check nothing.")
    return suite


def validate_rows(suite: Any, types: Mapping[str, str], batches: Iterator[Any]) -> Validated:
    """Run the suite on Arrow batches of text and numbers. `types` are SQLite types, by column."""
    with TemporaryDirectory() as folder, own_context() as context:
        _write(file := Path(folder, "log.db"), types, batches)
        source = context.data_sources.add_sqlite("abgate", connection_string=f"sqlite:///{file}")
        whole = source.add_table_asset("log", "log").add_batch_definition_whole_table("whole")
        outcome = whole.get_batch().validate(suite)
        source.get_engine().dispose()
    return Validated(list(map(_finding, outcome.results)), documents_of(suite, outcome))


def _write(file: Path, types: Mapping[str, str], batches: Iterator[Any]) -> None:
    columns = ", ".join(f"{sql.identifier(column)} {kind}" for column, kind in types.items())
    insert = f"INSERT INTO log VALUES ({', '.join('?' * len(types))})"
    with closing(sqlite3.connect(file)) as database, database:
        database.execute(f"CREATE TABLE log ({columns})")
        for batch in batches:
            values = (column.to_pylist() for column in batch.columns)
            database.executemany(insert, zip(*values, strict=True))


def _finding(result: Any) -> Finding:
    """Convert one expectation's result. One that crashed has failed, at its own severity."""
    config, found = result.expectation_config, result.result
    settings = {k: v for k, v in config.kwargs.items() if k != "batch_id"}
    observed = found.get("unexpected_count", found.get("observed_value"))
    crashes = [
        e.get("exception_message") for e in result.exception_info.values() if hasattr(e, "get")
    ]
    crash = result.exception_info.get("exception_message") or next(filter(None, crashes), None)
    seen = "unexpected rows" if "unexpected_count" in found else "observed"
    told = f"could not run: {str(crash)[:300]}" if crash else f"{seen}: {str(observed)[:200]}"
    passed, asked = bool(result.success), json.dumps(settings, default=str)[:300]
    return Finding(
        suite=SUITE,
        check=config.type,
        severity=config.severity.value,
        passed=passed,
        observed=observed if isinstance(observed, int | float) else None,
        threshold="the suite's",
        message=f"Your suite's {config.type} with {asked}, {told}.",
        examples=tuple(str(each)[:60] for each in found.get("partial_unexpected_list", ())[:5]),
        fix=None if passed else "Repair the log, or change that expectation in `validation.suite`.",
    )
