"""Holds the gate's verdicts against what the A/B tests then showed."""

import getpass
from collections.abc import Collection
from dataclasses import dataclass

from abgate.ledger.decisions import record_of
from abgate.ledger.events import Event, append_event
from abgate.ledger.lifecycle import Standing
from abgate.ledger.standings import find_standings
from evaluation.errors import DataError, choices
from evaluation.results import Estimate


@dataclass(frozen=True)
class Outcome:
    """`observed` is an improvement, as the prediction is: positive if a harm `fell`."""

    standing: Standing
    observed: Estimate
    threshold: float
    note: str
    fell: bool

    @property
    def predicted(self) -> Estimate:
        return self.standing.estimate

    @property
    def judgement(self) -> str:
        """Whether the gate's call on the goal was "right" or "wrong", or why that is unknown."""
        upper = self.standing.upper
        if self.standing.verdict == "pass":
            said_better = True
        elif self.standing.verdict == "fail" and upper is not None and upper < self.threshold:
            said_better = False
        else:
            return "no call"
        lower = self.observed.value if self.observed.lower is None else self.observed.lower
        upper = self.observed.value if self.observed.upper is None else self.observed.upper
        if lower is None or upper is None or lower <= self.threshold < upper:
            return "test unclear"
        return "right" if said_better == (lower > self.threshold) else "wrong"


def record_outcome(decision_id: str, candidate: str, change: Estimate, note: str) -> Outcome:
    """`change` is the metric's own. A later entry corrects an earlier one, and both are kept."""
    standing, goal = _standing(decision_id, candidate), record_of(decision_id).request.study.goal()
    ends = [end for end in (change.lower, change.value, change.upper) if end is not None]
    if len(ends) == 2 or ends != sorted(ends):
        raise DataError("Give both --lower and --upper or neither, with --lift between them.")
    detail = {
        "lift": change.value,
        "lower": change.lower,
        "upper": change.upper,
        "threshold": goal.threshold if goal else 0.0,
        "note": note,
    }
    append_event(decision_id, candidate, "outcome", detail, getpass.getuser())
    return _outcomes_of(standing)[0]


def withdraw_outcome(decision_id: str, candidate: str, note: str) -> None:
    if not _outcomes_of(_standing(decision_id, candidate)):
        raise DataError(f"This version of {candidate!r} has no outcome to withdraw.")
    append_event(decision_id, candidate, "outcome withdrawn", {"note": note}, getpass.getuser())


def find_outcomes(studies: Collection[str] | None = None, **equal: str) -> list[Outcome]:
    """A version has one test, however many decisions were made on it, so its last entry counts."""
    entries = [
        (event, standing)
        for standing in find_standings(studies, **equal)
        if (event := standing.last("outcome", "outcome withdrawn"))
    ]
    entries.sort(key=lambda entry: entry[0].at)
    last = {(s.study, s.candidate, s.version): (event, s) for event, s in entries}
    return [_outcome(e, s) for e, s in reversed(last.values()) if e.kind == "outcome"]


def _outcomes_of(standing: Standing) -> list[Outcome]:
    return find_outcomes([standing.study], candidate=standing.candidate, version=standing.version)


def _outcome(event: Event, standing: Standing) -> Outcome:
    goal, detail = record_of(standing.decision_id).request.study.goal(), event.detail
    ends = [detail["lift"], detail["lower"], detail["upper"]]
    if fell := goal is not None and not goal.higher_is_better:
        ends = [end and -end for end in (ends[0], ends[2], ends[1])]
    return Outcome(standing, Estimate(*ends), detail["threshold"], detail["note"], fell)


def _standing(decision_id: str, candidate: str) -> Standing:
    known = record_of(decision_id).decision.candidates
    if candidate not in known:
        valid = choices(candidate, known)
        raise DataError(f"Decision {decision_id} has no candidate {candidate!r}. {valid}")
    return find_standings(decision_id=decision_id, candidate=candidate)[0]
