"""What the calibration benchmarks share."""

import argparse
import itertools
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
import yaml
from estimators.bandits import cressieread

import abgate
import evaluation
from abgate import Decision
from tests.pipeline import recorded_run


def seeded(scenario: str, trial: int) -> np.random.Generator:
    return np.random.default_rng([zlib.crc32(scenario.encode()), trial])


def decision_on(study: dict[str, Any]) -> Decision:
    """What `abgate.evaluate` says, in a home that has seen nothing else."""
    with scratch_home() as folder:
        return abgate.evaluate(written(study, folder))


def recorded_decision(path: Path) -> Decision:
    """What `abgate run` says and records, without Airflow."""
    return recorded_run(path).decision.read()


def lifts_of(study: dict[str, Any], alpha: float) -> dict[str, evaluation.Estimate]:
    """Each candidate's lift at `alpha`, by `evaluation.off_policy`: with no files or checks."""
    logs, candidates = study["logs"], study["candidates"]
    keys, logger = logs.get("segments"), study.get("logging_policy")
    results = evaluation.off_policy(
        logs["path"],
        {name: candidate["policy"] for name, candidate in candidates.items()},
        estimator=study["gate"].get("estimator", "ips"),
        estimators=[],
        baseline=study.get("baseline"),
        logging_policy={"path": logger, "keys": keys} if keys and logger is not None else logger,
        position_bias=logs.get("position_bias"),
        predictions=next(iter(candidates.values())).get("predictions"),
        keys=keys,
        alpha=alpha * len(candidates),
    )
    return {name: results[name].lift for name in candidates}


def interval_verdicts(study: dict[str, Any], alpha: float) -> list[str]:
    """On which side of the goal each candidate's interval lies."""
    goal = study["gate"].get("goal", {}).get("min_lift", 0)
    return [verdict_of(lift.lower, lift.upper, goal) for lift in lifts_of(study, alpha).values()]


def verdict_of(lower: float | None, upper: float | None, threshold: float) -> str:
    if lower is not None and lower > threshold:
        return "pass"
    return "fail" if upper is not None and upper < threshold else "inconclusive"


def cressie_read(propensity: Any, reward: Any, probability: Any) -> tuple[float, float]:
    """vw-estimators' 90% interval for the candidate's mean reward."""
    interval = cressieread.Interval(rmin=0, rmax=reward.max())
    for row in zip(propensity.tolist(), reward.tolist(), probability.tolist(), strict=True):
        interval.add_example(*row)
    lower, upper = interval.get(alpha=0.1)
    return lower, upper


@contextmanager
def scratch_home() -> Iterator[Path]:
    with (
        TemporaryDirectory() as folder,
        patch.dict(os.environ, ABGATE_HOME=folder, ABGATE_LEDGER=""),
    ):
        yield Path(folder)


def written(study: dict[str, Any], folder: Path) -> Path:
    """Frames become files. A candidate has learnt nothing from the log, unless it says so."""
    names = (f"table{number}.parquet" for number in itertools.count())

    def saved(value: Any) -> Any:
        if isinstance(value, pd.DataFrame):
            value.to_parquet(folder / (name := next(names)))
            return name
        return (
            {key: saved(each) for key, each in value.items()} if isinstance(value, dict) else value
        )

    content = saved({"name": "calibration", "ope": {"estimators": []}, **study})
    for candidate in content["candidates"].values():
        candidate.setdefault("trained_until", "never")
    (path := folder / "study.yaml").write_text(yaml.safe_dump(content, sort_keys=False))
    return path


def read_options(description: str | None, trials: int, file: str = "") -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    if file:
        parser.add_argument("file", help=f"the path of {file}")
    parser.add_argument("--trials", type=int, default=trials)
    parser.add_argument("--only", default="", help="scenarios whose kind or name has this text")
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    os.environ.update(ABGATE_THREADS="1", OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    return parser.parse_args()
