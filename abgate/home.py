"""Where abgate keeps its state."""

import os
from pathlib import Path


def home() -> Path:
    return Path(os.environ.get("ABGATE_HOME") or "~/.abgate").expanduser().absolute()


def snapshots() -> Path:
    return home() / "snapshots"


def runs() -> Path:
    return home() / "runs"


def evaluations() -> Path:
    return home() / "evaluations"
