"""Looks at a log and writes a first study for it."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

from abgate.cli.guesses import USUAL_NAMES, Shape, guess_columns, shape_of
from abgate.files import write_atomically
from abgate.report.templating import render
from abgate.sources.snapshot import freeze_source, frozen_rows
from abgate.study.gate import Validation
from abgate.study.load import parse_section
from abgate.study.schema import study_schema
from abgate.study.tables import Source
from evaluation.data.schemas import LOGS
from evaluation.data.tables import Table
from evaluation.engines.duck import DuckEngine
from evaluation.errors import DataError
from evaluation.profiles.log import log_faults
from evaluation.profiles.observations import usable
from evaluation.workflow.inputs import TableInput


@dataclass(frozen=True)
class Starter:
    guesses: dict[str, str | None]
    shape: Shape


def write_starter(logs: str, study: Path, **reading: str | None) -> Starter:
    """Write the study, its schema and, if the log can judge one, a uniform candidate."""
    policy, schema = study.with_suffix(".uniform.jsonl"), study.with_name("study.schema.json")
    for file in (study, policy):
        if file.exists():
            raise DataError(f"{file} exists, and is left as it is. Name another with --output.")
    given = {key: value for key, value in reading.items() if value}
    source = parse_section(Source, {"path": logs, **given}, "The log")
    with DuckEngine() as engine:
        landmarks = USUAL_NAMES["item_id"].split()
        files, _ = freeze_source(engine, source, Path.cwd(), "logs", landmarks=landmarks)
        stored = frozen_rows(engine, files)
        guesses = guess_columns(engine, stored)
        found = {ours: theirs for ours, theirs in guesses.items() if theirs}
        unused = [header for header in stored.types if header not in found.values()]
        others = {f"other {number}": header for number, header in enumerate(unused)}
        table = TableInput(
            engine, lambda: stored, logs, [f.name for f in files], found | others
        ).read(LOGS.plus(others))
        shape = (
            shape_of(table, others, Validation().min_ess) if usable(log_faults(table)) else Shape()
        )
        if shape.covers_uniform:
            write_atomically(policy, _uniform_policy(table))
    write_atomically(schema, json.dumps(study_schema(), indent=1))
    path = (
        logs if "://" in logs or Path(logs).is_absolute() else os.path.relpath(logs, study.parent)
    )
    text = render(
        "starter.yaml",
        quote=lambda value: json.dumps(value, ensure_ascii=False),
        name=Path(files[0].name if len(files) == 1 else logs.split("*")[0]).stem[:100] or "study",
        source={"path": path, **given},
        guesses=guesses,
        required=LOGS.required,
        others=[header for header in unused if header != shape.arms][:12],
        shape=shape,
        policy=policy.name,
    )
    write_atomically(study, text)
    return Starter(guesses, shape)


def _uniform_policy(logs: Table) -> str:
    items = logs.engine.rows(f"FROM {logs.distinct('item_id')} ORDER BY ALL")
    lines = (json.dumps({"item_id": item, "probability": 1 / len(items)}) for (item,) in items)
    return "".join(f"{line}\n" for line in lines)
