"""Reads tables in memory: pandas frames, and anything that streams Arrow, such as Polars."""

from collections.abc import Mapping
from itertools import chain
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from evaluation.checks.observations import Observation, all_usable
from evaluation.data.schemas import LOGS, POLICY, PREDICTIONS, RATINGS
from evaluation.data.tables import TableInput
from evaluation.engines.duck import DuckEngine
from evaluation.engines.sql import ROW
from evaluation.errors import DataError
from evaluation.ope.weighing import Question
from evaluation.results import Claim
from evaluation.settings import Candidate, ColumnPolicy, Logs, Setup
from evaluation.workflow.catalogue import Items
from evaluation.workflow.inputs import CandidateInput
from evaluation.workflow.log import Log
from evaluation.workflow.off_policy import OffPolicyTrial, check_trials
from evaluation.workflow.production import Production

_OUR_COLUMNS = {name for each in (LOGS, POLICY, PREDICTIONS, RATINGS) for name in each.columns}

# A pandas frame or an Arrow table.
Frame = Any


def as_frame(given: object, title: str) -> Frame:
    if isinstance(given, pd.DataFrame):
        return given
    kind = type(given).__name__
    problem = f"{title} must be a pandas, Polars or Arrow table, and is a {kind}."
    if isinstance(given, type | pd.Series) or not hasattr(given, "__arrow_c_stream__"):
        lazy = " Call its collect() first." if kind == "LazyFrame" else ""
        file = " Read the file first." if isinstance(given, str | PurePath) else ""
        raise DataError(problem + lazy + file)
    try:
        table = pa.table(given)
    except pa.ArrowException:
        raise DataError(problem) from None
    # DuckDB hands filters to Arrow, which cannot apply them to views of text.
    fields = [
        f.with_type(pa.large_string()) if f.type == pa.string_view() else f for f in table.schema
    ]
    return table.cast(pa.schema(fields))


def headers_of(frame: Frame) -> list[str]:
    return list(map(str, frame.columns if isinstance(frame, pd.DataFrame) else frame.column_names))


def frame_input(engine: DuckEngine, given: object, title: str, **reading: Any) -> TableInput:
    """Register a table with the engine. `reading` are the other fields of `TableInput`."""
    frame = as_frame(given, title)
    # The engine ignores case, and of `REWARD` and `reward` it would take the first.
    read = {name.lower() for name in (*_OUR_COLUMNS, *reading.get("columns", {}).values())}
    names = pd.Index([n.lower() if n.lower() in read else n for n in headers_of(frame)])
    if not names.is_unique:
        twice = names[names.duplicated()][0]
        raise DataError(f"{title} has two columns named {twice!r}. Rename or drop one.")
    if names.empty:
        raise DataError(f"{title} has no columns.")
    numbers = np.arange(1, len(frame) + 1)
    if isinstance(frame, pd.DataFrame):
        frame = frame.rename(columns=str).assign(
            **{ROW: pd.Series(numbers, frame.index, copy=False)}
        )
    else:
        frame = frame.append_column(ROW, pa.array(numbers))
    stored = engine.frame(frame)
    return TableInput(engine, lambda: stored, title, [title], **reading)


def write_parquet(given: object, title: str, file: Path) -> None:
    """Save a table as the engine reads it, so that the file gives the same figures as the table."""
    with DuckEngine() as engine:
        stored = frame_input(engine, given, title).open()
        batches = engine.arrow(f"FROM {stored.select(f'* EXCLUDE ({ROW})')}")
        with pq.ParquetWriter(file, batches.schema) as writer:
            for batch in batches:
                writer.write_batch(batch)


def profile_log(
    logs: pd.DataFrame, policy_column: str | None, columns: Mapping[str, str]
) -> list[Observation]:
    """Run the gate's checks on a log, and on a candidate that is one of its columns."""
    candidate = Candidate(policy=ColumnPolicy(column=policy_column)) if policy_column else None
    setup = Setup(logs=Logs(path="The log"), candidates={"policy": candidate} if candidate else {})
    with DuckEngine() as engine:
        table = frame_input(engine, logs, "The log", columns=columns)
        production = Production(Log(setup, lambda *_: table, required=setup.policy_columns()))
        profiles = production.profiles()
        if candidate and all_usable(profiles):
            given, question = (
                CandidateInput(candidate, "policy"),
                Question([], [Claim("reward")], 0.05),
            )
            [own] = check_trials([OffPolicyTrial(production, given, Items(), question)])
            profiles |= own
    return list(chain(*profiles.values()))
