"""The library calls that are timed. Each loads its data and returns the work to be done.

    python -m benchmarks.calls NAME FOLDER

Each imports for itself, because a peer may run in an environment that has nothing else.
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

Work = Callable[[], object]

_METRICS = [f"{metric}@10" for metric in ("precision", "recall", "map", "mrr", "ndcg")]
_BARE_JOIN = """
    SELECT avg(w * reward), sum(w * reward) / sum(w) FROM (
        SELECT reward, coalesce(probability, 0) / propensity AS w
        FROM log LEFT JOIN policy USING (request_id, item_id))"""
_BARE_SUMS = (
    "SELECT max(abs(s - 1)) FROM (SELECT sum(probability) s FROM policy GROUP BY request_id)"
)
_BARE_RECOMMENDER = """
    WITH ours AS (SELECT request_id, max_by(item_id, score, 10) AS top FROM candidate GROUP BY ALL),
    theirs AS (SELECT request_id, max_by(item_id, score, 10) AS top FROM production GROUP BY ALL)
    SELECT sum(reward / propensity
        * ((ours.top[position] = item_id)::INT - (theirs.top[position] = item_id)::INT))
    FROM log JOIN ours USING (request_id) JOIN theirs USING (request_id)"""


def _frames(folder: Path, *names: str) -> list[Any]:
    import pandas as pd

    return [pd.read_parquet(folder / f"{name}.parquet") for name in names]


def our_ips(folder: Path) -> Work:
    from evaluation import off_policy

    log, policy = _frames(folder, "log", "policy-0")
    return lambda: off_policy(log, policy, estimators=["ips", "snips"])


def bare_ips(folder: Path) -> Work:
    import duckdb

    database = duckdb.connect()
    for name, frame in zip(("log", "policy"), _frames(folder, "log", "policy-0"), strict=True):
        database.register(name, frame)
    return lambda: database.execute(_BARE_JOIN).fetchall()


def vw_ips(folder: Path) -> Work:
    from estimators.bandits import gaussian, ips, snips

    log, policy = _frames(folder, "log", "policy-0")

    def run() -> object:
        rows = log.merge(policy, how="left").fillna(0)[["propensity", "reward", "probability"]]
        estimators = ips.Estimator(), snips.Estimator(), gaussian.Interval()
        for row in rows.itertuples(index=False):
            for estimator in estimators:
                estimator.add_example(*row)
        return [estimator.get() for estimator in estimators]

    return run


def bare_files(folder: Path) -> Work:
    import duckdb

    database = duckdb.connect()
    for name, file in (("log", "log"), ("policy", "policy-0")):
        database.read_parquet(str(folder / f"{file}.parquet")).create_view(name)
    return lambda: [database.execute(sql).fetchall() for sql in (_BARE_JOIN, _BARE_SUMS)]


def bare_recommender(folder: Path) -> Work:
    import duckdb

    database = duckdb.connect()
    for file in ("log", "production", "candidate-0"):
        database.read_parquet(str(folder / f"{file}.parquet")).create_view(file.partition("-")[0])
    return lambda: database.execute(_BARE_RECOMMENDER).fetchall()


def our_ranking(folder: Path) -> Work:
    from evaluation import offline

    ratings, scores = _frames(folder, "ratings", "scores")
    return lambda: offline(ratings, scores, metrics=_METRICS, relevant_from=1)


def trec_ranking(folder: Path) -> Work:
    import pytrec_eval

    ratings, scores = _frames(folder, "ratings", "scores")
    measures = {"P.10", "recall.10", "map_cut.10", "recip_rank", "ndcg_cut.10"}
    return lambda: pytrec_eval.RelevanceEvaluator(_nested(ratings, "rating"), measures).evaluate(
        _nested(scores, "score")
    )


def ranx_ranking(folder: Path) -> Work:
    from ranx import Qrels, Run, evaluate

    ratings, scores = _frames(folder, "ratings", "scores")
    # Compiles its functions, which is left out of the time.
    evaluate(Qrels({"u": {"i": 1}}), Run({"u": {"i": 1.0}}), _METRICS)
    return lambda: evaluate(
        Qrels(_nested(ratings, "rating")), Run(_nested(scores, "score")), _METRICS
    )


def rectools_sorted(folder: Path) -> Work:
    """For lists of any length, in any order."""
    import numpy as np

    def ranked(scores: Any) -> Any:
        order = np.lexsort((-scores.score.to_numpy(), scores.user_id.to_numpy()))
        users = scores.user_id.to_numpy()[order]
        ranks = np.arange(len(users)) - users.searchsorted(users) + 1
        return scores.iloc[order[ranks <= 10]].assign(rank=ranks[ranks <= 10])

    return _rectools(folder, ranked)


def rectools_grid(folder: Path) -> Work:
    """Only if every user has as many rows, and they lie together."""
    import numpy as np

    def ranked(scores: Any) -> Any:
        users = scores.user_id.nunique()
        best = np.argsort(-scores.score.to_numpy().reshape(users, -1))[:, :10]
        rows = (best + np.arange(0, len(scores), len(scores) // users)[:, None]).ravel()
        return scores.iloc[rows].assign(rank=np.tile(np.arange(1, 11), users))

    return _rectools(folder, ranked)


def _rectools(folder: Path, ranked: Callable[[Any], Any]) -> Work:
    from rectools.metrics import MAP, MRR, NDCG, Precision, Recall, calc_metrics

    ratings, scores = _frames(folder, "ratings", "scores")
    metrics = {kind.__name__: kind(k=10) for kind in (Precision, Recall, MAP, MRR, NDCG)}
    return lambda: calc_metrics(metrics, ranked(scores), ratings)


def _nested(frame: Any, column: str) -> dict[str, dict[str, Any]]:
    found: dict[str, dict[str, Any]] = {}
    columns = (frame[name].tolist() for name in ("user_id", "item_id", column))
    for user, item, value in zip(*columns, strict=True):
        found.setdefault(str(user), {})[str(item)] = value
    return found


def parse_dags(studies: Path) -> Work:
    import os
    import runpy

    os.environ["ABGATE_STUDIES"] = str(studies)
    from airflow.sdk import DAG, task, task_group  # noqa: F401

    files = sorted(Path(__file__).parent.parent.glob("dags/*.py"))
    return lambda: [runpy.run_path(str(file)) for file in files]


if __name__ == "__main__":
    work = globals()[sys.argv[1]](Path(sys.argv[2]))
    start, cpu = time.perf_counter(), time.process_time()
    work()
    print(time.perf_counter() - start, time.process_time() - cpu)
