"""What the checks say where propensities are estimated, so that none were logged to be wrong."""

from collections.abc import Iterable
from dataclasses import replace

from evaluation.checks.calibration import PROPENSITY_CALIBRATION
from evaluation.checks.log import PROPENSITY_PRECISION, STOCHASTIC_LOGGER
from evaluation.checks.observations import Observation
from evaluation.checks.weights import EFFECTIVE_SAMPLE_SIZE, MEAN_WEIGHT, SUPPORTED_MASS

_OF_LOGGED = (STOCHASTIC_LOGGER, PROPENSITY_PRECISION, PROPENSITY_CALIBRATION)
_INSTEAD = (
    "If the log has the columns that production chose by, name them in `logs.features`. If that "
    "does not help, this log cannot answer for the candidate: judge it offline on `ratings`, or "
    "have production explore a little and log its propensities."
)


def as_estimated(profile: Iterable[Observation]) -> list[Observation]:
    return [_reworded(seen) for seen in profile if seen.check not in _OF_LOGGED]


def _reworded(seen: Observation) -> Observation:
    if seen.check in (SUPPORTED_MASS, EFFECTIVE_SAMPLE_SIZE):
        return replace(seen, fix=_INSTEAD)
    if seen.check != MEAN_WEIGHT:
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
