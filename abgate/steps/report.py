"""Gathers the verdicts into the decision, and writes it with its report."""

from importlib.metadata import version

from abgate.decision import CandidateDecision, Decision
from abgate.evidence import SharedChecks
from abgate.files import write_atomically
from abgate.report.render import render_report
from abgate.run import Run
from abgate.steps.tracking import step


def write_report(run: Run) -> Decision:
    with step(run, "Writing the report"):
        if run.has("decision"):
            return run.read("decision", Decision)
        request, shared = run.request, run.read("checks", SharedChecks)
        candidates = {
            name: run.read(f"candidates/{index}/verdict", CandidateDecision)
            for index, name in enumerate(request.candidates)
        }
        decision = Decision(
            id=request.id,
            study=run.study.name,
            report=str(run.report),
            as_of=request.as_of,
            abgate_version=version("abgate"),
            recorded=request.dag_id is not None,
            needs_review=request.needs_review,
            overrides=request.overrides,
            propensities=run.study.logs.propensities if run.study.logs else None,
            ranking=sorted(candidates, key=lambda name: _promise(candidates[name]), reverse=True),
            baseline=shared.baseline,
            candidates=candidates,
            findings=shared.findings,
        )
        write_atomically(run.report, render_report(decision, run.study, run.snapshot))
        run.write("decision", decision)
        return decision


def _promise(candidate: CandidateDecision) -> tuple[bool, bool, float]:
    """By lower bound, since the best of many estimates is mostly the noisiest."""
    lower = candidate.lift.lower
    return candidate.trusted, lower is not None, lower or 0.0
