"""What the calibration benchmarks share."""

import argparse
import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import pandas as pd
import yaml

import abgate
from abgate.gate.decision import Decision


def decision_on(study: dict[str, Any]) -> Decision:
    """What `abgate.evaluate` says, in a home that has seen nothing else."""
    with scratch_home() as folder:
        return abgate.evaluate(written(study, folder))


@contextmanager
def scratch_home() -> Iterator[Path]:
    with (
        TemporaryDirectory() as folder,
        patch.dict(os.environ, ABGATE_HOME=folder, ABGATE_LEDGER=""),
    ):
        yield Path(folder)


def written(study: dict[str, Any], folder: Path) -> Path:
    """Frames in the study become files."""
    names = (f"table{number}.parquet" for number in itertools.count())

    def saved(value: Any) -> Any:
        if isinstance(value, pd.DataFrame):
            value.to_parquet(folder / (name := next(names)))
            return name
        return (
            {key: saved(each) for key, each in value.items()} if isinstance(value, dict) else value
        )

    content = saved({"name": "calibration", "ope": {"estimators": []}, **study})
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
