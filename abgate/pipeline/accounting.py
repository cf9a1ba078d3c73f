"""Accounts for every row of the log, and describes those that are used."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict

from abgate.files import publish, scratch_file
from abgate.gate.decision import Baseline
from abgate.home import address
from abgate.pipeline.run import Run
from abgate.sources.frozen import LineKind
from evaluation.engines import sql
from evaluation.engines.sql import ROW, ROW_BITS
from evaluation.settings import NUMBERING
from evaluation.workflow import (
    Log,
    Observation,
    Production,
    bad_rows,
    duplicate_files,
    lines_left_out,
    summarise_log,
)


def describe_log(run: Run, production: Production, computable: bool) -> Baseline:
    """Count the log's rows by what became of them, and summarise those used if `computable`."""
    log = production.log
    counted_rows = Baseline(
        rows=log.sound.count(),
        rows_read=log.whole.count(),
        excluded=log.excluded(),
        lines_skipped=sum(file.skipped for file in run.snapshot.files["logs"]),
    )
    if not computable:
        return counted_rows.model_copy(update={"reason": "The log did not pass validation."})
    facts = asdict(summarise_log(production.logs))
    curve = production.curve.values if production.curve else None
    return counted_rows.model_copy(update={**facts, "position_bias": curve})


def identical_files(run: Run, log: Log) -> Observation:
    """Check for files of the log that have the same content."""
    files, by_content = run.snapshot.files["logs"], defaultdict(list)
    for index in log.sound.files_with_rows() if len(files) > 1 else ():
        by_content[files[index].sha256].append(files[index].name)
    copies = [" and ".join(names) for names in by_content.values() if len(names) > 1]
    return duplicate_files(log.sound.title, copies)


def set_aside_bad_rows(run: Run, log: Log) -> list[Observation]:
    """Write the bad rows that the study tolerates to bad_rows.jsonl, with their reasons."""
    if log.row_fault is None:
        return []
    logs, target = log.matured, run.bad_rows
    columns = [column for column in logs.types if column not in NUMBERING]
    stored = logs.engine.types(logs.view)
    cells = (sql.as_written(c) if f"written {c}" in stored else sql.column(c) for c in columns)
    rows = logs.engine.stream(f"""
        SELECT {ROW}, {log.row_fault}, {", ".join(f"{cell}::VARCHAR" for cell in cells)}
        FROM {logs.view} WHERE {log.row_fault} IS NOT NULL ORDER BY {ROW}""")
    with scratch_file(run.folder) as scratch:
        with scratch.open("w", encoding="utf-8") as lines:
            for row, reason, *values in rows:
                file, place = divmod(row, 1 << ROW_BITS)
                kept = {"file": logs.files[file], "row": place, "reason": reason}
                named = dict(zip(columns, values, strict=True))
                print(json.dumps(kept | {"values": named}, ensure_ascii=False), file=lines)
        publish(scratch, target)
    bad = logs.where(f"{log.row_fault} IS NOT NULL")
    return [bad_rows(log.without_bad_rows, bad, log.metrics, address(target))]


def unusable_lines(run: Run, log: Log) -> Iterator[Observation]:
    """Report the lines of a decision log that may have been events."""
    files = run.snapshot.files["logs"]
    for reason in (LineKind.NO_EVENT, LineKind.NO_LABEL):
        if by_file := {file.name: file.lines[reason] for file in files if reason in file.lines}:
            yield lines_left_out(log.matching, reason, by_file)
