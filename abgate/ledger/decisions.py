"""Appends decisions and reads them back."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import sqlalchemy as sa

from abgate.gate.decision import Decision
from abgate.gate.evidence import Snapshot
from abgate.ledger.database import insert_once, transaction
from abgate.ledger.schema import decisions, verdicts
from abgate.study.request import Request
from evaluation.errors import DataError
from evaluation.settings import STORED


@dataclass(frozen=True)
class Record:
    decision: Decision
    request: Request
    snapshot: Snapshot
    recorded_at: datetime


def append_decision(decision: Decision, request: Request, snapshot: Snapshot) -> None:
    """Record a decision with all its verdicts, or nothing. A repeat changes nothing."""
    now = datetime.now(UTC)
    # A backfill's evidence is as old as its date, not as new as its record.
    expires_at = min(now, request.as_of) + timedelta(request.study.launch.expires_days)
    entry = {
        "id": decision.id,
        "study": decision.study,
        "dag_id": request.dag_id,
        "dag_run_id": request.dag_run_id,
        "as_of": request.as_of,
        "recorded_at": now,
        "request": request.model_dump(mode="json"),
        "inputs": snapshot.model_dump(mode="json"),
        "evidence": decision.to_dict(),
    }
    rows = [
        {
            "decision_id": decision.id,
            "candidate": name,
            "version": candidate.version,
            "verdict": candidate.verdict,
            "needs_review": request.needs_review,
            "estimated": decision.propensities == "estimated",
            "expires_at": expires_at,
            "lift": candidate.lift.value,
            "lower": candidate.lift.lower,
            "upper": candidate.lift.upper,
            "ess": candidate.coverage.ess,
            "mean_weight": candidate.coverage.mean_weight,
        }
        for name, candidate in decision.candidates.items()
    ]
    with transaction() as connection:
        if insert_once(connection, decisions, entry):
            connection.execute(verdicts.insert(), rows)


def find_records(
    studies: Collection[str] | None = None, limit: int | None = None, **equal: str
) -> list[Record]:
    """Return recorded decisions, newest first, filtered by study and by column values."""
    query = sa.select(decisions).filter_by(**equal).order_by(decisions.c.number.desc()).limit(limit)
    if studies is not None:
        query = query.where(decisions.c.study.in_(studies))
    with transaction() as connection:
        return [_record(row) for row in connection.execute(query)]


def record_of(decision_id: str) -> Record:
    if records := find_records(id=decision_id):
        return records[0]
    raise DataError(f"No decision has the id {decision_id!r}. `abgate decisions` lists them.")


def _record(row: sa.Row[Any]) -> Record:
    return Record(
        Decision.model_validate(row.evidence),
        Request.model_validate(row.request, context=STORED),
        Snapshot.model_validate(row.inputs),
        row.recorded_at,
    )
