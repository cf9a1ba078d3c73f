"""Stores every try of a candidate: recorded runs in the ledger, and evaluations in the home."""

import hashlib
import json
from datetime import datetime

import sqlalchemy as sa
from pydantic import BaseModel, ValidationError

from abgate import home, mirror
from abgate.files import write_atomically
from abgate.gate.decision import Decision, Verdict
from abgate.gate.fingerprint import Fingerprint
from abgate.ledger.database import ledger_exists, transaction
from abgate.ledger.schema import topic_statuses, verdicts
from abgate.ledger.topic_status import record_status
from evaluation.errors import DataError
from evaluation.settings import MinHashSketch

_TOPIC, _LACKING = "look at ", "statement for "


class Try(BaseModel):
    """One version of a candidate, judged on one set of rows.

    `data` is a hash of the rows and their values, and `sample` their MinHash sketch. A run that
    has not ended has no `verdict`. `at` is the date of a recorded run.
    """

    format: int = 1
    run: str
    study: str
    candidate: str
    version: str
    data: str
    sample: tuple[int, ...] = ()
    fingerprint: Fingerprint | None = None
    at: datetime | None = None
    verdict: Verdict | None = None
    lacks_statement: bool = False

    def overlaps(self, other: "Try") -> bool:
        return MinHashSketch(sample=self.sample).overlaps(MinHashSketch(sample=other.sample))


def record_try(tried: Try, at: datetime) -> None:
    """Add a try to the ledger before its verdict, so that concurrent runs count each other."""
    state = json.dumps([tried.version, tried.data])
    detail = tried.model_dump(mode="json", include={"sample", "fingerprint"})
    record_status(tried.run, tried.study, _TOPIC + tried.candidate, at, state, detail)


def note_lacking_statements(decision: Decision) -> None:
    """Mark the tries whose pass was withheld only for want of a statement."""
    for name, candidate in decision.candidates.items():
        if candidate.lacks_statement:
            record_status(decision.id, decision.study, _LACKING + name, decision.as_of, "missing")


def recorded_tries() -> list[Try]:
    """Return the ledger's tries of every study, in the order that they began."""
    if not ledger_exists():
        return []
    own = (verdicts.c.decision_id == topic_statuses.c.run_id) & (
        _TOPIC + verdicts.c.candidate == topic_statuses.c.topic
    )
    query = (
        sa.select(topic_statuses, verdicts.c.verdict)
        .outerjoin(verdicts, own)
        .order_by(topic_statuses.c.number)
    )
    notes = sa.select(topic_statuses).where(topic_statuses.c.topic.startswith(_LACKING))
    with transaction() as connection:
        lacking = {(n.run_id, n.topic.removeprefix(_LACKING)) for n in connection.execute(notes)}
        rows = connection.execute(query.where(topic_statuses.c.topic.startswith(_TOPIC))).all()
    return [
        Try(
            run=row.run_id,
            study=row.study,
            candidate=(name := row.topic.removeprefix(_TOPIC)),
            at=row.at,
            verdict=row.verdict,
            lacks_statement=(row.run_id, name) in lacking,
            **dict(zip(("version", "data"), json.loads(row.state), strict=True)),
            **row.detail,
        )
        for row in rows
    ]


def remember_trial(tried: Try) -> None:
    """Save a try that `evaluate` showed, for a later run to count."""
    name = hashlib.sha256(json.dumps([tried.version, tried.data]).encode()).hexdigest()[:32]
    write_atomically(home.tried() / f"{name}.json", tried.model_dump_json())


def trial_tries() -> list[Try]:
    """Return the tries that `evaluate` has shown in this home."""
    tries = []
    for file in sorted(mirror.fetch_folder(home.tried()).glob("*.json")):
        try:
            tries.append(Try.model_validate_json(file.read_bytes()))
        except ValidationError:
            raise DataError(
                f"{home.address(file)} is damaged. Delete it: one try then goes uncounted."
            ) from None
    return tries
