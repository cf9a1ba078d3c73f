"""Records the daily check of a log, and tells the team when its result changes."""

from datetime import timedelta

from abgate.ledger.topic_status import record_status
from abgate.notify.message import Alert
from abgate.notify.send import send_alert
from abgate.pipeline.alert import footer
from abgate.pipeline.inputs import inputs_of
from abgate.pipeline.run import Run
from abgate.pipeline.tracking import step
from evaluation.workflow import items_explored
from validations.findings import Finding

HEALTHY = "healthy"


def report_health(run: Run) -> str:
    """Record the log's state, and return it: `healthy`, or the checks that block it."""
    with step(run, "Reporting the log's health"), inputs_of(run) as inputs:
        request, checks = run.request, run.checks.read()
        faults = [finding for finding in checks.findings if finding.blocks]
        state = ", ".join(sorted({fault.check for fault in faults})) or HEALTHY
        detail: dict[str, object] = {
            "rows": checks.baseline.rows,
            "messages": [fault.message for fault in faults],
            "dag_id": request.dag_id,
            "dag_run_id": request.dag_run_id,
        }
        window = run.study.logs and run.study.logs.window
        if window and window.days:
            day = window.bounds(request.as_of)[1] - timedelta(days=1)
            detail["day"] = day.isoformat()
        if checks.off_policy and inputs.production:
            detail["items_explored"] = items_explored(inputs.production.logs)
        before = record_status(request.id, run.study.name, "health", request.as_of, state, detail)
        if state != (before or HEALTHY) or (faults and not request.scheduled):
            change = "the log is BLOCKED" if faults else "the log is sound again"
            change += f" on {str(detail['day'])[:10]}" if "day" in detail else ""
            alert = Alert(
                key="health",
                headline=f"{run.study.name}: {change}",
                intro=list(map(_in_words, faults))
                or [f"All checks pass on its {checks.baseline.rows:,} newest rows."],
                footer=footer(request, "Health check"),
                link=request.run_link,
                action="Open the run",
            )
            send_alert(run.folder, run.study.alerts, "blocked", alert)
        return state


def _in_words(fault: Finding) -> str:
    examples = [f"For example, {each}." for each in fault.examples[:1] if each not in fault.message]
    return " ".join([fault.message, *examples, fault.fix or ""])
