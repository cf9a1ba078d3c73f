"""abgate's checks for your own Great Expectations suites, on a log in a pandas batch.

Each takes `columns`, which maps our names to yours, and `min_value` and `max_value` in place of the
gate's defaults. Those on a candidate need `policy_column`: its probability of the logged item.
Importing this also lets Great Expectations load the suites that a run saved.
"""

from validations.named import expectation_of
from validations.rules import RULES

__all__ = [
    "ExpectEffectiveSampleSize",
    "ExpectNoDuplicateImpressions",
    "ExpectProductionToExplore",
    "ExpectPropensitiesToBeProbabilities",
    "ExpectPropensitiesToMatchFrequencies",
    "ExpectPropensityCoverage",
]

for _check in RULES:
    expectation_of(_check)

ExpectEffectiveSampleSize = expectation_of("effective_sample_size")
ExpectNoDuplicateImpressions = expectation_of("duplicate_rows")
ExpectProductionToExplore = expectation_of("stochastic_logger")
ExpectPropensitiesToBeProbabilities = expectation_of("propensity_range")
ExpectPropensitiesToMatchFrequencies = expectation_of("propensity_calibration")
ExpectPropensityCoverage = expectation_of("mean_weight")
