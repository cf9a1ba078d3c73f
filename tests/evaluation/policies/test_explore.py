from collections import Counter
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import evaluation
from evaluation import explore

SCORES = dict(zip("abcde", [2.0, 0.5, 0.5, -1.0, -3.0], strict=True))
SETTINGS = [{"epsilon": 0.3}, {"temperature": 1.5}, {"epsilon": 0.1, "temperature": 0.4}]


def lists_by_enumeration(k, epsilon=0.0, temperature=None):
    every, chances = list(permutations(SCORES, k)), {}
    for shown in every:
        chance = float(shown == tuple("acbde"[:k]))
        if temperature:
            left, chance = {i: np.exp(s / temperature) for i, s in SCORES.items()}, 1.0
            for item in shown:
                chance *= left[item] / sum(left.values())
                del left[item]
        chances[shown] = (1 - epsilon) * chance + epsilon / len(every)
    return chances


@pytest.mark.parametrize("settings", [*SETTINGS, {"temperature": 0.1}])
@pytest.mark.parametrize("k", [1, 3, 5])
def test_propensities_are_exact(settings, k):
    chances, rng = lists_by_enumeration(k, **settings), np.random.default_rng(0)
    for _ in range(30):
        shown = explore(SCORES, k=k, rng=rng, **settings)
        items = tuple(each.item_id for each in shown)
        for n, each in enumerate(shown):
            marginal = sum(p for other, p in chances.items() if other[n] == items[n])
            prefix = sum(p for other, p in chances.items() if other[: n + 1] == items[: n + 1])
            assert (each.propensity, each.prefix_propensity) == pytest.approx(
                (marginal, prefix), rel=1e-9
            )


@pytest.mark.parametrize("settings", SETTINGS)
def test_lists_are_drawn_as_often_as_they_say(settings):
    chances, rng = lists_by_enumeration(2, **settings), np.random.default_rng(0)
    drawn = Counter(
        tuple(each.item_id for each in explore(SCORES, k=2, rng=rng, **settings))
        for _ in range(4000)
    )
    assert (
        stats.chisquare([drawn[s] for s in chances], [4000 * p for p in chances.values()]).pvalue
        > 0.001
    )


def test_long_lists_and_extreme_scores():
    equal = explore(dict.fromkeys(range(200), 1.0), temperature=1, k=20)
    assert [each.propensity for each in equal] == pytest.approx([1 / 200] * 20, rel=1e-9)
    steep = explore({item: 1e6 * item for item in range(50)}, temperature=1e-3, k=5)
    assert [(each.item_id, each.propensity) for each in steep] == [
        (49 - n, pytest.approx(1)) for n in range(5)
    ]


@pytest.mark.parametrize("settings", SETTINGS[:2])
def test_its_logs_give_unbiased_estimates(settings):
    """Rewards are exact, so the only noise is the exploration's own."""
    worth, rng = dict(zip("abcde", [1, 2, 3, 4, 5], strict=True)), np.random.default_rng(1)
    log = pd.DataFrame(
        {"request_id": request, **vars(each), "reward": worth[each.item_id] / each.position}
        for request in range(8000)
        for each in explore(SCORES, k=2, rng=rng, **settings)
    )
    policy = pd.DataFrame({"position": [1, 2], "item_id": ["c", "d"]})
    ips = evaluation.off_policy(log, policy, alpha=0.001).estimates["ips"]
    assert 2 < ips.lower < (3 + 4 / 2) / 2 < ips.upper < 3


@pytest.mark.parametrize(
    "settings",
    [{}, {"epsilon": 2}, {"epsilon": float("nan")}, {"temperature": 0}, {"epsilon": 0.1, "k": 6}],
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(evaluation.DataError):
        explore(SCORES, **settings)
