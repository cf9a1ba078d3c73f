"""Asks for a review, and decides whether an answer counts."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from abgate.ledger.events import append_event
from abgate.ledger.status import CandidateStatus
from abgate.ledger.verdicts import find_status
from abgate.pipeline.alert import alert_review
from abgate.pipeline.run import Run
from abgate.pipeline.tracking import step
from abgate.study.folder import present_study
from abgate.study.request import Request
from evaluation.errors import DataError


@dataclass(frozen=True)
class Answer:
    """A reviewer's answer. With no user, the review timed out."""

    user_id: str | None = None
    user_name: str | None = None
    approved: bool = False
    comment: str = ""


def status_of(run: Run, index: int) -> CandidateStatus:
    return find_status(run.request.id, run.request.candidates[index])


def reviewers_of(request: Request) -> list[str]:
    """Return the reviewers that the study names now, so that one who was replaced cannot launch."""
    return (present_study(request.study_path, request.study.name) or request.study).review.reviewers


def open_review(run: Run, index: int) -> datetime | None:
    """Tell the reviewers and return their deadline, or None if there is nothing to ask."""
    with step(run, "Asking for a review"):
        status, reviewers = status_of(run, index), reviewers_of(run.request)
        # A backfill's next run would wait for the answer, and then replace this decision.
        if run.request.backfill or not _reviewable(status, reviewers) or status.last("review"):
            return None
        if status.state in ("not cleared", "cancelled"):
            # The first request's deadline stands, so clearing the task does not extend it.
            allowed = timedelta(hours=run.study.review.timeout_hours)
            until = status.review_deadline or datetime.now(UTC) + allowed
            detail = {"until": until.isoformat(), "reviewers": reviewers}
            append_event(status.decision_id, status.candidate, "review requested", detail)
            status = status_of(run, index)
        if not status.awaits_review:
            record_answer(run, index, Answer())
            return None
        alert_review(run, index, status, reviewers)
        return status.review_deadline


def record_answer(run: Run, index: int, answer: Answer) -> None:
    """Record a review's answer. Raise DataError if it does not count and must be asked again."""
    with step(run, "Recording the review"):
        status = status_of(run, index)
        where = status.decision_id, status.candidate
        approved = answer.approved and answer.user_id is not None
        detail = {
            "approved": approved,
            "override": approved and status.verdict != "pass",
            "comment": answer.comment,
            "user_id": answer.user_id,
        }
        actor = answer.user_id and (answer.user_name or answer.user_id)
        if status.state in ("replaced", "cancelled"):
            if actor:
                append_event(*where, "answer ignored", {**detail, "why": status.obstacle}, actor)
            return
        if actor and (refusal := _refusal(status, answer, reviewers_of(run.request))):
            append_event(*where, "answer ignored", {**detail, "why": refusal}, actor)
            raise DataError(f"The answer of {actor} does not count: {refusal}.")
        append_event(*where, "review", detail, actor)


def cancel_review(decision_id: str, candidate: str) -> None:
    """Cancel an open review whose task has ended with no answer."""
    if find_status(decision_id, candidate).awaits_review:
        why = "its task ended with no answer. Clear that task to ask again"
        append_event(decision_id, candidate, "review cancelled", {"why": why})


def _reviewable(status: CandidateStatus, reviewers: Sequence[str]) -> bool:
    if status.verdict == "blocked" or status.loss or not (status.latest and status.wants_review):
        return False
    return status.verdict == "pass" or bool(reviewers)


def _refusal(status: CandidateStatus, answer: Answer, reviewers: Sequence[str]) -> str | None:
    """Say why an answer does not count, or return None if it does."""
    if not _reviewable(status, reviewers):
        return "this verdict is not open to review"
    if reviewers and answer.user_id not in reviewers:
        return "the study does not name this reviewer"
    if answer.approved and status.verdict != "pass" and not answer.comment:
        return "an override needs a reason"
    return None
