"""abgate decides from production logs whether a recommender deserves an A/B test.

The names in `__all__` are the public API. Every other module is internal.
"""

import os
from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any

from abgate.hidden import refuse_hidden_packages

refuse_hidden_packages()

from evaluation.errors import DataError  # noqa: E402

if TYPE_CHECKING:
    from abgate.gate.decision import CandidateDecision, Decision

__all__ = ["CandidateDecision", "DataError", "Decision", "evaluate"]


def evaluate(
    study: str | os.PathLike[str] | Mapping[str, Any], *, mlflow: str | None = None
) -> "Decision":
    """Check and judge a study's candidates with no Airflow, record or alert. It clears nothing.

    The report and the frozen inputs are written under `ABGATE_HOME`.

    Args:
        study: The path of the study's YAML file, or a dict with the same keys. In a dict, a table
            may be a pandas, Polars or Arrow one, a policy a function, and a plug-in an object.
        mlflow: The name of an MLflow experiment, to log each candidate to.

    Raises:
        DataError: The study or one of its inputs cannot be read. Data that can be read but not
            trusted gives the verdict "blocked" instead.

    >>> decision = evaluate("examples/textbook/study.yaml")
    >>> decision.candidates["new-engine"].verdict
    'blocked'
    """
    # Imported here so that `abgate --help` and DAG parsing stay fast.
    from abgate.pipeline.local import evaluate_study
    from abgate.report.mlflow_runs import mlflow_logger

    log = mlflow_logger(mlflow)
    decision = evaluate_study(study)
    log(decision)
    return decision


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'abgate' has no attribute {name!r}")
    return getattr(import_module("abgate.gate.decision"), name)


def __dir__() -> list[str]:
    return list(__all__)
