"""Turns a study's decisions, health checks and failures into rows of the pages' run tables."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from urllib.parse import quote

from abgate.gate.decision import Verdict
from abgate.ledger.decisions import Record
from abgate.ledger.topic_status import status_history
from abgate.pipeline.health import HEALTHY


@dataclass(frozen=True)
class Row:
    """A row of a run table. `verdict` gives its colour, and `link` is below Airflow's root."""

    at: datetime
    study: str
    what: str
    result: str
    verdict: Verdict
    cause: str
    link: str | None


def decided(record: Record) -> list[Row]:
    """Make a row for each candidate of a decision."""
    decision, link = record.decision, f"/abgate/decisions/{record.decision.id}"
    changed = "".join(f" With {each.setting} at {each.value}." for each in decision.overrides)
    return [
        Row(
            decision.as_of, decision.study, name, c.verdict, c.verdict, c.reasons[0] + changed, link
        )
        for name, c in decision.candidates.items()
    ]


def checked(check: Any) -> Row:
    """Make a health check's row, dated by the last day that it looked at if its window moves."""
    day, is_sound = check.detail.get("day"), check.state == HEALTHY
    cause = " ".join(check.detail.get("messages", [])) or f"{check.detail.get('rows', 0):,} rows."
    result = HEALTHY if is_sound else "blocked"
    verdict: Verdict = "pass" if is_sound else "blocked"
    at = datetime.fromisoformat(day) if day else check.at
    return Row(at, check.study, "the log", result, verdict, cause, _run_link(check.detail))


def failures(studies: Collection[str], **where: str) -> list[Row]:
    """Make a row for each failed run whose recorded detail matches `where`, oldest first."""
    return [
        Row(f.at, f.study, f"a {f.detail['what']}", "failed", "fail", f.state, _run_link(f.detail))
        for f in status_history(studies, "failure")
        if where.items() <= f.detail.items()
    ]


def _run_link(detail: dict[str, Any]) -> str | None:
    run = detail.get("dag_run_id")
    return f"/dags/{detail['dag_id']}/runs/{quote(run, safe='')}" if run else None
