"""The paired comparison with the control, on rows that are written by hand."""

import numpy as np
import pytest
from scipy import stats

from evaluation.ope.comparison import ROLES
from evaluation.ope.estimators import IPS, SNIPS, Rows, importance_terms
from evaluation.ope.inference import Evidence, Rule
from evaluation.ope.summaries import extreme_pairs
from evaluation.ope.support import Support
from evaluation.results import Claim
from evaluation.stats.groups import sign_flip_test
from evaluation.stats.intervals import decide

RNG = np.random.default_rng(0)
ITEM = RNG.integers(2, size=4000)
CLICKS = (RNG.random(4000) < np.array([0.04, 0.08])[ITEM]).astype(float)
GOOD, POOR, LOGGED = 2.0 * (ITEM == 1), 2.0 * (ITEM == 0), np.ones(4000)
EXACT = Support()


def compared(ours, theirs, claim=None, values=CLICKS, support=(EXACT, EXACT), estimator=IPS):
    sums = {"n": np.ones(len(values)), "r": values}
    for role, weights in zip(ROLES, (ours, theirs), strict=True):
        rows = Rows(weights, values, mass=weights)
        terms = {**importance_terms(rows), **estimator(rows)}
        sums |= {f"{role} {key}": each for key, each in terms.items()}
    span, extremes = (min(values.min(), 0), values.max()), extreme_pairs([ours, 1, theirs, 1])
    supports = dict(zip(ROLES, support, strict=True))
    evidence = Evidence(sums, dict.fromkeys(ROLES, estimator), extremes, span, span, supports)
    claim = claim or Claim("reward")
    return decide(claim, Rule(claim, evidence, 0.05).interval())


def test_the_lift_is_the_mean_paired_difference_over_the_control():
    found, control = compared(GOOD, POOR), (POOR * CLICKS).mean()
    assert (found.value, found.baseline) == pytest.approx(
        (((GOOD - POOR) * CLICKS).mean() / control, control)
    )
    assert found.outcome == "met" and compared(POOR, GOOD).outcome == "missed"


def test_each_bound_is_students_after_two_adverse_rows():
    found = compared(GOOD, POOR)
    for bound, side in ((found.lower, -1), (found.upper, 1)):
        gaps = np.append((GOOD - POOR) * CLICKS, [2 * side] * 2)
        expected = gaps.mean() + side * stats.t.ppf(0.95, 3999) * stats.sem(gaps)
        assert bound == pytest.approx(expected / found.baseline)


def test_what_both_sides_share_adds_no_noise():
    shared = 50 * (np.arange(4000) % 50 == 0)
    plain, both = compared(GOOD, POOR), compared(GOOD + shared, POOR + shared)
    assert both.lower * both.baseline == pytest.approx(plain.lower * plain.baseline)


@pytest.mark.parametrize(
    ("support", "moves"),
    [((Support(0.1), EXACT), "upper"), ((EXACT, Support(0.1)), "lower")],
    ids=["candidate", "control"],
)
def test_unseen_mass_moves_only_the_bound_that_it_could(support, moves):
    plain, found = compared(GOOD, POOR), compared(GOOD, POOR, support=support)
    # A tenth of the mass at ten times the control is as much again as the control.
    shifts = {"lower": plain.lower - found.lower, "upper": found.upper - plain.upper}
    assert shifts == pytest.approx({"lower": 0, "upper": 0, moves: 1})


def test_unknown_support_keeps_the_pass_and_costs_the_fail():
    known, unknown = (compared(POOR, LOGGED, support=(each, EXACT)) for each in (EXACT, None))
    assert unknown.lower == known.lower and unknown.upper > known.upper


def test_missing_mass_cannot_help_where_rewards_are_negative():
    values, ours = CLICKS - 1, 0.97 * LOGGED
    found = compared(ours, LOGGED, values=values, support=(None, EXACT))
    assert found.value > 0.02 and found.outcome != "met"


def test_a_harm_s_missing_mass_is_taken_at_its_declared_bound():
    claims = [Claim("harm", False, -0.1, unlogged_bound=bound) for bound in (None, 0.06)]
    worst, bounded = (compared(0.97 * LOGGED, LOGGED, c, support=(None, EXACT)) for c in claims)
    assert (worst.outcome, bounded.outcome) == ("unsettled", "met")


@pytest.mark.parametrize(("support", "narrower"), [(EXACT, True), (None, False)])
def test_snips_replaces_the_bound_only_with_verified_support(support, narrower):
    plain, centred = (
        compared(GOOD, LOGGED, values=CLICKS + 5, support=(support, EXACT), estimator=each)
        for each in (IPS, SNIPS)
    )
    assert (centred.upper - centred.lower < plain.upper - plain.lower) == narrower


def test_a_metric_that_never_varies_settles_nothing():
    assert compared(1.1 * LOGGED, LOGGED, values=LOGGED).outcome == "unsettled"


def test_flipping_groups_holds_its_level_when_cells_move_together():
    def p_value(seed, shift):
        rng = np.random.default_rng(seed)
        residuals = rng.normal(size=(50, 1)) + 0.3 * rng.normal(size=(50, 40)) + shift
        return sign_flip_test(residuals, lambda totals: np.square(totals).sum(axis=1))

    assert sum(p_value(seed, 0) < 0.1 for seed in range(100)) <= stats.binom.ppf(0.999, 100, 0.1)
    assert p_value(0, 1) < 0.001
