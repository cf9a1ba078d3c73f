"""Jester's ratings, and recommenders trained on them (Goldberg and others, 2001).

Some users rated every joke, so the value of any policy on them is exact. Models are trained on the
other users, and know a new user only by the ten jokes that Jester shows to everyone first.
"""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import Ridge
from sklearn.neighbors import NearestNeighbors

from benchmarks.world import Array

GAUGE = np.array([5, 7, 8, 13, 15, 16, 17, 18, 19, 20]) - 1
LIKED_FROM = 5.0


@dataclass(frozen=True)
class Jokes:
    """Ratings from -10 to 10, by user and joke. Those of `training` are NaN where unrated."""

    training: Array
    complete: Array

    @classmethod
    def read(cls, file: Path) -> Self:
        import rdata

        # It warns that R's matrix classes arrive as plain attributes, which is what is wanted.
        with warnings.catch_warnings(action="ignore"):
            stored = rdata.read_rda(file)["Jester5k"].data
        cells = sparse.csc_array((stored.x, stored.i, stored.p), shape=tuple(stored.Dim)).tocoo()
        ratings = np.full(cells.shape, np.nan)
        ratings[cells.row, cells.col] = cells.data
        whole = ~np.isnan(ratings).any(axis=1)
        return cls(ratings[~whole], ratings[whole])

    @property
    def liked(self) -> Array:
        """Whether each complete user likes each joke that can be recommended."""
        return (np.delete(self.complete, GAUGE, axis=1) >= LIKED_FROM).astype(np.float64)

    def models(self) -> dict[str, Array]:
        """Each model's scores, laid out like `liked`."""
        return {
            f"{name}, {size} users": np.broadcast_to(scores, self.liked.shape)
            for size in (300, 1000, len(self.training))
            for name, scores in _trained(self.training[:size], self.complete[:, GAUGE])
        }


def _trained(ratings: Array, newcomers: Array) -> Iterator[tuple[str, Array]]:
    known, wanted = np.nan_to_num(ratings[:, GAUGE]), np.delete(ratings, GAUGE, axis=1)
    rated = ~np.isnan(wanted)
    means = np.nansum(wanted, axis=0) / (rated.sum(axis=0) + 5)
    residuals = np.where(rated, wanted - means, 0)
    yield "most liked", (wanted >= LIKED_FROM).mean(axis=0)
    yield "mean rating", means
    for neighbours in (20, 80):
        nearest = NearestNeighbors(n_neighbors=neighbours).fit(known).kneighbors(newcomers)[1]
        votes = residuals[nearest].sum(axis=1) / (rated[nearest].sum(axis=1) + 5)
        yield f"{neighbours} neighbours", means + votes
    for penalty in (1e3, 1e4):
        fits = (Ridge(penalty).fit(known[on], wanted[on, n]) for n, on in enumerate(rated.T))
        yield f"ridge {penalty:g}", np.column_stack([fit.predict(newcomers) for fit in fits])
    for rank in (2, 5):
        yield f"SVD of rank {rank}", means + _folded_in(known, residuals, newcomers, rank)
    forest = ExtraTreesRegressor(50, min_samples_leaf=10, random_state=0).fit(known, residuals)
    yield "forest", means + forest.predict(newcomers)


def _folded_in(known: Array, residuals: Array, newcomers: Array, rank: int) -> Any:
    centre = known.mean(axis=0)
    factors = np.linalg.svd(np.hstack([known - centre, residuals]), full_matrices=False)[2][:rank]
    gauge, others = factors[:, : len(GAUGE)], factors[:, len(GAUGE) :]
    gram = gauge @ gauge.T + 0.05 * np.eye(rank)
    return np.linalg.solve(gram, gauge @ (newcomers - centre).T).T @ others
