"""A simulated shop whose true click rates are known, so that verdicts can be held against them.

It ranks a shortlist for each user and shows the top ten, or on a few requests a random ten.
"""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from numpy.typing import NDArray

Array = NDArray[np.float64]

ITEMS, USERS, REQUESTS, DAYS = 3000, 8000, 80_000, 14
SHORTLIST, SLOTS, EPSILON = 30, 10, 0.05
SEGMENTS = np.array(["new", "casual", "regular", "loyal"])
CURVE = (np.arange(1, SLOTS + 1) ** -0.5).round(3)
# Each user's last few candidates are new stock, which production has never shortlisted.
NEW_STOCK = 3


@dataclass(frozen=True)
class Demo:
    study: Path
    true_lifts: dict[str, float]


@dataclass(frozen=True)
class Shop:
    """The shop's items, their click rates and each model's scores, by user and shortlist place."""

    items: NDArray[np.intp]
    appeal: Array
    scores: dict[str, Array]

    def top(self, model: str) -> NDArray[np.intp]:
        return np.argsort(-self.scores[model], axis=1)[:, :SLOTS]

    def clicks(self, model: str) -> float:
        return float((np.take_along_axis(self.appeal, self.top(model), 1) @ CURVE).mean())

    def table(self, model: str) -> pd.DataFrame:
        user, place = np.nonzero(np.isfinite(self.scores[model]))
        score = self.scores[model][user, place]
        return pd.DataFrame({"user_id": user, "item_id": self.items[user, place], "score": score})


def write_demo(folder: Path, seed: int = 0) -> Demo:
    """Write the shop's log, its holdout, the scores of five models and their study."""
    rng = np.random.default_rng(seed)
    shop = _shop(rng)
    folder.mkdir(parents=True, exist_ok=True)
    _traffic(rng, shop, REQUESTS).to_parquet(folder / "logs.parquet", index=False)
    later = _traffic(rng, shop, REQUESTS // 4)
    holdout = later.loc[later["click"] == 1, ["user_id", "item_id"]].drop_duplicates()
    holdout.to_csv(folder / "holdout.csv", index=False)
    for model in shop.scores:
        shop.table(model).to_parquet(folder / f"{model}.parquet", index=False)
    candidates = [model for model in shop.scores if model != "production"]
    study = {
        "name": "demo",
        "logs": {
            "path": "logs.parquet",
            "columns": {"reward": "click"},
            "segments": ["segment"],
            "position_bias": CURVE.tolist(),
        },
        "logging_policy": {"path": "production.parquet", "epsilon": EPSILON},
        "ratings": "holdout.csv",
        "baseline": {"recommendations": "production.parquet"},
        "candidates": {
            name: {"recommendations": f"{name}.parquet", "trained_until": "never"}
            for name in candidates
        },
        "ope": {"estimators": ["item_position"]},
        "offline": {"metrics": ["ndcg@10", "mrr@10"]},
        "gate": {"estimator": "item_position"},
    }
    (folder / "study.yaml").write_text(
        yaml.safe_dump(study, sort_keys=False, default_flow_style=None)
    )
    lifts = {name: shop.clicks(name) / shop.clicks("production") - 1 for name in candidates}
    return Demo(folder / "study.yaml", lifts)


def _shop(rng: np.random.Generator) -> Shop:
    shape, new = (USERS, SHORTLIST + NEW_STOCK), np.arange(SHORTLIST + NEW_STOCK) >= SHORTLIST
    # One item from each of as many bands of the catalogue, so that none is considered twice.
    band = ITEMS // shape[1]
    popularity = rng.integers(band, size=shape)
    items = popularity + band * np.arange(shape[1])
    liking, hunch, whim = rng.normal(size=(3, *shape))
    production = 0.6 * liking + hunch
    scores = {
        "production": production,
        "personalised": liking + 0.6 * whim,
        "bestsellers": popularity + whim / 100,
        "retrained": production + 0.3 * whim + 0.03 * liking,
    }
    scores = {model: np.where(new, -np.inf, each) for model, each in scores.items()}
    scores["new-stock"] = np.where(new, production + 5, production)
    return Shop(items, np.minimum(0.05 * np.exp(0.5 * liking), 1), scores)


def _traffic(rng: np.random.Generator, shop: Shop, requests: int) -> pd.DataFrame:
    user = rng.integers(USERS, size=requests)
    ranked, shuffled = shop.top("production")[user], rng.random((requests, SHORTLIST)).argsort()
    shown = np.where(rng.random((requests, 1)) < EPSILON, shuffled[:, :SLOTS], ranked)
    request, slot = np.indices(shown.shape).reshape(2, -1)
    today = pd.Timestamp(datetime.now(UTC).date(), tz=UTC)
    moments = today - pd.to_timedelta(rng.integers(1, DAYS * 86_400, requests), unit="s")
    click_probability = shop.appeal[user[:, None], shown] * CURVE
    return pd.DataFrame(
        {
            "request_id": request,
            "timestamp": moments[request],
            "user_id": user[request],
            "segment": SEGMENTS[user[request] % len(SEGMENTS)],
            "position": slot + 1,
            "item_id": shop.items[user[:, None], shown].ravel(),
            "propensity": ((1 - EPSILON) * (shown == ranked) + EPSILON / SHORTLIST).ravel(),
            "click": (rng.random(shown.shape) < click_probability).ravel().astype(int),
        }
    )
