"""What the averages hide: the unrated items, the stage that loses, the likeness to production."""

from collections.abc import Sequence

import numpy as np

from evaluation.ranking.evaluate import Scorer
from evaluation.ranking.findings import ByRole, Diagnosis, StageLosses, UnratedEffect
from evaluation.ranking.lists import Lists, Unrated
from evaluation.ranking.metrics import RANKING
from evaluation.ranking.names import Metric
from evaluation.ranking.scores import Scores

_CUTOFFS = (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000)
# Beyond this share of the catalogue, a random list would already have that much recall.
_LARGE_SHARE = 0.2


def diagnose(scorer: Scorer, metrics: Sequence[Metric], unrated: Unrated) -> Diagnosis | None:
    """None unless some ranking metric with a cut-off can be computed."""
    ranking = [m for m in metrics if m.kind in RANKING and m.k]
    ranking = [m for m in ranking if not isinstance(scorer.measure(m, "zero"), str)]
    if not ranking:
        return None
    k = next((m.k for m in ranking if m.stage == "recommendations"), 10)
    final, size = scorer.tables("recommendations"), scorer.catalogue.size()
    effects = {metric.label: _unrated_effect(scorer, metric, unrated) for metric in ranking}
    warnings = [
        f"{m.label} asks for {min(m.k / size, 1):.0%} of the {size:,} known items, so even a "
        "random list would have that recall."
        for m in ranking
        if m.kind == "recall@k" and m.k > _LARGE_SHARE * size
    ]
    warnings += [
        f"On {label} the winner depends on the unrated items: the candidate leads under "
        f"{' and '.join(winners['candidate'])}, "
        f"the baseline under {' and '.join(winners['baseline'])}."
        for label, effect in effects.items()
        if len(winners := effect.winners()) == 2
    ]
    lists = {
        f"{role} {stage}": scorer.lists(role, stage)
        for role, model in scorer.models.items()
        for stage in model
    }
    longest = max(int(each.length.max()) for each in lists.values())
    cutoffs = sorted({c for c in (*_CUTOFFS, longest, k) if c <= max(longest, 1)})
    recall = {name: [_recall(each, c) for c in cutoffs] for name, each in lists.items()}
    relevant = next(iter(lists.values())).relevant
    recall["ceiling"] = [float(np.minimum(c / relevant[relevant > 0], 1).mean()) for c in cutoffs]
    stages = {
        role: _losses(scorer.lists(role, "retrieved"), scorer.lists(role, "recommendations"), k)
        for role, model in scorer.models.items()
        if len(model) == 2
    }
    overlap = scorer.catalogue.overlap(final, k) if len(final) == 2 else None
    return Diagnosis(k, size, overlap, effects, stages, cutoffs, recall, warnings)


def _recall(lists: Lists, k: int) -> float:
    counted = lists.relevant > 0
    return float(
        np.mean(lists.per_user(lists.found, lists.hits(k))[counted] / lists.relevant[counted])
    )


def _losses(retrieved: Lists, final: Lists, k: int) -> StageLosses:
    shown = final.per_user(final.found, final.hits(k))
    # A ranker may add items of its own, and those were not lost.
    offered = np.maximum(retrieved.per_user(retrieved.found, retrieved.hits(np.inf)), shown)
    fitting, counted = np.minimum(offered, k), final.relevant > 0
    parts = final.relevant - offered, offered - fitting, fitting - shown, shown
    return StageLosses(*(float(np.mean(part[counted] / final.relevant[counted])) for part in parts))


def _unrated_effect(scorer: Scorer, metric: Metric, chosen: Unrated) -> UnratedEffect:
    ratings = scorer.ratings.ideal.rating
    fill = chosen if isinstance(chosen, float) else float(min(ratings.min(), 0) + ratings.max()) / 2
    named: dict[str, Unrated] = {"zero": "zero", "exclude": "exclude"}
    # A fill changes gains, so metrics that only count hits are the same as under zero.
    if "dcg" in metric.kind:
        named |= {"user_mean": "user_mean", f"fill {fill:g}": fill}
    measured = {name: scorer.measure(metric, treatment) for name, treatment in named.items()}
    scores = {name: each for name, each in measured.items() if isinstance(each, Scores)}
    disliked, loved = scores["zero"], scorer.ranking(metric, lambda x: x.as_if_loved(metric.k))
    roles = [role for role in scorer.models if disliked.value(role) is not None]

    def extreme(choose: np.ufunc) -> ByRole:
        ends = [each for each in (disliked, loved) if isinstance(each, Scores)]
        return {
            role: float(choose.reduce([each.sums[role] for each in ends]).sum())
            / float(disliked.sums[f"{role} count"].sum())
            for role in roles
        }

    def rated_share(lists: Lists) -> float | None:
        slots = np.minimum(lists.length, metric.k).sum()
        return float((lists.found.rank <= metric.k).sum() / slots) if slots else None

    return UnratedEffect(
        {role: rated_share(scorer.lists(role, metric.stage)) for role in roles},
        {name: {role: each.value(role) for role in roles} for name, each in scores.items()},
        extreme(np.minimum),
        extreme(np.maximum),
    )
