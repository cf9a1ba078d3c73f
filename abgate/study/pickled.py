"""Calls a policy that was given as a function in memory."""

import pickle
from functools import cache
from pathlib import Path
from typing import Any


def call(requests: object, artifact: Path) -> Any:
    return _function(artifact)(requests)


@cache
def _function(artifact: Path) -> Any:
    return pickle.loads(artifact.read_bytes())
