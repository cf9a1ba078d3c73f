"""Simulated services that show whole lists, or draw from a large catalogue. Truths are exact."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.world import Array, normalised

APPEAL = np.array([0.04, 0.06, 0.08, 0.1, 0.14, 0.18, 0.24, 0.32])
CURVE = np.array([1, 0.6, 0.3])
ITEMS, SLOTS = len(APPEAL), len(CURVE)
# Every list that could be shown. A policy is a chance for each.
LISTS = np.array(list(itertools.product(range(ITEMS), repeat=SLOTS)))

# The chance of a click in each slot of each list, under three kinds of user.
BY_POSITION = APPEAL[LISTS] * CURVE
FROM_THE_TOP = APPEAL[LISTS] * np.cumprod(1 - APPEAL[LISTS], axis=1) / (1 - APPEAL[LISTS])
COMPETING = BY_POSITION / (1 + 3 * APPEAL[LISTS].sum(axis=1, keepdims=True))


def independent(weights: Array) -> Array:
    """Each slot is filled on its own, so an item may repeat."""
    return normalised(weights[LISTS].prod(axis=1))


def plackett_luce(weights: Array) -> Array:
    distinct = np.array([len(set(items)) == SLOTS for items in LISTS])
    chosen = weights[LISTS]
    left = weights.sum() - (chosen.cumsum(axis=1) - chosen)
    return np.asarray(np.divide(chosen, left, where=distinct[:, None], out=0 * chosen).prod(axis=1))


def always(*items: int) -> Array:
    return np.array([float(tuple(each) == items) for each in LISTS])


def _chance_of(policy: Array, slots: slice) -> Array:
    """For each list, the policy's chance of showing the same items in those slots."""
    _, kind = np.unique(LISTS[:, slots], axis=0, return_inverse=True)
    return np.asarray(np.bincount(kind, policy)[kind])


def _by_position(policy: Array) -> pd.DataFrame:
    slot, item = np.indices((SLOTS, ITEMS)).reshape(2, -1)
    chances = [np.bincount(LISTS[:, n], policy, ITEMS) for n in range(SLOTS)]
    return pd.DataFrame({"position": slot + 1, "item_id": item, "probability": np.ravel(chances)})


@dataclass(frozen=True)
class ListWorld:
    """With `together`, a request's rows share their luck, as a basket of purchases does."""

    estimator: str
    rate: Array
    production: Array
    candidate: Array
    requests: int = 5000
    together: bool = False
    position_bias: Any = None
    verified: bool = False

    @property
    def lift(self) -> float:
        value = self.rate.sum(axis=1)
        return float(self.candidate @ value / (self.production @ value) - 1)

    def study(self, rng: np.random.Generator) -> dict[str, Any]:
        shown = rng.choice(len(LISTS), self.requests, p=self.production)
        request, slot = np.indices((self.requests, SLOTS)).reshape(2, -1)
        luck = rng.random((self.requests, 1 if self.together else SLOTS))
        log = {
            "request_id": request,
            "position": slot + 1,
            "item_id": LISTS[shown].ravel(),
            "reward": (luck < self.rate[shown]).ravel().astype(int),
        }
        for policy, marginal, prefix in (
            (self.production, "propensity", "prefix_propensity"),
            (self.candidate, "new", "new_prefix"),
        ):
            chances = np.array(
                [[_chance_of(policy, slice(m, n + 1)) for m in (n, 0)] for n in range(SLOTS)]
            )
            log[marginal], log[prefix] = np.minimum(chances[slot, :, shown[request]].T, 1)
        columns = {"column": "new", "prefix_column": "new_prefix"}
        whole = self.estimator in ("rips", "sips")
        return {
            "logs": {
                "path": pd.DataFrame(log),
                "position_bias": self.position_bias,
                "returning_users": False,
            },
            "logging_policy": _by_position(self.production) if self.verified else None,
            "baseline": {"logged": True},
            "candidates": {"new": {"policy": columns if whole else _by_position(self.candidate)}},
            "gate": {"estimator": self.estimator, "goal": {"min_lift": self.lift}},
        }


@dataclass(frozen=True)
class ClickWorld:
    """Two fixed lists, judged by `ips_dcg` on the clicks of a log with one request a user."""

    log: ListWorld
    baseline: tuple[int, ...]
    candidate: tuple[int, ...]

    @property
    def lift(self) -> float:
        discount = 1 / np.log2(np.arange(SLOTS) + 2)
        theirs, ours = APPEAL[np.array([self.baseline, self.candidate])] @ discount
        return float(ours / theirs - 1)

    def study(self, rng: np.random.Generator) -> dict[str, Any]:
        logs = self.log.study(rng)["logs"]
        rows = logs["path"].rename(columns={"request_id": "user_id"})
        places = rows[["user_id"]].assign(rank=rows["position"])
        theirs, ours = (
            {"recommendations": places.assign(item_id=np.array(items)[places["rank"] - 1])}
            for items in (self.baseline, self.candidate)
        )
        return {
            "logs": logs | {"path": rows},
            "ratings": {
                "from": "logs",
                "min_propensity": float(rows["propensity"].min() * CURVE.min()),
            },
            "baseline": theirs,
            "candidates": {"new": ours},
            "offline": {"metrics": ["ips_dcg@3"]},
            "gate": {"goal": {"metric": "ips_dcg@3", "min_lift": self.lift}},
        }


@dataclass(frozen=True)
class CatalogueWorld:
    """5,000 items whose reward depends on their category. Policies are chances by category."""

    rate: Array
    production: Array
    candidate: Array
    rows: int = 5000

    @property
    def lift(self) -> float:
        return float(self.candidate @ self.rate / (self.production @ self.rate) - 1)

    def study(self, rng: np.random.Generator) -> dict[str, Any]:
        kinds, items = len(self.rate), np.arange(5000)
        kind, each = rng.choice(kinds, self.rows, p=self.production), len(items) // kinds
        log = {
            "item_id": kind + kinds * rng.integers(each, size=self.rows),
            "propensity": self.production[kind] / each,
            "category_propensity": self.production[kind],
            "reward": (rng.random(self.rows) < self.rate[kind]).astype(int),
        }
        # The candidate shows ten items of each category.
        shown = items[: 10 * kinds]
        policy = pd.DataFrame({"item_id": shown, "probability": self.candidate[shown % kinds] / 10})
        catalogue = pd.DataFrame({"item_id": items, "kind": items % kinds})
        return {
            "logs": {"path": pd.DataFrame(log), "returning_users": False},
            "items": {"path": catalogue, "category": "kind"},
            "candidates": {"new": {"policy": policy}},
            "gate": {"estimator": "mips", "goal": {"min_lift": self.lift}},
        }
