"""abgate's checks for your own Great Expectations suites, on a log in a pandas batch.

Each takes `columns`, which maps our names to yours, and `min_value` and `max_value` in place of the
gate's defaults. Those on a candidate need `policy_column`: its probability of the logged item.
Importing this also lets Great Expectations load the suites that a run saved.
"""

from evaluation.checks.calibration import PROPENSITY_CALIBRATION
from evaluation.checks.log import STOCHASTIC_LOGGER
from evaluation.checks.observations import DUPLICATE_ROWS, PROPENSITY_RANGE
from evaluation.checks.registry import all_checks
from evaluation.checks.weights import EFFECTIVE_SAMPLE_SIZE, MEAN_WEIGHT
from validations.named import expectation_of

__all__ = [
    "ExpectEffectiveSampleSize",
    "ExpectNoDuplicateImpressions",
    "ExpectProductionToExplore",
    "ExpectPropensitiesToBeProbabilities",
    "ExpectPropensitiesToMatchFrequencies",
    "ExpectPropensityCoverage",
]

_BY_CHECK = {check: expectation_of(check.id, check.fix) for check in all_checks().values()}

ExpectEffectiveSampleSize = _BY_CHECK[EFFECTIVE_SAMPLE_SIZE]
ExpectNoDuplicateImpressions = _BY_CHECK[DUPLICATE_ROWS]
ExpectProductionToExplore = _BY_CHECK[STOCHASTIC_LOGGER]
ExpectPropensitiesToBeProbabilities = _BY_CHECK[PROPENSITY_RANGE]
ExpectPropensitiesToMatchFrequencies = _BY_CHECK[PROPENSITY_CALIBRATION]
ExpectPropensityCoverage = _BY_CHECK[MEAN_WEIGHT]
