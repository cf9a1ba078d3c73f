"""Runs a profile through Great Expectations, one expectation for each observation."""

import gc
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import pandas as pd

from evaluation.profiles.observations import Observation
from evaluation.results import finite
from validations.findings import Finding
from validations.rules import RULES, Bounds, Thresholds


def validate(
    suite: str, profile: Sequence[Observation], limits: Thresholds, advisory: bool = False
) -> list[Finding]:
    """Judge a profile. An expectation that crashes raises, so that it can never count as met.

    An `advisory` suite is on evidence that decides nothing, so it warns where it would block.
    """
    if not profile:
        return []
    gx, batches = _great_expectations()
    observations = {f"{seen.check}_{index}": seen for index, seen in enumerate(profile)}
    bounds = {key: RULES[seen.check].bounds(limits, seen) for key, seen in observations.items()}
    # Value expectations let nulls through. An aggregate over a null fails, as it should.
    expectations = [
        gx.expectations.ExpectColumnMaxToBeBetween(
            column=key,
            min_value=bounds[key][0],
            max_value=bounds[key][1],
            severity="warning"
            if advisory and RULES[seen.check].severity == "critical"
            else RULES[seen.check].severity,
        )
        for key, seen in observations.items()
    ]
    frame = pd.DataFrame({key: [float(seen.value)] for key, seen in observations.items()})
    outcome = batches.get_batch({"dataframe": frame}).validate(
        gx.ExpectationSuite(name=suite, expectations=expectations)
    )
    results = {result.expectation_config.kwargs["column"]: result for result in outcome.results}
    return [_finding(suite, seen, bounds[key], results[key]) for key, seen in observations.items()]


@cache
def _great_expectations() -> tuple[Any, Any]:
    """Imported on first use: it takes seconds."""
    os.environ["GX_ANALYTICS_ENABLED"] = "false"
    with _without_spark_connect(), _without_garbage_collection():
        import great_expectations as gx
    from great_expectations.data_context.types import base

    context = gx.get_context(
        mode="ephemeral",
        project_config=base.DataContextConfig(
            store_backend_defaults=base.InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
            progress_bars=base.ProgressBarsConfig(globally=False),
            analytics_enabled=False,
        ),
    )
    asset = context.data_sources.add_pandas("profiles").add_dataframe_asset("profile")
    return gx, asset.add_batch_definition_whole_dataframe("whole")


@contextmanager
def _without_spark_connect() -> Iterator[None]:
    """Great Expectations would import it, and under `python -c` that exits with status 0."""
    modules: dict[str, Any] = sys.modules
    hidden = modules.setdefault("pyspark.sql.connect", None) is None
    try:
        yield
    finally:
        if hidden:
            del modules["pyspark.sql.connect"]


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """It would take a quarter of the time, and find next to nothing."""
    thresholds = gc.get_threshold()
    gc.set_threshold(0)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


def _finding(suite: str, seen: Observation, bounds: Bounds, result: Any) -> Finding:
    if "observed_value" not in result.result:
        raise RuntimeError(f"The check {seen.check} crashed: {result.exception_info}")
    passed = bool(result.success)
    return Finding(
        suite=suite,
        check=seen.check,
        severity=result.expectation_config.severity.value,
        passed=passed,
        observed=finite(seen.value),
        threshold=_in_words(bounds),
        message=seen.statement,
        examples=() if passed else seen.examples,
        fix=None if passed else seen.fix or RULES[seen.check].fix,
    )


def _in_words(bounds: Bounds) -> str:
    least, most = bounds
    if least is None:
        return f"at most {most:g}" if most else "0"
    return f"at least {least:g}" if most is None else f"{max(least, 0):.4g} to {most:.4g}"
