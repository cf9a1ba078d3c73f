"""Workloads whose cost lies elsewhere than in the number of rows."""

from pathlib import Path

import pandas as pd

from benchmarks.workloads import write_study, write_table
from evaluation.engines.duck import DuckEngine

_ITEMS, _NIGHTS, _FILE_ROWS = 10, 14, 50
_START = "TIMESTAMP '2026-03-01'"
# It ranks 1,000 items for each request with two hidden layers, and returns the best.
_MODEL = f"""
import numpy as np

rng = np.random.default_rng(0)
items, hidden, last = (rng.normal(size=s).astype("f") for s in ((1000, 128), (128, 128), 128))


def best(user_id):
    user = np.sin(int(user_id) * np.arange(128, dtype="f"))
    return (np.tanh(np.tanh(items * user) @ hidden) @ last).argmax() % {_ITEMS}


def policy(requests):
    return requests.assign(item_id=requests.user_id.map(best))
"""


def _log(rows: int, user: str = "n // 5", seconds: float = 1) -> str:
    return f"""
        SELECT n AS request_id, {user} AS user_id,
            {_START} + to_seconds(n * {seconds}) AS timestamp,
            (hash(n) % {_ITEMS})::BIGINT AS item_id, 1 / {_ITEMS} AS propensity,
            (hash('r' || n) % 10 = 0)::INT AS reward
        FROM range({rows}) t(n)"""


def _with_one_item(folder: Path, logs: object) -> Path:
    (folder / "policy.csv").write_text("item_id\n3\n")
    study = {"logs": logs, "candidates": {"new": {"policy": "policy.csv"}}}
    return write_study(folder / "study.yaml", study)


def nightly_data(folder: Path, daily: int) -> Path:
    """A model, and its study on a window of two weeks."""
    (folder := folder / f"nightly-{daily}").mkdir(parents=True, exist_ok=True)
    log = _log(daily * (_NIGHTS + 1), seconds=86_400 / daily)
    write_table(log, folder / "log.parquet")
    (folder / "model.py").write_text(_MODEL)
    window = {"since": "2026-03-01", "until": f"2026-03-{1 + _NIGHTS}"}
    study = {
        "logs": {"path": "log.parquet", "window": window},
        "candidates": {"new": {"policy": {"callable": "model:policy"}}},
    }
    return write_study(folder / "study.yaml", study)


def guest_data(folder: Path, rows: int) -> Path:
    """Clicks in a table of their own, where four rows in five have the same user id."""
    (folder := folder / f"guest-{rows}").mkdir(parents=True, exist_ok=True)
    log = _log(rows, "CASE WHEN n % 5 = 0 THEN n ELSE -1 END")
    clicks = f"SELECT user_id, item_id, timestamp FROM ({log}) WHERE reward = 1"
    write_table(f"SELECT * EXCLUDE (reward) FROM ({log})", folder / "log.parquet")
    write_table(clicks, folder / "clicks.parquet")
    events = {"reward": {"path": "clicks.parquet", "within_hours": 1}}
    return _with_one_item(folder, {"path": "log.parquet", "events": events})


def small_files_data(folder: Path, rows: int, form: str, split: bool) -> Path:
    """A log in one file, or `split` into files of fifty rows."""
    (logs := folder / f"files-{rows}-{form}-{split}" / "logs").mkdir(parents=True, exist_ok=True)
    with DuckEngine() as engine:
        log = pd.DataFrame(engine.arrays(_log(rows)))
    size = _FILE_ROWS if split else rows
    for start in range(0, rows, size):
        if not (file := logs / f"{start}.{form}").exists():
            getattr(log[start : start + size], f"to_{form}")(file, index=False)
    return _with_one_item(logs.parent, "logs")


def long_list_data(folder: Path, users: int, longest: int) -> Path:
    """Lists of twenty items, but for one."""
    (folder := folder / "long-list").mkdir(parents=True, exist_ok=True)
    lists = f"""
        SELECT user_id, item_id, hash(user_id, item_id) / 2e19 AS score FROM (
            SELECT user_id, unnest(range(CASE user_id WHEN 0 THEN {longest} ELSE 20 END)) AS item_id
            FROM range({users}) t(user_id))"""
    write_table(lists, folder / "lists.parquet")
    ratings = f"SELECT n // 3 AS user_id, n % 30 AS item_id FROM range({3 * users}) t(n)"
    write_table(ratings, folder / "ratings.parquet")
    study = {
        "ratings": "ratings.parquet",
        "candidates": {"new": {"recommendations": "lists.parquet"}},
        "offline": {"metrics": [f"ndcg@{longest}"]},
    }
    return write_study(folder / "study.yaml", study)
