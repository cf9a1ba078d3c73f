"""Cases for the other rules that can decide: on lists, on categories and on offline metrics.

Each study's goal is its candidate's true lift, unless its name says that it is better or worse.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from benchmarks import lists
from benchmarks.holdouts import ErrorWorld, RankWorld, StarWorld
from benchmarks.lists import APPEAL, CatalogueWorld, ClickWorld, ListWorld
from benchmarks.world import normalised

StudyWorld = ListWorld | ClickWorld | CatalogueWorld | RankWorld | ErrorWorld | StarWorld
Named = Iterator[tuple[str, StudyWorld]]


@cache
def study_scenarios() -> dict[str, StudyWorld]:
    return dict([*_lists(), *_categories(), *_offline(), *_unrated()])


def _lists() -> Named:
    old, new = APPEAL**0.3, APPEAL**0.9
    usual = ListWorld("iips", lists.BY_POSITION, lists.plackett_luce(old), lists.plackett_luce(new))
    yield "`iips`", usual
    baskets = replace(usual, rate=np.full_like(usual.rate, 0.005), together=True)
    yield "`iips`, 25 baskets that reward a whole list", baskets
    yield "`rips`, users stop at a click", replace(usual, estimator="rips", rate=lists.FROM_THE_TOP)
    yield "`sips`, items compete", replace(usual, estimator="sips", rate=lists.COMPETING)
    yield "`sips`, 25 baskets that reward a whole list", replace(baskets, estimator="sips")
    slots = lists.independent(old), lists.independent(new)
    yield "`pseudo_inverse`", ListWorld("pseudo_inverse", lists.BY_POSITION, *slots)

    fixed = replace(usual, estimator="item_position", candidate=lists.always(7, 6, 5))
    given = replace(fixed, position_bias=lists.CURVE.tolist())
    estimated = replace(fixed, position_bias="estimated")
    yield "`item_position`, a given curve", given
    yield "`item_position`, a given curve, `logging_policy`", replace(given, verified=True)
    yield "`item_position`, an estimated curve", estimated
    yield "`item_position`, an estimated curve, `logging_policy`", replace(estimated, verified=True)
    # Production mostly puts the best item last, so the lift of moving it rests on the curve.
    shuffled = lists.plackett_luce(np.array([1.0, 1, 0, 0, 0, 0, 0, 1]))
    buried = np.average([lists.always(0, 1, 7), shuffled], axis=0, weights=[0.85, 0.15])
    reorder = replace(estimated, production=buried, candidate=lists.always(7, 1, 0))
    yield (name := "`item_position`, an estimated curve, a reordering"), reorder
    yield f"{name}, `logging_policy`", replace(reorder, verified=True)
    # The items that are compared each keep one position, and others show the curve.
    explored = lists.plackett_luce(np.array([1.0, 1, 1, 0, 0, 0, 0, 0]))
    mixed = np.average([lists.always(5, 6, 7), explored], axis=0, weights=[0.7, 0.3])
    clicks = ClickWorld(replace(estimated, production=mixed), (5, 6, 7), (7, 6, 5))
    yield "`ips_dcg@3` on clicks, an estimated curve", clicks


def _categories() -> Named:
    rate = np.linspace(0.2, 0.6, 10)
    usual = CatalogueWorld(rate, normalised(rate**-0.5), normalised(rate))
    yield "`mips`", usual
    rate, logged = np.append(0, rate[1:]), np.arange(10) > 0
    candidate = 0.96 * normalised(rate) + 0.04 * ~logged
    yield (
        "`mips`, 4% on a never logged bad category",
        CatalogueWorld(rate, normalised(logged.astype(float)), candidate),
    )


def _offline() -> Named:
    ranks = np.indices((14, 14)).reshape(2, -1) + 1
    share = normalised(np.exp(-abs(ranks[0] - ranks[1]) / 3 - ranks.sum(axis=0) / 12))
    usual = RankWorld("ndcg@10", np.column_stack([share, *ranks, np.ones(len(share))]))
    yield "`ndcg@10`, 1,000 users", usual
    yield "`ndcg@10`, 50 users", replace(usual, users=50)
    skewed = np.array([[0.98, 9, 8, 1], [0.02, 1, 20, 1]])
    yield "`ndcg@10`, most users gain a little and 2% lose all", RankWorld("ndcg@10", skewed, 200)
    rare = np.array([[0.98, 20, 20, 1], [0.01, 1, 20, 1], [0.01, 20, 1, 1]])
    yield "`hit_rate@10`, ten hits each", RankWorld("hit_rate@10", rare)
    for chance in (0.05, 0.015, 0.005):
        kinds = np.array([[0.6, 1, 1, 0.5], [0.2, 20, 1, 0.5], [0.2, 1, 20, chance]])
        name = f"`ips_recall@10`, it loses on items rated {chance:.1%} of the time"
        yield name, RankWorld("ips_recall@10", kinds)
    kinds = np.array([[0.3, 1, 1, 0.5], [0.17, 20, 1, 0.5], [0.1, 1, 20, 0.2], [0.43, 20, 20, 0.2]])
    yield "`ips_recall@10`, better by 18%", RankWorld("ips_recall@10", kinds, 2000, min_lift=0)
    outliers = np.array([[0.99, 0.5, 0.42, 1], [0.01, 0.5, 2.8, 1]])
    yield "`rmse`, 1% of its errors are large", ErrorWorld("rmse", outliers, 300)
    hidden = np.array([[0.8, 0.8, 0.5, 0.5], [0.2, 0.8, 1.5, 0.02]])
    yield "`ips_rmse`, it errs on items rated 2% of the time", ErrorWorld("ips_rmse", hidden)


def _unrated() -> Named:
    """A model that favours the often rated items gains hits, and loses a little in truth."""
    plain, biased = (0.3, 0.0), (0.3, 0.5)
    worse = StarWorld("ndcg@10", plain, biased)
    zero = {"offline": {"unrated": "zero"}}
    yield "Stars, worse but often rated", worse
    yield "Stars, worse but often rated, `unrated: zero`", replace(worse, sections=zero)
    yield "Stars, worse but a little more often rated", replace(worse, candidate=(0.3, 0.1))
    yield (
        "Stars, worse but often rated, `recall@10` of top tens",
        replace(worse, metric="recall@10", length=10),
    )
    yield "Stars, better but seldom rated", StarWorld("ndcg@10", biased, (0.4, 0.0))
    better = StarWorld("ndcg@10", plain, (0.6, 0.0))
    yield "Stars, better", better
    yield "Stars, better, `unrated: zero`", replace(better, sections=zero)
    short = StarWorld("recall@10", plain, (0.45, 0.0), length=10)
    yield "Stars, better, `recall@10` of top tens", short
    yield "Stars, better, `recall@10` of top tens, `unrated: zero`", replace(short, sections=zero)
    yield "Clicks, better", replace(short, clicks_only=True)
    drawn = {"ratings": {"randomly_assigned": True}}
    yield (
        "Stars, `randomly_assigned`, better",
        replace(better, candidate=(0.45, 0.0), exposure=1, sections=drawn),
    )
    yield "Stars, falsely `randomly_assigned`, worse", replace(worse, sections=drawn)
