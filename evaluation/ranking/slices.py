"""Offline metrics for each segment, and for the users and items that training has not seen."""

from collections.abc import Iterator, Sequence

from evaluation.data.tables import Table
from evaluation.engines import sql
from evaluation.ranking.evaluate import Scorer
from evaluation.ranking.lists import Unrated
from evaluation.ranking.names import Metric, depth_needed
from evaluation.ranking.scores import Scores
from evaluation.ranking.sensitivity import with_alternatives
from evaluation.ranking.training import also_in, not_in
from evaluation.results import Claim, MetricSlice

MOST_VALUES = 12

Parts = dict[tuple[str, str], Table]


def parts_of(ratings: Table, segments: Sequence[str], training: Table | None) -> Parts:
    """Split the ratings by cold and warm users and items, and by each segment.

    The keys are (column, value). Rare values share one part.
    """
    parts: Parts = {}
    for by, column in {"users": "user_id", "items": "item_id"}.items():
        if training and (cold := not_in(ratings, training, [column])).count():
            parts |= {(by, "cold"): cold, (by, "warm"): also_in(ratings, training, [column])}
    for column in segments:
        label = f"coalesce({sql.column(column)}::VARCHAR, 'empty')"
        rows = ratings.engine.rows(f"""
            SELECT {label} AS label FROM {ratings.view} GROUP BY label
            ORDER BY count(*) DESC, label LIMIT {MOST_VALUES}""")
        values = sorted(value for (value,) in rows)
        parts |= {(column, v): ratings.where(f"{label} = {sql.literal(v)}") for v in values}
        named = ", ".join(map(sql.literal, values))
        parts[column, "all others"] = ratings.where(f"{label} NOT IN ({named})")
    return {name: part for name, part in parts.items() if part.count()}


def slices_of(
    scorer: Scorer, parts: Parts, metrics: Sequence[Metric], unrated: Unrated | None, alpha: float
) -> Iterator[MetricSlice]:
    """Measure each part on the metrics that use ratings. The figures decide nothing.

    The parts share alpha, and each interval is widened as that of a rule is.
    """
    rated = [metric for metric in metrics if metric.kind.uses_ratings]
    share = alpha / max(len(parts), 1)
    for (by, value), part in parts.items():
        within = scorer.among(part, None if unrated in (None, "exclude") else depth_needed(rated))
        for metric in rated:
            if isinstance(scores := within.measure(metric, unrated), Scores):
                lift = scores.compare(Claim(metric.label, not metric.kind.lower_is_better), share)
                lift = with_alternatives(lift, within, metric, unrated, share)
                ours, theirs = map(scores.value, ("candidate", "baseline"))
                users = len(scores.users)
                yield MetricSlice(by, value, metric.label, users, ours, theirs, lift.estimate)
