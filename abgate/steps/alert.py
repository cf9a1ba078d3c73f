"""Tells the team of a decision, or of a run that ended without one."""

from collections import Counter
from collections.abc import Mapping

from abgate.alerts.message import Alert
from abgate.alerts.send import send_alert
from abgate.decision import CandidateDecision, Decision
from abgate.run import Run
from abgate.steps.tracking import last_failure, step
from abgate.study.model import Study


def alert_decision(run: Run) -> None:
    with step(run, "Sending the alert"):
        decision, goal = run.read("decision", Decision), run.study.goal()
        alert = Alert(
            key="alert",
            headline=f"{decision.study}: {_summary(decision.candidates)}",
            footer=f"Decision {decision.id}. The report is attached, and kept at {run.report}",
            candidates=decision.candidates,
            threshold=goal.threshold if goal else 0.0,
            attachment=run.report.read_bytes(),
        )
        settings = run.study.alerts
        run.write("alerts", [send_alert(run, alert, settings.to, settings.connection)])


def alert_failure(run: Run, study: Study) -> None:
    failure = last_failure(run)
    alert = Alert(
        key="failure",
        headline=f"{study.name}: the run failed",
        intro=[f"{failure.step} failed. {failure.message}", "This run cleared no candidate."],
        footer=f"Run {run.folder.name}",
    )
    run.write("alerts", [send_alert(run, alert, study.alerts.to, study.alerts.connection)])


def _summary(candidates: Mapping[str, CandidateDecision]) -> str:
    if len(candidates) <= 2:
        return ", ".join(f"{name} {c.verdict.upper()}" for name, c in candidates.items())
    counts = Counter(candidate.verdict for candidate in candidates.values())
    return ", ".join(f"{count} {verdict.upper()}" for verdict, count in counts.items())
