"""Looks at a log or at ratings, and writes a first study for it."""

import json
import os
from dataclasses import dataclass, field, replace
from datetime import UTC
from pathlib import Path
from typing import Any

from abgate import home
from abgate.cli.guesses import USUAL_NAMES, Shape, as_ratings, guess_columns, shape_of
from abgate.cli.layouts import Settings, guess_layout, nested_fields
from abgate.files import write_atomically
from abgate.report.templating import render
from abgate.sources.frozen import FrozenFile
from abgate.sources.list_cells import first_rows, guess_lists
from abgate.sources.snapshot import freeze_source, frozen_rows
from abgate.study.gate import Validation
from abgate.study.schema import study_schema
from evaluation.checks.log import log_faults
from evaluation.checks.observations import all_usable, usable
from evaluation.data.schemas import LABEL_STATE, LOGS, RATINGS
from evaluation.data.tables import Table
from evaluation.engines import sql
from evaluation.engines.duck import DuckEngine
from evaluation.errors import DataError
from evaluation.settings import RatingsSplit, Source, parse_section
from evaluation.workflow.held_out import HeldOut
from evaluation.workflow.inputs import HoldoutInput, TableInput

_LANDMARKS = [*USUAL_NAMES["item_id"].split(), "items", "item_ids"]


@dataclass
class Starter:
    """`settings` say how the table is read. `others` are the headers that have no use yet."""

    settings: Settings
    guesses: dict[str, str | None]
    is_ratings: bool = False
    others: list[str] = field(default_factory=list)
    shape: Shape = field(default_factory=Shape)
    relevant_from: float | None = None
    split: dict[str, str] | None = None

    @property
    def found(self) -> dict[str, str]:
        return {ours: theirs for ours, theirs in self.guesses.items() if theirs}

    @property
    def required(self) -> tuple[str, ...]:
        return (RATINGS if self.is_ratings else LOGS).required


def write_starter(logs: str, study: Path, **reading: str | None) -> Starter:
    """Write the study, its schema and, if the log can judge one, a uniform candidate."""
    policy, schema = study.with_suffix(".uniform.jsonl"), study.with_name("study.schema.json")
    for file in (study, policy):
        if file.exists():
            raise DataError(f"{file} exists, and is left as it is. Name another with --output.")
    with DuckEngine() as engine:
        starter, files = _recognise(engine, logs, {k: v for k, v in reading.items() if v})
        stored = frozen_rows(engine, files)
        starter.others = [
            h for h in stored.types if h not in (*starter.found.values(), LABEL_STATE)
        ]
        others = {f"other {number}": header for number, header in enumerate(starter.others)}
        names = [file.name for file in files]
        given = TableInput(engine, lambda: stored, logs, names, starter.found | others)
        if starter.is_ratings:
            ratings = given.read(RATINGS.plus(others))
            starter.relevant_from = _relevant_from(ratings)
            starter.split = _split(replace(given, columns=starter.found), ratings)
        elif usable(log_faults(table := given.read(LOGS.plus(others)))):
            starter.shape = shape_of(table, others, Validation().min_ess)
            if starter.shape.covers_uniform:
                write_atomically(policy, _uniform_policy(table))
    write_atomically(schema, json.dumps(study_schema(), indent=1))
    path = (
        logs if "://" in logs or Path(logs).is_absolute() else os.path.relpath(logs, study.parent)
    )
    text = render(
        "starter_ratings.yaml" if starter.is_ratings else "starter.yaml",
        quote=_quoted,
        name=Path(names[0] if len(files) == 1 else logs.split("*")[0]).stem[:100] or "study",
        source={"path": path, **starter.settings},
        starter=starter,
        others=[header for header in starter.others if header != starter.shape.arms][:12],
        shape=starter.shape,
        policy=policy.name,
    )
    write_atomically(study, text)
    return starter


def _recognise(engine: DuckEngine, path: str, given: Settings) -> tuple[Starter, list[FrozenFile]]:
    """Each guess lets the file be read further: its layout, its nested fields, then its lists."""

    def source(settings: Settings) -> Source:
        return parse_section(Source, {"path": path, **settings}, "The table")

    def freeze(settings: Settings, role: str, named: list[str]) -> list[FrozenFile]:
        folder = Path.cwd()
        return freeze_source(engine, source(settings), folder, role, None, _LANDMARKS, named)[0]

    def sample(files: list[FrozenFile]) -> list[dict[str, Any]]:
        return first_rows(home.snapshots() / next((f for f in files if f.rows), files[0]).stored)

    settings = given | guess_layout(source(given), [*_LANDMARKS, *USUAL_NAMES])
    files = freeze(settings, "", [])
    if fields := nested_fields(sample(files)):
        files = freeze(settings, "", fields)
    stored = frozen_rows(engine, files)
    guesses = guess_columns(engine, stored)
    ratings = as_ratings(guesses, stored)
    starter = Starter(settings, ratings or guesses, is_ratings=bool(ratings))
    if lists := guess_lists(sample(files), starter.found):
        starter.settings |= lists
        mapped = starter.settings | {"columns": starter.found}
        files = freeze(mapped, "ratings" if ratings else "logs", fields)
    return starter, files


def _quoted(value: object) -> str:
    """As YAML, which takes JSON. Letters of any script stay readable."""
    text = json.dumps(value, ensure_ascii=False)
    return text if text.isprintable() else json.dumps(value)


def _relevant_from(ratings: Table) -> float | None:
    """The upper quarter of the scale, as 4 is of five stars."""
    if not ratings.has("rating"):
        return None
    values = ratings.engine.rows(f"""
        SELECT min(rating) FROM {ratings.view}, (
            SELECT min(rating) AS low, max(rating) AS high, count(DISTINCT rating) AS kinds
            FROM {ratings.view} WHERE isfinite(rating))
        WHERE kinds > 2 AND rating BETWEEN low + 0.75 * (high - low) AND high""")
    least: float | None = values[0][0]
    return least


def _split(given: TableInput, ratings: Table) -> dict[str, str] | None:
    """At the day that holds out about a fifth, if half of those users have rows before it.

    None if the ratings cannot be split so that the popular items make a baseline.
    """
    if not ratings.has("timestamp") or ratings.count("timestamp IS NULL") or not ratings.count():
        return None
    latest = ratings.engine.value(f"SELECT quantile_disc(timestamp, 0.8) FROM {ratings.view}")
    day = latest.replace(hour=0, minute=0, second=0, microsecond=0, tzinfo=UTC)
    warm = ratings.engine.value(f"""
        SELECT avg(warm::INT) FROM (
            SELECT min(timestamp) < {sql.moment(day)} AS warm FROM {ratings.view}
            GROUP BY user_id HAVING max(timestamp) >= {sql.moment(day)})""")
    split = RatingsSplit(at=day) if warm >= 0.5 else RatingsSplit(last=1)
    if not all_usable(
        HeldOut(HoldoutInput(given, {"recommendations": "popular"}, split=split)).profiles
    ):
        return None
    return {"at": f"{day:%Y-%m-%d}"} if split.at else {"last": "1"}


def _uniform_policy(logs: Table) -> str:
    items = logs.engine.rows(f"FROM {logs.distinct('item_id')} ORDER BY ALL")
    lines = (json.dumps({"item_id": item, "probability": 1 / len(items)}) for (item,) in items)
    return "".join(f"{line}\n" for line in lines)
