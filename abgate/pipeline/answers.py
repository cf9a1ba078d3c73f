"""Spares a model the requests that it answered last time, as in a nightly window.

A request is known by all that the model is told of it. The model may also read what we cannot see,
such as a feature store, so it is asked some again. If one answer differs, none is reused.
"""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel

from abgate import home
from abgate.files import scratch_file
from abgate.sources import store
from abgate.sources.frozen import FrozenFile
from evaluation.data.schemas import LOGGED_ROW
from evaluation.engines import sql
from evaluation.engines.duck import DuckEngine, read_parquet
from evaluation.engines.sql import ROW
from evaluation.errors import DataError

_ASKED_AGAIN, _LEAST_ASKED_AGAIN = 0.01, 200
# The last digits of single precision can depend on the size of a batch.
_TOLERANCE = 1e-6
_ANSWERED = sql.identifier(LOGGED_ROW)


class Scored(NamedTuple):
    """A model's output, and the other files beside the study that it imported."""

    outputs: list[FrozenFile]
    imports: list[FrozenFile]


class _Earlier(BaseModel):
    """`requests` has a digest for each row that the model was given."""

    requests: FrozenFile
    scored: Scored


def with_earlier_answers(
    engine: DuckEngine, model: object, folder: Path, requests: str, score: Callable[[str], Scored]
) -> Scored:
    """`score` has the model answer a query's requests. `model` says which model it is."""
    view = engine.view(requests)
    told = {column: kind for column, kind in engine.types(view).items() if column != ROW}
    cells = ", ".join(["true", *map(sql.identifier, told)])
    digests = _frozen(
        engine, f"SELECT {ROW}, unhex(md5(row({cells})::VARCHAR)) AS digest FROM {view}", "requests"
    )
    earlier, scored = store.recalled(key := ("answers", model, told), _Earlier), None
    if earlier and _is_unchanged(earlier, folder):
        # A model that needs whole lists may fail on a sample of their rows.
        with suppress(DataError):
            scored = _completed(engine, earlier, digests, view, score)
    scored = scored or score(requests)
    store.remember(key, _Earlier(requests=digests, scored=scored))
    return scored


def _is_unchanged(earlier: _Earlier, folder: Path) -> bool:
    outputs, imports = earlier.scored
    return all(store.is_sound(file.stored) for file in (earlier.requests, *outputs)) and all(
        (path := folder / file.name).is_file()
        and store.content_hash(store.local(path)) == file.sha256
        for file in imports
    )


def _completed(
    engine: DuckEngine,
    earlier: _Earlier,
    digests: FrozenFile,
    requests: str,
    score: Callable[[str], Scored],
) -> Scored | None:
    """None if the earlier answers are of no use."""
    known = engine.store(f"""
        SELECT {ROW}, earlier_row FROM {_rows(digests)} JOIN (
            SELECT digest, min({ROW}) AS earlier_row FROM {_rows(earlier.requests)} GROUP BY digest
        ) USING (digest)""")
    count = engine.value(f"SELECT count(*) FROM {known}")
    if count <= _LEAST_ASKED_AGAIN:
        return None
    # Others each time, so that a change to a few answers does not stay unseen.
    size = max(round(count * _ASKED_AGAIN), _LEAST_ASKED_AGAIN)
    again = engine.store(f"FROM {known} USING SAMPLE {size} ROWS")
    reused = engine.view(f"FROM {known} ANTI JOIN {again} USING ({ROW})")
    fresh = score(f"FROM {requests} ANTI JOIN {reused} USING ({ROW}) ORDER BY {ROW}")

    def answers_of(rows: str) -> str:
        return f"""
            SELECT k.{ROW} AS {_ANSWERED}, a.* EXCLUDE ({_ANSWERED})
            FROM {_rows(*earlier.scored.outputs)} a
            JOIN {rows} k ON a.{_ANSWERED} = k.earlier_row"""

    now = f"FROM {_rows(*fresh.outputs)} SEMI JOIN {again} ON {_ANSWERED} = {ROW}"
    if _differ(engine, answers_of(again), now):
        return None
    imports = {file.name: file for file in (*earlier.scored.imports, *fresh.imports)}
    moved = _frozen(engine, answers_of(reused), fresh.outputs[0].name)
    return Scored([moved, *fresh.outputs], list(imports.values()))


def _differ(engine: DuckEngine, before: str, now: str) -> bool:
    alike = " AND ".join(
        f"(a.{value} IS NOT DISTINCT FROM b.{value} "
        f"OR isfinite(a.{value}) AND abs(a.{value} - b.{value}) <= {_TOLERANCE} * abs(a.{value}))"
        for value in ("probability", "score")
    )
    return bool(
        engine.value(f"""
            SELECT count(*) FROM ({before}) a FULL JOIN ({now}) b USING ({_ANSWERED}, item_id)
            WHERE a.{_ANSWERED} IS NULL OR b.{_ANSWERED} IS NULL OR NOT coalesce({alike}, false)""")
    )


def _rows(*files: FrozenFile) -> str:
    return read_parquet([home.snapshots() / file.stored for file in files])


def _frozen(engine: DuckEngine, query: str, name: str) -> FrozenFile:
    with scratch_file(home.snapshots()) as file:
        engine.run(f"COPY ({query}) TO {sql.literal(file)} (FORMAT parquet)")
        return store.freeze_file(store.local(file, name))
