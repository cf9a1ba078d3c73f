"""Loads a folder of studies, keeping the broken ones from hiding the rest."""

import os
from dataclasses import dataclass
from pathlib import Path

from abgate.home import home
from abgate.study.load import load_study
from abgate.study.model import Study
from evaluation.errors import DataError


@dataclass(frozen=True)
class Served:
    path: Path
    study: Study


def studies_path() -> Path:
    return Path(os.environ.get("ABGATE_STUDIES") or home() / "studies").absolute()


def load_studies(path: Path) -> tuple[list[Served], list[str]]:
    """The studies in a file, or in a folder and its direct subfolders, and what was wrong."""
    patterns = ("*.yaml", "*.yml", "*/*.yaml", "*/*.yml")
    found = (file for pattern in patterns for file in path.glob(pattern))
    visible = (f for f in found if not any(p.startswith(".") for p in f.relative_to(path).parts))
    served: list[Served] = []
    problems = []
    for file in sorted(visible) if path.is_dir() else [path]:
        try:
            served.append(Served(file, load_study(file)))
        except DataError as error:
            problems.append(str(error))
    # Neither twin is served: a stray copy with looser thresholds must not take over the name.
    names = [each.study.name for each in served]
    twins = [each for each in served if names.count(each.study.name) > 1]
    problems += [
        f"{t.path}: another study is also named {t.study.name!r}. Rename one." for t in twins
    ]
    return [each for each in served if each not in twins], problems
