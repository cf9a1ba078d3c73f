"""Rules on what a verdict assumes of users' behaviour."""

from validations.rules import RULES as OTHERS
from validations.rules import Rule

RULES = {
    **OTHERS,
    "rewards_matured": Rule(
        "warning",
        "End `logs.window` earlier, with `lag_days` or `until`, by as long as a reward can take.",
    ),
    "repeats_keep_appeal": Rule(
        "warning",
        "Give the candidate's choices as they would be after its own rule against repeats, and run "
        "the A/B test for long enough that users come back.",
    ),
}
