"""Where each recorded verdict stands now: cleared to launch, or why not."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import UTC, datetime

import sqlalchemy as sa

from abgate.ledger.database import transaction
from abgate.ledger.events import Event, Kind, events_of
from abgate.ledger.schema import decisions, news, verdicts
from evaluation.results import Estimate


@dataclass(frozen=True)
class Standing:
    """One candidate in one decision. `latest` is false once a later decision covers it.

    Later is by the run's date, so that a backfill of old logs cannot replace a newer decision.
    """

    study: str
    dag_id: str
    dag_run_id: str
    as_of: datetime
    decision_id: str
    candidate: str
    version: str
    verdict: str
    needs_review: bool
    estimated: bool
    expires_at: datetime
    lift: float | None
    lower: float | None
    upper: float | None
    ess: float | None
    mean_weight: float | None
    latest: bool
    events: list[Event] = field(default_factory=list)

    def last(self, kind: Kind) -> Event | None:
        return next((event for event in reversed(self.events) if event.kind == kind), None)

    @property
    def estimate(self) -> Estimate:
        return Estimate(self.lift, self.lower, self.upper)

    @property
    def review_deadline(self) -> datetime | None:
        asked = self.last("review requested")
        return datetime.fromisoformat(asked.detail["until"]) if asked else None

    @property
    def awaits_review(self) -> bool:
        deadline = self.review_deadline
        unanswered = self.latest and not self.last("review")
        return unanswered and deadline is not None and datetime.now(UTC) < deadline

    @property
    def status(self) -> str:
        if self.awaits_review:
            return "awaits review"
        if self.obstacle is None:
            return "cleared"
        if (review := self.last("review")) and not review.detail["approved"]:
            return "rejected" if review.actor else "timed out"
        return "replaced" if not self.latest else "not cleared" if self.own_obstacle else "expired"

    @property
    def obstacle(self) -> str | None:
        """Why this decision does not clear the candidate, or None if it does."""
        if not self.latest:
            return "a later decision replaced it"
        if own := self.own_obstacle:
            return own
        if datetime.now(UTC) >= self.expires_at:
            return f"its clearance expired on {self.expires_at:%Y-%m-%d %H:%M} UTC"
        return None

    @property
    def own_obstacle(self) -> str | None:
        """The same, leaving aside time and later decisions."""
        if self.verdict == "blocked":
            return "its verdict is blocked"
        if review := self.last("review"):
            if review.detail["approved"]:
                return None
            return f"{review.actor} rejected it" if review.actor else "its review went unanswered"
        if self.verdict != "pass":
            return f"its verdict is {self.verdict}"
        return "it passed, but no reviewer has approved it" if self.needs_review else None


def study_names() -> list[str]:
    """Every study that has a decision or a health check."""
    query = sa.union(sa.select(decisions.c.study), sa.select(news.c.study)).order_by("study")
    with transaction() as connection:
        return list(connection.scalars(query))


def find_standings(studies: Collection[str] | None = None, **equal: str) -> list[Standing]:
    """Newest first, optionally of some studies or with given values, such as candidate="v2"."""
    order = sa.func.row_number().over(
        partition_by=(decisions.c.study, verdicts.c.candidate),
        order_by=(decisions.c.as_of.desc(), decisions.c.number.desc()),
    )
    context = [decisions.c[name] for name in ("study", "dag_id", "dag_run_id", "as_of", "number")]
    inner = sa.select(*context, verdicts, (order == 1).label("latest")).select_from(
        verdicts.join(decisions)
    )
    if studies is not None:
        inner = inner.where(decisions.c.study.in_(studies))
    ranked = inner.subquery()
    query = sa.select(ranked).filter_by(**equal)
    newest_first = ranked.c.as_of.desc(), ranked.c.number.desc(), ranked.c.candidate
    with transaction() as connection:
        rows = connection.execute(query.order_by(*newest_first)).all()
    history = defaultdict(list)
    for event in events_of(query.with_only_columns(ranked.c.decision_id)):
        history[event.decision_id, event.candidate].append(event)
    return [
        Standing(
            **{key: value for key, value in row._asdict().items() if key != "number"},
            events=history[row.decision_id, row.candidate],
        )
        for row in rows
    ]
