"""Simulates a shop that explores, and trains a click model on its older logs."""

import pickle
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from ranker import ITEMS, design
from sklearn.linear_model import LogisticRegression

from evaluation import explore

HERE = Path(__file__).parent
ROWS_A_DAY = 3000


def traffic(day: pd.Timestamp) -> pd.DataFrame:
    """Production favours the first item for everyone, but shoppers' tastes follow their age."""
    rng = np.random.default_rng(day.toordinal())
    user = rng.integers(20_000, size=ROWS_A_DAY)
    age = 18 + user % 50
    scores = {item: -rank for rank, item in enumerate(ITEMS)}
    shown = [explore(scores, temperature=4, rng=rng)[0] for _ in user]
    suited = np.array([ITEMS.index(each.item_id) for each in shown]) == (age - 18) // 10
    return pd.DataFrame(
        {
            "timestamp": day + pd.to_timedelta(rng.integers(86_400, size=ROWS_A_DAY), unit="s"),
            "user_id": user,
            "age": age,
            "item_id": [each.item_id for each in shown],
            "propensity": [each.propensity for each in shown],
            "click": rng.random(ROWS_A_DAY) < np.where(suited, 0.09, 0.04),
        }
    )


def main() -> None:
    study = yaml.safe_load((HERE / "study.yaml").read_text())
    cut_off = pd.Timestamp(study["candidates"]["age-aware"]["policy"]["trained_until"], tz=UTC)
    older = pd.concat(map(traffic, pd.date_range(end=cut_off, periods=8, inclusive="left")))
    model = LogisticRegression().fit(design(older["age"], older["item_id"]), older["click"])
    (HERE / "model.pkl").write_bytes(pickle.dumps(model))

    (HERE / "logs").mkdir(exist_ok=True)
    for day in pd.date_range(end=datetime.now(UTC).date(), periods=15, tz=UTC):
        traffic(day).to_parquet(HERE / "logs" / f"{day:%Y-%m-%d}.parquet")


if __name__ == "__main__":
    main()
