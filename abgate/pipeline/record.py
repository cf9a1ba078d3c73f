"""Appends the decision to the ledger."""

from abgate.ledger.decisions import append_decision
from abgate.ledger.tries import note_lacking_statements
from abgate.pipeline.run import Run
from abgate.pipeline.tracking import step


def record(run: Run) -> None:
    with step(run, "Recording the decision"):
        note_lacking_statements(decision := run.decision.read())
        append_decision(decision, run.request, run.snapshot)
