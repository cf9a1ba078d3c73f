"""Runs a team's own suite on the rows that decide, under its files' column names."""

from abgate import home, mirror
from abgate.pipeline.run import Run
from evaluation.engines import sql
from evaluation.engines.sql import ROW
from evaluation.workflow import Production
from validations.suites import Validated
from validations.team_suite import read_suite, validate_rows

SUITE_ROLE = "suite"
_WHOLE, _DECIMAL = r"-?(0|[1-9]\d{0,17})", r"-?(0|[1-9]\d{0,14})?(\.\d*)?([eE][-+]?\d+)?"


def validate_by_team(run: Run, production: Production) -> Validated:
    [file], logs = run.snapshot.files[SUITE_ROLE], production.logs
    frozen = mirror.fetch_snapshot(home.snapshots() / file.sha256)
    suite = read_suite(frozen.read_bytes(), file.name)
    suite.name = "team"
    stored = production.log.table.open()
    headers = [header for header in stored.types if header != ROW]
    texts = [f"nullif({sql.identifier(h)}::VARCHAR, '') AS c{n}" for n, h in enumerate(headers)]
    used = f"{stored.select(', '.join([*texts, ROW]))} SEMI JOIN {logs.view} USING ({ROW})"
    # Text files have no types. A column is a number if all of it is, and 007 is none.
    types = logs.engine.row(f"SELECT {', '.join(map(_type, range(len(headers))))} FROM {used}")
    rows = f"SELECT * EXCLUDE ({ROW}) FROM {used}"
    by_header = dict(zip(headers, types, strict=True))
    return logs.engine.reduce(
        rows, lambda batches: validate_rows(suite, by_header, batches), lambda whole, _: whole
    )


def _type(number: int) -> str:
    """SQL for the SQLite type that fits every value of a column."""
    whole, decimal = (f"bool_and(regexp_full_match(c{number}, '{p}'))" for p in (_WHOLE, _DECIMAL))
    return f"CASE WHEN {whole} THEN 'INTEGER' WHEN {decimal} THEN 'REAL' ELSE 'TEXT' END"
