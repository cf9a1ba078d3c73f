"""Warns when the log itself is a control that is too easy to beat."""

from evaluation.checks.check import Check
from evaluation.checks.observations import Observation
from evaluation.data.tables import Table
from evaluation.policies.controls import favourites_in

RANDOM_CONTROL = Check(
    "random_control",
    "warning",
    "If production serves a ranker, name it as `baseline.policy`. If random is the control "
    "that you mean, say `baseline: {logged: true}`.",
)
EXPLORING_CONTROL = Check(
    "exploring_control",
    "warning",
    "To compare with the ranker alone, name it as `baseline.policy`. To keep this control, say "
    "`baseline: {logged: true}`.",
)


def unasked_log(logs: Table) -> list[Observation]:
    """Warn if the log, as the default control, is uniformly random or includes exploration."""
    values, whole = logs.engine.row(f"""
        SELECT count(*), bool_and(propensity <= 0.5
            AND abs(1 / propensity - round(1 / propensity)) < 1e-4 * least(1 / propensity, 10))
        FROM (SELECT DISTINCT round(propensity, 12) AS propensity FROM {logs.view}
            ORDER BY 1 DESC LIMIT 50)""")
    # Two or three round values are as likely to be a policy that has favourites.
    if whole and values not in (2, 3):
        statement = (
            f"The control is uniformly random: every propensity in {logs.title} is 1 over a number "
            "of items. Nearly any ranker beats that."
        )
        return [Observation(RANDOM_CONTROL, 1, statement)]
    if (share := favourites_in(logs).share) < 0.5:
        return []
    statement = (
        f"The control is the log, exploration included, though a ranker made about "
        f"{min(share, 1):.0%} of its choices. A candidate can beat it just by exploring less."
    )
    return [Observation(EXPLORING_CONTROL, 1, statement)]
