"""Off-policy and offline evaluation of recommenders, on pandas frames.

The names in `__all__` are the public API. Every other module is internal.
"""

from typing import TYPE_CHECKING

from evaluation.errors import DataError

if TYPE_CHECKING:
    from evaluation.frames import off_policy, offline

__all__ = ["DataError", "off_policy", "offline"]


def __getattr__(name: str) -> object:
    # Loaded on first use, so that parsing a DAG file does not import pandas and DuckDB.
    if name in __all__:
        from evaluation import frames

        return getattr(frames, name)
    raise AttributeError(f"module 'evaluation' has no attribute {name!r}")
