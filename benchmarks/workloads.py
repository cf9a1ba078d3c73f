"""The data that speed is measured on, written once as Parquet."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import yaml

ITEMS, ROWS_PER_USER, ITEMS_PER_REQUEST = 80, 10, 5
USERS, SCORED, RATED, CATALOGUE = 100_000, 100, 10, 1000


def write_table(query: str, file: Path) -> None:
    """Write the query's rows as Parquet, unless an earlier run has."""
    if file.exists():
        return
    with (
        TemporaryDirectory() as spill,
        duckdb.connect(config={"memory_limit": "2GB", "temp_directory": spill}) as database,
    ):
        database.execute("SET enable_progress_bar = false")
        database.sql(query).write_parquet(str(partial := file.with_suffix(".partial")))
    partial.rename(file)


def write_study(path: Path, study: dict[str, Any]) -> Path:
    path.write_text(yaml.safe_dump({"name": "speed", **study}))
    return path


def off_policy_data(folder: Path, rows: int, candidates: int = 1, estimator: str = "ips") -> Path:
    """A log by a uniform logger, candidates that give each request five items, and their study."""
    folder = folder / f"log-{rows}"
    folder.mkdir(parents=True, exist_ok=True)
    log = f"""
        SELECT n AS request_id, (hash(n, 1) % {rows // ROWS_PER_USER})::BIGINT AS user_id,
            (hash(n::VARCHAR) % {ITEMS})::BIGINT AS item_id, (18 + user_id % 50) AS age,
            1 / {ITEMS} AS propensity, (hash('r' || n) % 1000 < 30 + item_id // 2)::INT AS reward
        FROM range({rows}) t(n)"""
    write_table(log, folder / "log.parquet")
    for index in range(candidates):
        policy = f"""
            SELECT n // {ITEMS_PER_REQUEST} AS request_id,
                1 / {ITEMS_PER_REQUEST} AS probability,
                ((hash(request_id, {index}) % {ITEMS})::BIGINT + 7 * (n % {ITEMS_PER_REQUEST}))
                    % {ITEMS} AS item_id
            FROM range({rows * ITEMS_PER_REQUEST}) t(n)"""
        write_table(policy, folder / f"policy-{index}.parquet")
    study = {
        "logs": {"path": "log.parquet", "features": ["age"] if estimator == "dr" else []},
        "candidates": {str(n): {"policy": f"policy-{n}.parquet"} for n in range(candidates)},
        "gate": {"estimator": estimator},
    }
    return write_study(folder / f"{estimator}-{candidates}.yaml", study)


def suite_data(folder: Path, rows: int) -> Path:
    """The same study, with two expectations of the user's own."""
    study = off_policy_data(folder, rows)
    expectations = {
        "expect_column_values_to_be_unique": {"column": "request_id"},
        "expect_column_values_to_be_in_set": {"column": "reward", "value_set": [0, 1]},
    }
    listed = [{"type": name, "kwargs": kwargs} for name, kwargs in expectations.items()]
    study.with_name("suite.json").write_text(json.dumps({"name": "ours", "expectations": listed}))
    content = yaml.safe_load(study.read_text()) | {"validation": {"suite": "suite.json"}}
    return write_study(study.with_stem("suite"), content)


def ranking_data(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)

    def pairs(each: int, stride: int, value: str) -> str:
        item = f"((hash(user_id) % {CATALOGUE})::BIGINT + {stride} * (n % {each})) % {CATALOGUE}"
        columns = f"n // {each} AS user_id, {item} AS item_id, {value}"
        return f"SELECT {columns} FROM range({USERS * each}) t(n)"

    write_table(pairs(SCORED, 3, "hash(n) / 2e19 AS score"), folder / "scores.parquet")
    ratings = pairs(RATED, 14, "(1 + hash('r' || n) % 5)::BIGINT AS rating")
    write_table(ratings, folder / "ratings.parquet")
    return folder / "ratings.parquet"
