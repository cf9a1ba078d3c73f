"""Where abgate keeps its state."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def home() -> Path:
    return Path(os.environ.get("ABGATE_HOME") or "~/.abgate").expanduser().absolute()


def carried(function: Callable[[T], R]) -> Callable[[T], R]:
    """The function, using this home also when a Spark executor calls it."""
    folder = home()

    def at_home(argument: T) -> R:
        if home() != folder:
            os.environ["ABGATE_HOME"] = str(folder)
        return function(argument)

    return at_home


def snapshots() -> Path:
    return home() / "snapshots"


def runs() -> Path:
    return home() / "runs"


def evaluations() -> Path:
    return home() / "evaluations"


def tried() -> Path:
    return home() / "tried"


def served() -> Path:
    return home() / "served"
