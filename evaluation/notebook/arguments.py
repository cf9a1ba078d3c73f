"""Validates the arguments that the notebook functions share."""

from collections.abc import Mapping, Sequence
from itertools import chain
from numbers import Real
from typing import Any, TypeVar, cast

from evaluation.checks.observations import Profiles, refuse_faults
from evaluation.errors import DataError

T = TypeVar("T")


def refuse(profiles: Profiles) -> None:
    refuse_faults(chain.from_iterable(profiles.values()))


def check_alpha(alpha: float) -> None:
    if not (isinstance(alpha, Real) and 0 < alpha < 0.5):
        raise DataError(f"alpha is {alpha}, but must be above 0 and below 0.5.")


def listed(given: Sequence[T]) -> list[T]:
    """Return a list, in which a single string is one name and not its letters."""
    return [cast(T, given)] if isinstance(given, str) else list(given)


def renames(columns: object) -> dict[str, str]:
    if not isinstance(columns, Mapping | None):
        raise DataError("`columns` must map our names to yours, as in {'item_id': 'movie'}.")
    return {ours: str(theirs) for ours, theirs in (columns or {}).items()}


def named(models: Mapping[Any, T], title: str) -> dict[str, T]:
    """Key several models by their names as text, and refuse none or a repeated name."""
    found = {str(name): model for name, model in models.items()}
    if not found or len(found) < len(models):
        raise DataError(f"{title} must have at least one model, and each name once.")
    return found
