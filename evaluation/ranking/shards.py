"""Some users' ratings, with where each rated item fell in every model's list."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from evaluation.engines.base import Arrays
from evaluation.ranking.lists import Index, Items, Lists

# A model's role and a stage, such as ("candidate", "retrieved").
ListName = tuple[str, str]


class Shard:
    """The lists of some users. `users` are their numbers among all; `lists` count from 0."""

    def __init__(self, names: Sequence[ListName], relevant_from: float, rows: Arrays) -> None:
        grades, scale = pd.factorize(-rows["rating"], sort=True)
        order = _by_user_then(rows["user_number"], grades, len(scale))
        numbers = rows["user_number"][order]
        opens = np.diff(numbers, prepend=-1) != 0
        user, rating, weight = np.cumsum(opens) - 1, rows["rating"][order], rows["weight"][order]
        ideal = Items(user, np.zeros_like(user), rating, weight).renumbered()
        self.users = numbers[opens]
        self.lists: dict[ListName, Lists] = {}
        for index, name in enumerate(names):
            placed = Items(user, rows[f"place{index}"][order].astype(np.int64), rating, weight)
            found = placed.where(placed.rank > 0)
            found = found.where(
                _by_user_then(found.user, found.rank, found.rank.max(initial=0) + 1)
            )
            length = rows[f"length{index}"][order][opens]
            self.lists[name] = Lists(found, ideal, length, np.zeros(len(length)), relevant_from)


def _by_user_then(users: Index, values: Index, above: int) -> Index:
    """Argsort by user and then by a value below `above`. One key is twice as fast as two."""
    return np.argsort(users * above + values, kind="stable")
