"""Every try of a candidate: recorded runs in the ledger, and trial evaluations in the home."""

import hashlib
import json
from datetime import datetime

import sqlalchemy as sa
from pydantic import BaseModel, ValidationError

from abgate import home, mirror
from abgate.files import write_atomically
from abgate.ledger.database import ledger_exists, transaction
from abgate.ledger.news import note_state
from abgate.ledger.schema import news, verdicts
from evaluation.errors import DataError
from evaluation.stats.minhash import MinHashSketch

_TOPIC = "look at "


class Try(BaseModel):
    """`data` names the rows and their values. A run that has not ended has no `verdict`."""

    format: int = 1
    run: str
    study: str
    candidate: str
    version: str
    data: str
    sample: tuple[int, ...] = ()
    verdict: str | None = None

    def overlaps(self, other: "Try") -> bool:
        return MinHashSketch(sample=self.sample).overlaps(MinHashSketch(sample=other.sample))


def record_try(tried: Try, at: datetime) -> None:
    """Before its verdict is known, so that runs at the same time count each other."""
    state, detail = json.dumps([tried.version, tried.data]), {"sample": tried.sample}
    note_state(tried.run, tried.study, _TOPIC + tried.candidate, at, state, detail)


def recorded_tries() -> list[Try]:
    """Of every study, in the order that they began."""
    if not ledger_exists():
        return []
    own = (verdicts.c.decision_id == news.c.run_id) & (
        _TOPIC + verdicts.c.candidate == news.c.topic
    )
    query = sa.select(news, verdicts.c.verdict).outerjoin(verdicts, own).order_by(news.c.number)
    with transaction() as connection:
        rows = connection.execute(query.where(news.c.topic.startswith(_TOPIC))).all()
    return [
        Try(
            run=row.run_id,
            study=row.study,
            candidate=row.topic.removeprefix(_TOPIC),
            verdict=row.verdict,
            **dict(zip(("version", "data"), json.loads(row.state), strict=True)),
            **row.detail,
        )
        for row in rows
    ]


def remember_trial(tried: Try) -> None:
    name = hashlib.sha256(json.dumps([tried.version, tried.data]).encode()).hexdigest()[:32]
    write_atomically(home.tried() / f"{name}.json", tried.model_dump_json())


def trial_tries() -> list[Try]:
    tries = []
    for file in sorted(mirror.fetch_folder(home.tried()).glob("*.json")):
        try:
            tries.append(Try.model_validate_json(file.read_bytes()))
        except ValidationError:
            raise DataError(
                f"{home.address(file)} is damaged. Delete it: one try then goes uncounted."
            ) from None
    return tries
