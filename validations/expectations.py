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

for _check in all_checks().values():
    expectation_of(_check)

ExpectEffectiveSampleSize = expectation_of(EFFECTIVE_SAMPLE_SIZE)
ExpectNoDuplicateImpressions = expectation_of(DUPLICATE_ROWS)
ExpectProductionToExplore = expectation_of(STOCHASTIC_LOGGER)
ExpectPropensitiesToBeProbabilities = expectation_of(PROPENSITY_RANGE)
ExpectPropensitiesToMatchFrequencies = expectation_of(PROPENSITY_CALIBRATION)
ExpectPropensityCoverage = expectation_of(MEAN_WEIGHT)
