"""Decides who is told what. A scheduled run tells only what has changed."""

import hashlib
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from abgate.gate.decision import CandidateDecision, Decision
from abgate.ledger.decisions import find_records
from abgate.ledger.lifecycle import Standing
from abgate.ledger.news import FAILURE, note_state
from abgate.ledger.standings import find_standings
from abgate.notify.delivery import deliver_waiting
from abgate.notify.message import ATTACHED, Alert
from abgate.notify.send import send_alert
from abgate.pipeline.run import Run
from abgate.pipeline.tracking import last_failure, step
from abgate.report.wording import change
from abgate.study.request import Request
from abgate.study.team import AlertKind
from evaluation.errors import DataError
from validations.findings import Finding

_PENDING = ("not cleared", "awaits review")
_FAILED = {"gate": "run", "health": "health check"}


def alert_decision(run: Run) -> None:
    with step(run, "Sending the alert"):
        deliver_waiting()
        decision, settings = run.decision.read(), run.study.alerts
        if not _is_news(run.request, "gate", _state(decision)):
            return
        if run.request.scheduled and not find_standings(decision_id=decision.id, latest=True):
            return
        blocked = {name: c for name, c in decision.candidates.items() if c.verdict == "blocked"}
        kind: AlertKind = "blocked" if len(blocked) == len(decision.candidates) else "verdict"
        send_alert(run.folder, settings, kind, _about(run, decision, decision.candidates))
        told = settings.recipients(kind)
        if blocked and set(settings.recipients("blocked")) - set(told):
            alert = replace(_about(run, decision, blocked), key="blocked", to_chat=False)
            send_alert(run.folder, settings, "blocked", alert, told)


def alert_review(run: Run, index: int, standing: Standing, reviewers: Sequence[str]) -> None:
    decision, name = run.decision.read(), standing.candidate
    is_news = _is_news(run.request, f"review of {name}", _state(decision)[name])
    if not (is_news or _took_over(standing)):
        return
    about = _about(run, decision, {name: decision.candidates[name]})
    who = ", ".join(reviewers) or "Anyone who may run the DAG"
    act = (
        "approve or reject its A/B test" if standing.verdict == "pass" else "override this verdict"
    )
    state_of_review = "review needed" if standing.verdict == "pass" else "open to override"
    alert = replace(
        about,
        key=f"review-{index + 1}",
        headline=f"{about.headline}, {state_of_review}",
        intro=[
            f"{who} can {act} until {standing.review_deadline:%Y-%m-%d %H:%M} UTC. "
            "No answer is a rejection.",
            *about.intro,
        ],
        action="Review it",
    )
    send_alert(run.folder, run.study.alerts, "review", alert)


def _took_over(standing: Standing) -> bool:
    """Whether it withdrew an approval, or ended a review that someone was asked to answer."""
    for earlier in find_standings([standing.study], candidate=standing.candidate)[1:2]:
        unanswered = earlier.last("review requested") and not earlier.last("review")
        return earlier.own_obstacle is None or bool(unanswered and earlier.verdict == "pass")
    return False


def alert_standing(run: Run, index: int, standing: Standing) -> None:
    """How a review ended, or that a launch was refused. An override that nobody took is no news."""
    review, status = standing.last("review"), standing.status
    was_asked = standing.last("review requested") and standing.verdict == "pass"
    if status == "replaced" or not (was_asked or (review and review.actor) or "refused" in status):
        return
    intro = [f"{standing.candidate} {standing.news}."]
    if review and review.actor:
        words = review.detail["comment"]
        if review.detail["approved"]:
            intro.append(f"{review.actor} approved it{f': “{words}”' if words else '.'}")
        else:
            intro = [f"{standing.candidate} {standing.news}{f': “{words}”' if words else '.'}"]
            intro.append("A later pass of this version needs a reviewer's approval too.")
    alert = Alert(
        key=f"{status.replace(' ', '-')}-{index + 1}",
        headline=f"{standing.study}: {standing.candidate}: {status}",
        intro=intro,
        footer=_dated(run.request),
        link=run.request.link,
    )
    send_alert(run.folder, run.study.alerts, "verdict", alert)


