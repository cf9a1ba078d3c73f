"""RecTools' side of movielens.py: its models' lists, and its metrics of them.

It runs in an environment of its own, since RecTools needs an older numpy than abgate does.
"""

import json
import sys
from pathlib import Path

import pandas as pd
from rectools import metrics
from rectools.dataset import Dataset
from rectools.models import EASEModel, PopularModel, PureSVDModel

K, DEPTH = 10, 30
METRICS = {
    "precision@10": metrics.Precision(K),
    "recall@10": metrics.Recall(K),
    "hit_rate@10": metrics.HitRate(K),
    "map@10": metrics.MAP(K),
    "mrr@10": metrics.MRR(K),
    "ndcg@10": metrics.NDCG(K, divide_by_achievable=True),
    "auc@10": metrics.PartialAUC(K),
    "novelty@10": metrics.MeanInvUserFreq(K),
    "popularity@10": metrics.AvgRecPopularity(K),
    "serendipity@10": metrics.Serendipity(K),
    "coverage@10": metrics.CatalogCoverage(K, normalize=True),
}


def main(folder: Path) -> None:
    train, test = (pd.read_csv(folder / f"{part}.csv") for part in ("train", "test"))
    dataset = Dataset.construct(train.assign(weight=1.0, datetime=pd.Timestamp(0)))
    catalogue, values = pd.concat([train, test]).item_id.unique(), {}
    models = {"popular": PopularModel(), "svd": PureSVDModel(20), "ease": EASEModel(500)}
    for name, model in models.items():
        lists = model.fit(dataset).recommend(test.user_id.unique(), dataset, DEPTH, True)
        lists.to_csv(folder / f"{name}.csv", index=False)
        values[name] = metrics.calc_metrics(METRICS, lists, test, train, catalogue)
        # It counts an item's users, where abgate gives their share.
        values[name]["popularity@10"] /= train.user_id.nunique()
    (folder / "values.json").write_text(json.dumps(values))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
