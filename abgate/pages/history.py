"""Every run of a study as a row: its decisions, its checks of the log and its failures."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from urllib.parse import quote

from abgate.ledger import news
from abgate.ledger.decisions import Record
from abgate.pipeline.health import HEALTHY


@dataclass(frozen=True)
class Row:
    """`verdict` gives its colour. `link` is below Airflow's root."""

    at: datetime
    study: str
    what: str
    result: str
    verdict: str
    cause: str
    link: str | None


def decided(record: Record) -> list[Row]:
    decision, link = record.decision, f"/abgate/decisions/{record.decision.id}"
    changed = "".join(f" With {each.setting} at {each.value}." for each in decision.overrides)
    return [
        Row(
            decision.as_of, decision.study, name, c.verdict, c.verdict, c.reasons[0] + changed, link
        )
        for name, c in decision.candidates.items()
    ]


def checked(check: Any) -> Row:
    """Dated by the last day that it looked at, if its window moves."""
    day, is_sound = check.detail.get("day"), check.state == HEALTHY
    cause = " ".join(check.detail.get("messages", [])) or f"{check.detail.get('rows', 0):,} rows."
    result, verdict = (HEALTHY, "pass") if is_sound else ("blocked", "blocked")
    at = datetime.fromisoformat(day) if day else check.at
    return Row(at, check.study, "the log", result, verdict, cause, _run_link(check.detail))


def failures(studies: Collection[str], **where: str) -> list[Row]:
    """Oldest first."""
    return [
        Row(f.at, f.study, f"a {f.detail['what']}", "failed", "fail", f.state, _run_link(f.detail))
        for f in news.states(studies, news.FAILURE)
        if where.items() <= f.detail.items()
    ]


def _run_link(detail: dict[str, Any]) -> str | None:
    run = detail.get("dag_run_id")
    return f"/dags/{detail['dag_id']}/runs/{quote(run, safe='')}" if run else None
