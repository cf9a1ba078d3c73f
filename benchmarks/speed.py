"""Times abgate beside a bare query and the peers that are installed, each in a process of its own.

    python -m benchmarks.speed FOLDER [--rows 10000000]

FOLDER receives the data: about 40 bytes for each row and candidate. Library calls are timed after
imports and loading, and commands as a whole. Memory is the process's peak.
"""

import argparse
import importlib.util
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.workloads import off_policy_data, ranking_data

_METRICS = ("precision", "recall", "map", "mrr", "ndcg")
_BARE_JOIN = """
    SELECT avg(w * reward), sum(w * reward) / sum(w) FROM (
        SELECT reward, coalesce(probability, 0) / propensity AS w
        FROM {log} LEFT JOIN {policy} USING (request_id, item_id))"""
_BARE_SUMS = (
    "SELECT max(abs(s - 1)) FROM (SELECT sum(probability) s FROM {policy} GROUP BY request_id)"
)


def _frames(folder: Path, *names: str) -> list[Any]:
    import pandas as pd

    return [pd.read_parquet(folder / f"{name}.parquet") for name in names]


def our_ips(folder: Path) -> Callable[[], object]:
    from evaluation import off_policy

    log, policy = _frames(folder, "log", "policy-0")
    return lambda: off_policy(log, policy, estimators=["ips", "snips"])


def bare_ips(folder: Path) -> Callable[[], object]:
    import duckdb

    database = duckdb.connect()
    for name, frame in zip(("log", "policy"), _frames(folder, "log", "policy-0"), strict=True):
        database.register(name, frame)
    return lambda: database.execute(_BARE_JOIN.format(log="log", policy="policy")).fetchall()


def vw_ips(folder: Path) -> Callable[[], object]:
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


def bare_files(folder: Path) -> Callable[[], object]:
    import duckdb

    database = duckdb.connect()
    for name, file in (("log", "log"), ("policy", "policy-0")):
        database.read_parquet(str(folder / f"{file}.parquet")).create_view(name)
    queries = [sql.format(log="log", policy="policy") for sql in (_BARE_JOIN, _BARE_SUMS)]
    return lambda: [database.execute(sql).fetchall() for sql in queries]


def our_ranking(folder: Path) -> Callable[[], object]:
    from evaluation import offline

    ratings, scores = _frames(folder, "ratings", "scores")
    return lambda: offline(ratings, scores, metrics=[f"{m}@10" for m in _METRICS], relevant_from=1)


def trec_ranking(folder: Path) -> Callable[[], object]:
    import pytrec_eval

    ratings, scores = _frames(folder, "ratings", "scores")

    def nested(frame: Any, column: str) -> dict[str, dict[str, Any]]:
        found: dict[str, dict[str, Any]] = {}
        for user, item, value in zip(
            *(frame[c].tolist() for c in ("user_id", "item_id", column)), strict=True
        ):
            found.setdefault(str(user), {})[str(item)] = value
        return found

    measures = {"P.10", "recall.10", "map_cut.10", "recip_rank", "ndcg_cut.10"}
    return lambda: pytrec_eval.RelevanceEvaluator(nested(ratings, "rating"), measures).evaluate(
        nested(scores, "score")
    )


def _measure(*arguments: object) -> tuple[float, float]:
    """Seconds, as the process reports them or else in all, and its peak memory in GB."""
    with TemporaryDirectory() as home:
        start = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, "-m", *map(str, arguments)],
            env=os.environ | {"ABGATE_HOME": home},
            stdout=subprocess.PIPE,
            text=True,
        )
        printed = process.stdout.read() if process.stdout else ""
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
    if os.waitstatus_to_exitcode(status) not in (0, 3):
        raise ChildProcessError(f"{arguments} failed.")
    return float(printed) if "--call" in arguments else seconds, usage.ru_maxrss / 2**20


def _cases(folder: Path, rows: int) -> Iterator[tuple[str, tuple[object, ...]]]:
    def call(function: Callable[[Path], object], data: Path) -> tuple[object, ...]:
        return "benchmarks.speed", data, "--call", function.__name__

    small, large = off_policy_data(folder, 1_000_000), off_policy_data(folder, rows)
    yield "IPS and SNIPS, 1M rows: `evaluation.off_policy`", call(our_ips, small.parent)
    yield "The same: a bare DuckDB join and sum", call(bare_ips, small.parent)
    yield "The same: a pandas join and vw-estimators", call(vw_ips, small.parent)
    yield f"`abgate evaluate`, {rows / 1e6:g}M rows", ("abgate", "evaluate", large)
    yield "The same: a bare join, sum and sum-to-one check", call(bare_files, large.parent)
    yield "`abgate evaluate`, 1M rows", ("abgate", "evaluate", small)
    yield "The same, ten candidates", ("abgate", "evaluate", off_policy_data(folder, 10**6, 10))
    modelled = off_policy_data(folder, 1_000_000, estimator="dr")
    yield "The same, one candidate, `dr` with a fitted model", ("abgate", "evaluate", modelled)
    yield "Five ranking metrics: `evaluation.offline`", call(our_ranking, ranking_data(folder))
    if importlib.util.find_spec("pytrec_eval"):
        yield "The same: pytrec-eval, with its dictionaries built", call(trec_ranking, folder)
    yield "`abgate --help`", ("abgate", "--help")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--call", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.call:
        work = globals()[options.call](options.folder)
        start = time.perf_counter()
        work()
        print(time.perf_counter() - start)
        return
    print("| Work | Seconds | GB |\n|---|---:|---:|")
    for title, arguments in _cases(options.folder, options.rows):
        seconds, memory = _measure(*arguments)
        print(f"| {title} | {seconds:.2f} | {memory:.2f} |", flush=True)


if __name__ == "__main__":
    main()
