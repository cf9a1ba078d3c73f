"""The headline workload: a ranker that fills ten slots from 100 scored items, and explores."""

import shutil
from pathlib import Path
from typing import Any

import duckdb

from benchmarks.workloads import write_study, write_table

CATALOGUE, SCORED, SLOTS, EPSILON = 50_000, 100, 10, 0.05
REQUESTS_PER_USER, DAYS = 5, 14
CURVE = [round((1 + slot) ** -0.5, 4) for slot in range(SLOTS)]

_AS_TEXT = "SELECT * REPLACE (md5(request_id::VARCHAR) AS request_id, 'sku-' || item_id AS item_id"
_SHUFFLED = "FROM {} ORDER BY hash(request_id, item_id)"
FEWER = "the candidate scores fewer items"
# Queries for the log, production's scores and the candidate's.
SHAPES = {
    "ids as text": (
        _AS_TEXT + ", md5('user' || user_id) AS user_id) FROM {}",
        *[_AS_TEXT + ") FROM {}"] * 2,
    ),
    "rows in no order": (_SHUFFLED,) * 3,
    FEWER: (
        *["FROM {}"] * 2,
        "FROM {} WHERE hash(request_id, item_id) % 5 > 0",
    ),
}


def _draw(salt: int, of: str = "request_id * 100 + place") -> str:
    """SQL for a number from 0 to 1 that is the same whenever it is drawn."""
    return f"(hash(hash({of}) // 2 + {salt}) / {2**64}::DOUBLE)"


# A request's items are one from each hundredth of the catalogue, and the first are commonest.
_ITEM = f"(floor({CATALOGUE // SCORED} * pow({_draw(1)}, 3)) * {SCORED} + place)::BIGINT"
_APPEAL = _draw(2)
_PRODUCTION = f"({_APPEAL} + {_draw(3)})"


def recommender_data(
    folder: Path,
    requests: int,
    candidates: int = 1,
    name: str = "study",
    retrained: bool = False,
    **changes: Any,
) -> Path:
    """Two weeks of lists, production's scores, candidates' scores of the same items, and a study.

    `changes` are added to the study's sections, and those under `policy` to each candidate's.
    If `retrained`, the last candidate has other scores.
    """
    folder = folder / f"recommender-{requests}"
    folder.mkdir(parents=True, exist_ok=True)
    write_table(_log(requests), folder / "log.parquet")
    write_table(_scores(requests, _PRODUCTION), folder / "production.parquet")
    models = [*range(candidates - 1), candidates - 1 + retrained]
    for n in models:
        better = f"{_PRODUCTION} + 0.5 * {_APPEAL} + 0.1 * {_draw(10 + n)}"
        write_table(_scores(requests, better), folder / f"candidate-{n}.parquet")
    policy = changes.pop("policy", {})
    study = {
        "logs": {"path": "log.parquet", **changes.pop("logs", {})},
        "logging_policy": {"path": "production.parquet", "epsilon": EPSILON},
        "candidates": {
            str(place): {"policy": {"path": f"candidate-{n}.parquet", **policy}}
            for place, n in enumerate(models)
        },
    }
    return write_study(folder / f"{name}-{candidates}.yaml", study | changes)


def clicks_data(folder: Path, requests: int, name: str, curve: object) -> Path:
    """A study that rates each user's list of 100 by the log's clicks, under that `curve`."""
    folder = recommender_data(folder, requests).parent
    for model, score in {"served": _PRODUCTION, "new": _APPEAL}.items():
        by_user = _scores(requests // REQUESTS_PER_USER, score)
        query = f"SELECT request_id AS user_id, item_id, score FROM ({by_user})"
        write_table(query, folder / f"{model}-lists.parquet")
    study = {
        "logs": {"path": "log.parquet", "position_bias": curve},
        "logging_policy": {"path": "production.parquet", "epsilon": EPSILON},
        "ratings": {"from": "logs"},
        "baseline": {"recommendations": "served-lists.parquet"},
        "candidates": {"new": {"recommendations": "new-lists.parquet"}},
        "offline": {"metrics": ["ips_dcg@10"]},
        "gate": {"goal": {"metric": "ips_dcg@10"}},
    }
    return write_study(folder / f"{name}.yaml", study)


def reshaped_data(folder: Path, requests: int, shape: str, **changes: Any) -> Path:
    """The same study, with its tables changed as `SHAPES` says."""
    study = recommender_data(folder, requests, **changes)
    (folder := folder / f"recommender-{requests}-{list(SHAPES).index(shape)}").mkdir(exist_ok=True)
    for name, query in zip(("log", "production", "candidate-0"), SHAPES[shape], strict=True):
        file = duckdb.ConstantExpression(str(study.with_name(f"{name}.parquet")))
        write_table(query.format(f"read_parquet({file})"), folder / f"{name}.parquet")
    return Path(shutil.copy(study, folder))


def _scores(requests: int, score: str) -> str:
    return f"""
        SELECT request_id, {_ITEM} AS item_id, ({score})::FLOAT AS score
        FROM (SELECT n // {SCORED} AS request_id, n % {SCORED} AS place
            FROM range({requests * SCORED}) t(n))"""


def _log(requests: int) -> str:
    def first(by: str) -> str:
        """The places of the best items. Ties break by id as text, as a policy's do."""
        ordered = (
            f"list_sort([({by}, {_ITEM}::VARCHAR, place) FOR place IN range({SCORED})], 'DESC')"
        )
        return f"[each[3] FOR each IN {ordered}[:{SLOTS}]]"

    explores = f"{_draw(4, 'request_id')} < {EPSILON}"
    return f"""
        SELECT request_id, (hash(request_id) % {requests // REQUESTS_PER_USER})::BIGINT AS user_id,
            TIMESTAMP '2026-03-01' + to_seconds(request_id * {DAYS * 86_400} // {requests})
                AS timestamp,
            position, {_ITEM} AS item_id,
            {1 - EPSILON}::DOUBLE * (place = best)::INT + {EPSILON / SCORED} AS propensity,
            ({_draw(6)} < 0.2 * pow({_APPEAL}, 2) / sqrt(position))::INT AS reward
        FROM (
            SELECT request_id, unnest(range(1, {SLOTS + 1})) AS position, unnest(top) AS best,
                unnest(CASE WHEN {explores} THEN {first(_draw(5))} ELSE top END) AS place
            FROM (SELECT request_id, {first(f"{_PRODUCTION}::FLOAT")} AS top
                FROM range({requests}) t(request_id)))"""
