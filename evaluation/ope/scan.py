"""One pass over a weighted log into the sums of every estimator and every compared metric."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from evaluation.data.positions import count_slots, request_of, slot_of
from evaluation.engines import sql
from evaluation.engines.base import Arrays
from evaluation.ope.contest import Role
from evaluation.ope.coverage import SAME_POLICY_TOLERANCE, WeightSummary
from evaluation.ope.estimators import Estimator, Rows
from evaluation.ope.groupings import Grouping
from evaluation.ope.pairs import Extremes, Pair
from evaluation.ope.weighted import Weighted
from evaluation.results import Span
from evaluation.stats.clusters import Accumulator, Clusters, Indexed, Summaries
from evaluation.stats.intervals import Array, Sums


@dataclass(frozen=True)
class Scan:
    """`same_policy`: on every row, the candidate's weight is the control's but for rounding."""

    weights: Mapping[Role, WeightSummary]
    extremes: Extremes
    same_policy: bool
    by_estimator: dict[Estimator, Sums]
    by_metric: dict[str, Sums]
    predictions: Span
    by_group: dict[Grouping, dict[str, Accumulator]]


@dataclass(frozen=True)
class Measure:
    """How the two sides are compared on a metric. `usual` is a column to subtract from it."""

    decider: Estimator
    usual: str | None = None
    groupings: Sequence[Grouping] = ()


def scan_log(
    clusters: Clusters,
    weighted: Weighted,
    estimators: Sequence[Estimator],
    measures: Mapping[str, Measure],
) -> Scan:
    """`estimators` are of the reward. `measures` are by metric."""
    rows, size, slots = weighted.rows, clusters.size, 1
    aliases = {metric: f"m{index}" for index, metric in enumerate(measures)}
    columns = Pair.columns(weighted)
    if any(estimator.formula.uses_probability for estimator in estimators):
        columns["probability"] = f"{weighted.weight('candidate')} * propensity"
    columns |= {alias: sql.column(metric) for metric, alias in aliases.items()}
    columns |= {f"{aliases[m]}_usual": sql.column(e.usual) for m, e in measures.items() if e.usual}
    grouped = [(each, metric) for metric, measure in measures.items() for each in measure.groupings]
    indexes = {each: f"g{n}" for n, each in enumerate(dict(grouped))}
    columns |= {alias: grouping.index for grouping, alias in indexes.items()}
    deciders = [measure.decider for measure in measures.values()]
    if any(estimator.formula.per_request for estimator in estimators):
        slot, slots = slot_of(rows), count_slots(clusters.logs)
        first = f"min({slot}) OVER (PARTITION BY {request_of(rows)})"
        columns |= {"slot": slot, "opens": f"({slot} = {first})::DOUBLE"}
    if any(each.formula.uses_predictions for each in (*estimators, *deciders)):
        columns |= {"q": "abgate_q", "v": "abgate_v"}

    def sum_up(batches: Indexed) -> Summaries:
        found: Summaries = {
            key: Accumulator(size) for key in (*range(len(estimators)), *aliases.values())
        }
        found |= {key: Accumulator(size, len(key[0].values)) for key in grouped}
        found |= {"candidate": WeightSummary(), "control": WeightSummary()}
        found |= {"extremes": Extremes(), "differing": 0, "predicted": []}
        for index, batch in batches:
            given = {
                key: batch[key]
                for key in ("probability", "q", "v", "opens", "slot")
                if key in batch
            }
            pair = Pair.of(batch, slots=slots, **given)
            _note_weights(found, pair, batch)
            rewards = pair.on(batch[aliases["reward"]]).candidate
            for n, estimator in enumerate(estimators):
                found[n].add(index, estimator.terms(rewards), _times(rewards, batch))
            for metric, alias in aliases.items():
                measure = measures[metric]
                terms = pair.on(batch[alias], batch.get(f"{alias}_usual")).terms(measure.decider)
                found[alias].add(index, terms, batch.get("s"))
                for grouping in measure.groupings:
                    groups = batch[indexes[grouping]]
                    found[grouping, metric].add(index, terms, batch.get("s"), groups)
        return found

    found = clusters.summarise(rows.view, columns, sum_up, by=list(indexes.values()))
    return Scan(
        {"candidate": found["candidate"], "control": found["control"]},
        found["extremes"],
        not found["differing"],
        {estimator: found[n].sums() for n, estimator in enumerate(estimators)},
        {metric: found[alias].sums() for metric, alias in aliases.items()},
        (float(min(found["predicted"], default=0)), float(max(found["predicted"], default=0))),
        {each: {m: found[each, m] for g, m in grouped if g == each} for each in indexes},
    )


def _times(side: Rows, batch: Arrays) -> Array | None:
    """How many impressions each row stands for, to one side."""
    return batch.get("s") if side.times is None else side.times * batch.get("s", 1)


def _note_weights(found: Summaries, pair: Pair, batch: Arrays) -> None:
    for role, side in (("candidate", pair.candidate), ("control", pair.control)):
        if side:
            found[role].add(side.w, side.mass, _times(side, batch))
    found["extremes"] = found["extremes"].after(pair)
    ours, theirs = (
        1.0 if side is None else side.w if side.times is None else side.w * side.times
        for side in (pair.candidate, pair.control)
    )
    found["differing"] += np.count_nonzero(
        abs(ours - theirs) > SAME_POLICY_TOLERANCE * np.maximum(theirs, 1)
    )
    if "q" in batch:
        found["predicted"] += [edge(batch[key]) for key in "qv" for edge in (np.min, np.max)]
