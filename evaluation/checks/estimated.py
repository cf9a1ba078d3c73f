"""What the checks say where propensities are estimated, so that none were logged to be wrong."""

from collections.abc import Iterable
from dataclasses import replace

from evaluation.checks.observations import Observation

_OF_LOGGED = ("stochastic_logger", "propensity_precision", "propensity_calibration")
_INSTEAD = (
    "If the log has the columns that production chose by, name them in `logs.features`. If that "
    "does not help, this log cannot answer for the candidate: judge it offline on `ratings`, or "
    "have production explore a little and log its propensities."
)


def as_estimated(profile: Iterable[Observation]) -> list[Observation]:
    return [_reworded(seen) for seen in profile if seen.check not in _OF_LOGGED]


def _reworded(seen: Observation) -> Observation:
    if seen.check in ("supported_mass", "effective_sample_size"):
        return replace(seen, fix=_INSTEAD)
    if seen.check != "mean_weight":
        return seen
    cause = (
        "Above 1, production chose by something that the study's columns do not show."
        if seen.value > 1
        else "Below 1, the candidate shows items that production never showed to such requests."
    )
    title = seen.statement.rpartition(": the mean weight")[0]
    statement = (
        f"{title}: with estimated propensities, the mean weight is {seen.value:,.4g}. {cause}"
    )
    return replace(seen, statement=statement, fix=_INSTEAD)
