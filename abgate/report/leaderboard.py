"""Candidates in the order of their lower bounds, each paired with the best other one."""

from collections.abc import Sequence

from abgate.gate.decision import Decision
from abgate.study.request import Placing
from evaluation.results import Estimate

_NAMED = 5


def placings(decision: Decision) -> list[Placing]:
    found = []
    for name in decision.ranking:
        candidate = decision.candidates[name]
        versus = candidate.versus
        found.append(
            Placing(
                candidate=name,
                verdict=candidate.verdict,
                lift=candidate.lift if candidate.trusted else Estimate(),
                versus=Estimate(versus.value, versus.lower, versus.upper) if versus else Estimate(),
            )
        )
    return found


def lead_of(board: Sequence[Placing]) -> str | None:
    """Whether the first is shown to be ahead of the others."""
    paired = [each for each in board[1:] if each.versus.upper is not None]
    if not paired:
        return None
    level = [each.candidate for each in paired if (each.versus.upper or 0) >= 0]
    if not level:
        return f"{board[0].candidate} is ahead of every other that could be paired with it."
    more = f" and {len(level) - _NAMED} more" if level[_NAMED:] else ""
    return f"{board[0].candidate} is not shown to be ahead of {', '.join(level[:_NAMED])}{more}."


def split_of(decision: Decision) -> str | None:
    """What part of the users a study with `tuning` was judged on."""
    if decision.tuning is None:
        return None
    if decision.tuning.users == "deciding":
        return "The tuning share chose these candidates, and the other users decide on them."
    return (
        "These figures are from the tuning share alone, so try as many variants as you like. "
        "`abgate run` takes the best to the other users, who decide."
    )
