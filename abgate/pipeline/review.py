"""Asks for a review, and decides whether an answer counts."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from abgate.ledger.events import append_event
from abgate.ledger.lifecycle import Standing
from abgate.ledger.standings import find_standings
from abgate.pipeline.alert import alert_review
from abgate.pipeline.run import Run
from abgate.pipeline.tracking import step
from abgate.study.folder import present_study
from abgate.study.request import Request
from evaluation.errors import DataError


@dataclass(frozen=True)
class Answer:
    """With no user, the wait ended unanswered."""

    user_id: str | None = None
    user_name: str | None = None
    approved: bool = False
    comment: str = ""


def standing_of(run: Run, index: int) -> Standing:
    [standing] = find_standings(decision_id=run.request.id, candidate=run.request.candidates[index])
    return standing


def reviewers_of(request: Request) -> list[str]:
    """Those whom the study names now, so that one who was replaced can no longer launch."""
    return (present_study(request.study_path, request.study.name) or request.study).review.reviewers


def open_review(run: Run, index: int) -> datetime | None:
    """Tell the reviewers and return their deadline, or None if there is nothing to ask."""
    with step(run, "Asking for a review"):
        standing, reviewers = standing_of(run, index), reviewers_of(run.request)
        # A backfill's next run would wait for the answer, and then replace this decision.
        if run.request.backfill or not _reviewable(standing, reviewers) or standing.last("review"):
            return None
        if standing.status in ("not cleared", "cancelled"):
            # The first request's deadline stands, so clearing the task does not extend it.
            allowed = timedelta(hours=run.study.review.timeout_hours)
            until = standing.review_deadline or datetime.now(UTC) + allowed
            detail = {"until": until.isoformat(), "reviewers": reviewers}
            append_event(standing.decision_id, standing.candidate, "review requested", detail)
            standing = standing_of(run, index)
        if not standing.awaits_review:
            record_answer(run, index, Answer())
            return None
        alert_review(run, index, standing, reviewers)
        return standing.review_deadline


def record_answer(run: Run, index: int, answer: Answer) -> None:
    """Raises if the answer does not count and the question should be asked again."""
    with step(run, "Recording the review"):
        standing = standing_of(run, index)
        where = standing.decision_id, standing.candidate
        approved = answer.approved and answer.user_id is not None
        detail = {
            "approved": approved,
            "override": approved and standing.verdict != "pass",
            "comment": answer.comment,
            "user_id": answer.user_id,
        }
        actor = answer.user_id and (answer.user_name or answer.user_id)
        if standing.status in ("replaced", "cancelled"):
            if actor:
                append_event(*where, "answer ignored", {**detail, "why": standing.obstacle}, actor)
            return
        if actor and (refusal := _refusal(standing, answer, reviewers_of(run.request))):
            append_event(*where, "answer ignored", {**detail, "why": refusal}, actor)
            raise DataError(f"The answer of {actor} does not count: {refusal}.")
        append_event(*where, "review", detail, actor)


def cancel_review(decision_id: str, candidate: str) -> None:
    """For one whose task has ended with no answer."""
    [standing] = find_standings(decision_id=decision_id, candidate=candidate)
    if standing.awaits_review:
        why = "its task ended with no answer. Clear that task to ask again"
        append_event(decision_id, candidate, "review cancelled", {"why": why})


def _reviewable(standing: Standing, reviewers: Sequence[str]) -> bool:
    if standing.verdict == "blocked" or not (standing.latest and standing.wants_review):
        return False
    return standing.verdict == "pass" or bool(reviewers)


def _refusal(standing: Standing, answer: Answer, reviewers: Sequence[str]) -> str | None:
    if not _reviewable(standing, reviewers):
        return "this verdict is not open to review"
    if reviewers and answer.user_id not in reviewers:
        return "the study does not name this reviewer"
    if answer.approved and standing.verdict != "pass" and not answer.comment:
        return "an override needs a reason"
    return None
