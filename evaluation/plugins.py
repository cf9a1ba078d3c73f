"""What a user subclasses to add an estimator or a metric. Needs only numpy."""

import math
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from evaluation.errors import DataError

P = TypeVar("P")
# Finds the object that "package.module:name" stands for.
Finder = Callable[[str], object]


@dataclass(frozen=True)
class LoggedRows:
    """Some rows of the log, as arrays of one length.

    `weight` is the candidate's probability of the logged item over its propensity. For an
    estimator that `uses_predictions`, `prediction` is the predicted reward of the logged item and
    `expected` that of the candidate's choice. Otherwise both are None.

    >>> LoggedRows(weight=np.array([2.0, 0.0]), reward=np.array([1.0, 1.0])).weight.mean().item()
    1.0
    """

    weight: NDArray[np.float64]
    reward: NDArray[np.float64]
    prediction: NDArray[np.float64] | None = None
    expected: NDArray[np.float64] | None = None


class CustomEstimator(ABC):
    """An off-policy estimator of your own: terms for each row, and a function of their sums.

    Only sums are kept, so it runs on a log of any size and on Spark, and gets an interval that
    allows for repeat visits. In a gate it adds a condition to the IPS bound, and never replaces it.

    >>> import pandas as pd, evaluation
    >>> class RootIps(CustomEstimator):
    ...     def terms(self, rows):
    ...         return {"value": rows.weight**0.5 * rows.reward}
    >>> log = pd.DataFrame({"item_id": ["a", "b"], "reward": 1, "propensity": 0.25})
    >>> policy = pd.DataFrame({"item_id": ["a"]})
    >>> evaluation.off_policy(log, policy, estimators=[RootIps()]).estimates["RootIps"].value
    1.0
    """

    uses_predictions: bool = False

    @property
    def name(self) -> str:
        """Its label in results. A study file uses the `module:name` that it gives instead."""
        return type(self).__name__

    @abstractmethod
    def terms(self, rows: LoggedRows) -> Mapping[str, Any]:
        """Return the terms to sum, by name. Each is an array with a value for each row."""

    def finish(self, sums: Mapping[str, Any]) -> Any:
        """Return the estimate from the terms' sums, which may be arrays, and the row count "n"."""
        return sums["value"] / sums["n"]


@dataclass(frozen=True)
class UserList:
    """One user's list down to the cut-off, best first.

    `ratings` has each listed item's rating, or for an unrated item what `unrated` gives it.
    `relevant` marks the listed items that are relevant. `all_ratings` has every rating that the
    user gave, highest first, and `relevant_count` says how many of those are relevant.

    >>> UserList(np.array([0.0, 5.0]), np.array([False, True]), np.array([5.0]), 1).relevant_count
    1
    """

    ratings: NDArray[np.float64]
    relevant: NDArray[np.bool_]
    all_ratings: NDArray[np.float64]
    relevant_count: int


class CustomMetric(ABC):
    """A ranking metric of your own: a value for each user who has a relevant rating.

    `range` bounds one user's value, and sets how cautious a rule on it is. An open end is taken
    at the extreme seen. `better` is "higher" or "lower". `k` is the cut-off, or None for the whole
    list; a study may set it with `@k`. The metric is the mean over users, weighted by `weight`.

    >>> import pandas as pd, evaluation
    >>> class Hits(CustomMetric):
    ...     k = 2
    ...     def value(self, user):
    ...         return user.relevant.sum()
    >>> ratings = pd.DataFrame({"user_id": 1, "item_id": ["a", "b", "c"]})
    >>> lists = ratings.assign(rank=[1, 2, 3])
    >>> evaluation.offline(ratings, lists, metrics=[Hits()]).metrics["Hits@2"].value
    2.0
    """

    k: int | None = None
    range: tuple[float, float] = (-math.inf, math.inf)
    better: Literal["higher", "lower"] = "higher"

    @property
    def name(self) -> str:
        """Its label in results. A study file uses the `module:name` that it gives instead."""
        return type(self).__name__

    @abstractmethod
    def value(self, user: UserList) -> float: ...

    def weight(self, user: UserList) -> float:
        """How much the user counts. Return `user.relevant_count` to pool relevant items."""
        return 1.0


def is_plugin(name: str) -> bool:
    return ":" in name


def find_installed(target: str) -> object:
    try:
        return pkgutil.resolve_name(target)
    except (ImportError, AttributeError, ValueError) as error:
        raise DataError(f"Cannot load {target}: {error}. Write package.module:name.") from None


def load_plugin(target: str, kind: type[P], find: Finder) -> P:
    """Load the plug-in that `target` names, and instantiate it if it is a class."""
    found = find(target)
    try:
        plugin = found() if isinstance(found, type) and issubclass(found, kind) else found
    except TypeError as error:
        raise DataError(f"Cannot make a {target}: {error}.") from None
    if not isinstance(plugin, kind):
        raise DataError(f"{target} must be an evaluation.{kind.__name__}, or a subclass of it.")
    return plugin
