"""Launches a cleared candidate. It trusts the ledger alone, never the state of a task."""

import json
from dataclasses import dataclass
from typing import Any

from abgate.files import write_atomically
from abgate.ledger import outbox
from abgate.ledger.events import append_event
from abgate.ledger.status import CandidateStatus
from abgate.ledger.verdicts import find_statuses
from abgate.notify.delivery import deliver
from abgate.notify.message import Alert
from abgate.notify.send import send_alert
from abgate.pipeline.alert import alert_status
from abgate.pipeline.clearance import check_clearance
from abgate.pipeline.experiment import experiment_of
from abgate.pipeline.review import cancel_review, status_of
from abgate.pipeline.run import Run
from abgate.pipeline.tracking import step


@dataclass(frozen=True)
class NotLaunched:
    reason: str


def launch(run: Run, index: int) -> dict[str, Any] | NotLaunched:
    """Launch a candidate if it is cleared, and alert the team. Return its manifest, or why not."""
    with step(run, "Launching"):
        cancel_review(run.request.id, run.request.candidates[index])
        result = _launch(run, index, status_of(run, index))
        alert_status(run, index, status_of(run, index))
        return result


def cleared_candidates(run: Run) -> list[str]:
    """Return the candidates that this decision clears, in the version that they have now."""
    statuses = find_statuses(decision_id=run.request.id, latest=True)
    return [s.candidate for s in statuses if check_clearance(s.study, s.candidate).cleared]


def _launch(run: Run, index: int, status: CandidateStatus) -> dict[str, Any] | NotLaunched:
    if reason := status.obstacle or _launched_before(run, status):
        return NotLaunched(f"Nothing launches: {reason}.")
    where = status.decision_id, status.candidate
    cleared, reason = check_clearance(status.study, status.candidate)
    if not cleared:
        append_event(*where, "launch refused", {"why": reason})
        return NotLaunched(f"Nothing launches: {reason}.")
    manifest, settings = _manifest(run, index, status), run.study.launch
    body, key = json.dumps(manifest, indent=1).encode(), f"{run.request.id}/webhook-{index + 1}"
    write_atomically(run.folder / f"launch-{index + 1}.json", body)
    if settings.webhook:
        options = {"connection": settings.webhook, "timeout": settings.webhook_timeout_seconds}
        outbox.enqueue(outbox.Message(key, "webhook", options, body))
    if not append_event(*where, "launch", manifest | {"webhook": settings.webhook}):
        return NotLaunched("It has launched already.")
    if settings.webhook and (error := deliver(key)):
        _alert_delay(run, index, error)
    return manifest


def _launched_before(run: Run, status: CandidateStatus) -> str | None:
    if status.last("launch"):
        return "it has launched already"
    same = find_statuses([status.study], candidate=status.candidate, version=status.version)
    if run.request.scheduled and any(each.state in ("delivering", "launched") for each in same):
        return "this version has launched already"
    return None


def _manifest(run: Run, index: int, status: CandidateStatus) -> dict[str, Any]:
    review, own = status.last("review"), f"candidates/{index}/"
    decision = run.decision.read()
    candidate = decision.candidates[status.candidate]
    return {
        "format": 1,
        "id": f"{status.decision_id}-{index + 1}",
        "study": status.study,
        "candidate": status.candidate,
        "version": status.version,
        "label": candidate.label,
        "decision": status.decision_id,
        "verdict": status.verdict,
        "lift": {"value": status.lift, "lower": status.lower, "upper": status.upper},
        **experiment_of(run, index, decision),
        "propensities": decision.propensities,
        "traffic_share": run.study.launch.traffic_share,
        "planned_size": candidate.plan if status.verdict == "pass" else None,
        "approver": review and review.actor,
        "comment": review and review.detail["comment"],
        "expires_at": status.expires_at.isoformat(),
        "inputs": {
            role.removeprefix(own): {file.name: file.sha256 for file in files}
            for role, files in run.snapshot.files.items()
            if role.startswith(own) or not role.startswith("candidates/")
        },
    }


def _alert_delay(run: Run, index: int, error: str) -> None:
    alert = Alert(
        key=f"delayed-{index + 1}",
        headline=f"{run.study.name}: the launch of {run.request.candidates[index]} is delayed",
        intro=[error, "The webhook is tried again for as long as the candidate is cleared."],
        footer=f"Decision {run.request.id}",
        link=run.request.link,
    )
    send_alert(run.folder, run.study.alerts, "failure", alert)
