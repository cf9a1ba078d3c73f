"""The studies that Airflow should offer, and the ids of their DAGs."""

import hashlib
import os
import re
from dataclasses import dataclass
from pathlib import Path

import abgate
from abgate.study.load import load_study
from abgate.study.model import Study


@dataclass(frozen=True)
class Served:
    path: Path
    study: Study


def dags_folder() -> Path:
    """A wheel carries the DAG files inside the package. A checkout has them beside it."""
    package = Path(abgate.__file__).parent
    return package / "dags" if (package / "dags").is_dir() else package.parent / "dags"


def gate_dag_id(study_name: str) -> str:
    safe = re.sub(r"[^A-Za-z0-9_-]", "_", study_name)
    digest = hashlib.sha256(study_name.encode()).hexdigest()[:8]
    return f"abgate-{safe}" if safe == study_name else f"abgate-{safe}.{digest}"


def served_studies() -> list[Served]:
    path = Path(os.environ["ABGATE_STUDIES"])
    return [Served(path, load_study(path))]
