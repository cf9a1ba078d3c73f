"""Imports Great Expectations, which takes seconds, with its analytics switched off."""

import gc
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any


@cache
def great_expectations() -> Any:
    os.environ.setdefault("GX_ANALYTICS_ENABLED", "false")
    # These would put hundreds of lines about its own workings into every task's log.
    for module in ("_docs_decorators", "datasource.fluent.config"):
        logging.getLogger(f"great_expectations.{module}").setLevel(logging.WARNING)
    with _without_spark_connect(), _without_garbage_collection():
        import great_expectations
    return great_expectations


@contextmanager
def own_context() -> Iterator[Any]:
    """One that keeps nothing. A notebook's own is the present one again afterwards."""
    os.environ["GX_ANALYTICS_ENABLED"] = "false"
    gx = great_expectations()
    from great_expectations.data_context.types import base

    config = base.DataContextConfig(
        store_backend_defaults=base.InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
        progress_bars=base.ProgressBarsConfig(globally=False),
        analytics_enabled=False,
    )
    projects, theirs = gx.data_context.data_context.context_factory.project_manager, None
    with suppress(gx.exceptions.DataContextRequiredError):
        theirs = projects.get_current_project()
    try:
        context = gx.get_context(mode="ephemeral", project_config=config)
        # Each would write YAML or JSON into a store in memory that nobody reads.
        context.variables.save = lambda: None
        context.validation_results_store.store_validation_results = lambda **_: True
        yield context
    finally:
        if theirs is not None:
            projects.set_project(theirs)


def run_checkpoint(context: Any, batches: Any, suite: Any, **batch: Any) -> Any:
    """The suite's validation result."""
    from validations.unstored import checkpoint_of

    checkpoint = checkpoint_of(context.suites.add(suite), batches)
    [result] = checkpoint.run(batch or None).run_results.values()
    return result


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