def alert_failure(
    run: Run, request: Request, topic: str = "gate", since: datetime | None = None
) -> None:
    """Also notes the cause in the ledger, where the pages find it."""
    failure = last_failure(run, since)
    cause, what = f"{failure.step} failed. {failure.message}", _FAILED[topic]
    where = {"what": what, "dag_id": request.dag_id, "dag_run_id": request.dag_run_id}
    try:
        note_state(request.id, request.study.name, FAILURE, request.as_of, cause, where)
        if not _is_news(request, topic, f"failed: {failure.step}"):
            return
        recorded = bool(find_records(id=request.id))
    except DataError:
        # The ledger may be what failed, and the alert matters all the more then.
        recorded = False
    alert = Alert(
        # A run that is cleared may fail again for another cause.
        key=f"failure-{hashlib.sha256(cause.encode()).hexdigest()[:8]}",
        headline=f"{request.study.name}: the {what} failed",
        intro=[cause, "Its decision is recorded." if recorded else "It cleared no candidate."],
        footer=_dated(request, "Run"),
        link=request.run_link,
        action="Open the run",
    )
    send_alert(run.folder, request.study.alerts, "failure", alert)


def _dated(request: Request, what: str = "Decision") -> str:
    return f"{what} {request.id}, as of {request.as_of:%Y-%m-%d %H:%M} UTC."


def _is_news(request: Request, topic: str, state: object) -> bool:
    if not request.scheduled:
        return True
    text = state if isinstance(state, str) else json.dumps(state, sort_keys=True)
    return note_state(request.id, request.study.name, topic, request.as_of, text) != text


def _state(decision: Decision) -> dict[str, object]:
    """A model that is retrained nightly is not news for that alone, unless it passes."""

    def blocking(findings: Sequence[Finding]) -> list[str]:
        return sorted({finding.check for finding in findings if finding.blocks})

    return {
        name: [
            c.verdict,
            c.verdict == "pass" and c.version,
            blocking(decision.findings + c.findings),
        ]
        for name, c in decision.candidates.items()
    }


def _hold(standing: Standing, request: Request) -> str | None:
    """Why a pass must not be acted on yet, or at all."""
    if standing.verdict != "pass" or standing.obstacle is None:
        return None
    if request.base_url and not request.backfill and standing.status in _PENDING:
        return f"A review is pending, so do not start yet: {standing.obstacle}."
    return f"Do not start: {standing.obstacle}."


def _about(run: Run, decision: Decision, candidates: Mapping[str, CandidateDecision]) -> Alert:
    goal, link = run.study.goal(), run.request.link
    standings = find_standings(decision_id=decision.id)
    if len(candidates) <= 2:
        summary = ", ".join(f"{name} {c.verdict.upper()}" for name, c in candidates.items())
    else:
        counts = Counter(candidate.verdict for candidate in candidates.values())
        summary = ", ".join(f"{count} {verdict.upper()}" for verdict, count in counts.items())
    return Alert(
        key="alert",
        headline=f"{decision.study}: {summary}"
        + (" (estimated propensities)" if run.study.estimates_propensities else ""),
        intro=[f"For this run, {change(override)}" for override in decision.overrides],
        footer=_dated(run.request) + ("" if link else ATTACHED),
        candidates={name: candidates[name] for name in decision.ranking if name in candidates},
        holds={s.candidate: hold for s in standings if (hold := _hold(s, run.request))},
        threshold=goal.threshold if goal else 0.0,
        lower_is_better=goal is not None and not goal.higher_is_better,
        link=link,
        attachment=None if link else run.report.read_bytes(),
    )
