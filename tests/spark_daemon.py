"""Spark forks a Python worker for most queries, and each would import these again."""

import gc
from importlib import import_module

from pyspark import daemon

MODULES = (
    "abgate.sources.snapshot",
    "evaluation.engines.spark.engine",
    "evaluation.workflow.frames",
)

if __name__ == "__main__":
    for module in MODULES:
        import_module(module)
    # A worker looks for garbage after each task, and need not look among these.
    gc.freeze()
    daemon.manager()
