"""Chooses, from the results on the tuning share, the candidates that the other users decide on."""

from abgate.gate.decision import Decision
from abgate.report.leaderboard import placings
from abgate.study.request import Request, Split


def with_the_best(request: Request, tuned: Decision) -> Request:
    """Narrow a request to the candidates that did best on the tuning share.

    If that share could judge none, all are judged on all users, and the checks say why.
    """
    assert request.study.tuning, "Only a study with `tuning` has a tuning share."
    trusted = [name for name in tuned.ranking if tuned.candidates[name].trusted]
    if not trusted:
        return request
    # The best on the goal is no use if it misses a guardrail.
    trusted.sort(key=lambda name: tuned.candidates[name].verdict == "fail")
    split = Split(users="deciding", leaderboard=placings(tuned))
    best = sorted(trusted[: request.study.tuning.confirm], key=request.candidates.index)
    return request.model_copy(update={"candidates": best, "split": split})
