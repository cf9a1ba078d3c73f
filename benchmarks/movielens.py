"""On MovieLens-100k: our metrics beside RecTools', and which leaked models are flagged.

python -m benchmarks.movielens ml-100k.inter [--peer PYTHON_WITH_RECTOOLS]
"""

import argparse
import json
import subprocess
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

import evaluation


def agreement(ratings: pd.DataFrame, peer: str) -> None:
    train, test = evaluation.split(ratings[["user_id", "item_id", "timestamp"]], last=10)
    with TemporaryDirectory() as name:
        folder = Path(name)
        train.to_csv(folder / "train.csv", index=False)
        test.to_csv(folder / "test.csv", index=False)
        subprocess.run([peer, Path(__file__).with_name("movielens_peer.py"), folder], check=True)
        theirs = pd.DataFrame(json.loads((folder / "values.json").read_text())).T
        lists = {model: pd.read_csv(folder / f"{model}.csv") for model in theirs.index}
    ours = evaluation.offline(
        test, lists, training=train, metrics=list(map(str, theirs))
    ).to_frame()
    print(ours.T.assign(largest_gap=(ours - theirs).abs().max()).to_string())


def scores_of(rated: Any) -> Iterator[tuple[str, Any]]:
    """Six models of a matrix of users by items, from the stiffest to the most supple."""
    unit = rated / np.maximum(np.linalg.norm(rated, axis=0), 1)
    yield "item neighbours", rated @ (unit.T @ unit * (1 - np.eye(rated.shape[1])))
    _, _, axes = np.linalg.svd(rated, full_matrices=False)
    for rank in (20, 64, 200):
        yield f"SVD {rank}", rated @ axes[:rank].T @ axes[:rank]
    for penalty in (500, 50):
        inverse = np.linalg.inv(rated.T @ rated + penalty * np.eye(rated.shape[1]))
        yield f"EASE {penalty}", rated @ (np.eye(len(inverse)) - inverse / np.diag(inverse))


def leaks(ratings: pd.DataFrame) -> None:
    def matrix(rows: pd.DataFrame) -> Any:
        rated = np.zeros((ratings.user_id.max() + 1, ratings.item_id.max() + 1))
        rated[rows.user_id, rows.item_id] = 1
        return rated

    at_random = np.random.default_rng(0).random(len(ratings)) < 0.2
    splits = {
        "last 1": evaluation.split(ratings, last=1),
        "last 10": evaluation.split(ratings, last=10),
        "from March": evaluation.split(ratings, at="1998-03-01"),
        "at random": (ratings[~at_random], ratings[at_random]),
    }
    leaked, rows = dict(scores_of(matrix(ratings))), []
    for split, (train, test) in splits.items():
        seen = matrix(train)
        for kind, models in {"honest": dict(scores_of(seen)), "leaked": leaked}.items():
            for model, scores in models.items():
                top = np.argsort(np.where(seen, np.inf, -scores), kind="stable")[:, :10]
                users, ranks = np.indices(top.shape).reshape(2, -1)
                lists = pd.DataFrame({"user_id": users, "item_id": top.ravel(), "rank": ranks})
                result = evaluation.offline(
                    test, lists, training=train, relevant_from=4, metrics=["precision@10"]
                )
                rows.append((kind, model, split, any("Few models" in n for n in result.notes)))
    found = pd.DataFrame(rows, columns=["kind", "model", "split", "flagged"])
    print(found.pivot_table("flagged", ["kind", "model"], "split", "sum", margins=True))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--peer", help="a Python that has RecTools")
    options = parser.parse_args()
    names = ["user_id", "item_id", "rating", "timestamp"]
    movielens = pd.read_csv(options.file, sep="\t", header=0, names=names)
    if options.peer:
        agreement(movielens, options.peer)
    leaks(movielens)
