"""Imports Great Expectations, which takes a second, with its analytics switched off."""

import gc
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

# They take half of the import's time, for three expectations on distributions.
_UNUSED = ("scipy.stats", "altair")


@cache
def great_expectations() -> Any:
    """Import the library and return it."""
    os.environ.setdefault("GX_ANALYTICS_ENABLED", "false")
    # It would put hundreds of lines about its own workings into every task's log.
    logging.getLogger("great_expectations").setLevel(logging.WARNING)
    with _without_spark_connect(), _without_garbage_collection(), _deferring(*_UNUSED):
        import great_expectations
    return great_expectations


@contextmanager
def own_context(stores: Path | None = None) -> Iterator[Any]:
    """Open a temporary Data Context, and afterwards make the caller's own the current one again.

    Its stores are in memory, or in the folder `stores`.
    """
    os.environ["GX_ANALYTICS_ENABLED"] = "false"
    gx = great_expectations()
    from great_expectations.data_context.types import base

    config = base.DataContextConfig(
        store_backend_defaults=base.FilesystemStoreBackendDefaults(str(stores))
        if stores
        else base.InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
        progress_bars=base.ProgressBarsConfig(globally=False),
        analytics_enabled=False,
    )
    theirs = None
    with suppress(gx.exceptions.DataContextRequiredError):
        theirs = gx.data_context.project_manager.get_current_project()
    try:
        yield gx.get_context(mode="ephemeral", project_config=config)
    finally:
        if theirs is not None:
            gx.data_context.set_context(theirs)


class _Deferred(ModuleType):
    """Stands in for a module, which is imported when it is first used."""

    def __getattr__(self, attribute: str) -> Any:
        self.withdraw()
        return getattr(import_module(self.__name__), attribute)

    def withdraw(self) -> None:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]


@contextmanager
def _deferring(*names: str) -> Iterator[None]:
    """Whatever imports these modules within the block gets a stand-in."""
    stand_ins = list(map(_Deferred, names))
    for each in stand_ins:
        sys.modules.setdefault(each.__name__, each)
    try:
        yield
    finally:
        for each in stand_ins:
            each.withdraw()


@contextmanager
def _without_spark_connect() -> Iterator[None]:
    """Hide Spark Connect. Under `python -c`, importing it ends the process with status 0."""
    modules: dict[str, Any] = sys.modules
    hidden = modules.setdefault("pyspark.sql.connect", None) is None
    try:
        yield
    finally:
        if hidden:
            del modules["pyspark.sql.connect"]


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Pause the garbage collector, which would take a quarter of the import's time."""
    thresholds = gc.get_threshold()
    gc.set_threshold(0)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
