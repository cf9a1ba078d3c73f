"""The profile of a candidate's weights: can this log speak for it?"""

from collections.abc import Iterator

import numpy as np
from scipy import special

from evaluation.intervals import Jackknife
from evaluation.ope.clusters import Accumulator, Clusters, cluster_label, cluster_unit
from evaluation.ope.coverage import WeightSummary
from evaluation.ope.estimators import Weighting
from evaluation.ope.evaluate import PROPENSITY_TOLERANCE
from evaluation.ope.support import never_logged_mass, unseen_mass
from evaluation.ope.weightings import Setting, request_of, weigh_by
from evaluation.ope.weights import Policy
from evaluation.profiles.observations import EXAMPLES, Observation
from evaluation.ranking.clicks import slot_of
from evaluation.tables import ROW, Table, row_weight

# The one-sided chance of 3.3 standard errors: sound propensities are blocked once in 1,000.
_MEAN_WEIGHT_ALPHA = float(special.ndtr(-3.3))


def profile_weights(
    logs: Table, policy: Policy, setting: Setting, weighting: Weighting
) -> list[Observation]:
    """Empty if the weights cannot be computed, which the evaluation then explains."""
    if isinstance(weighted := weigh_by(weighting, logs, policy, setting), str):
        return []
    clusters = Clusters(logs)
    summary, accumulator = WeightSummary(), Accumulator(clusters.size)
    for index, batch in clusters.stream(weighted.view, {"w": "abgate_weight", "m": "abgate_mass"}):
        summary.add(batch["w"], batch["m"], batch.get("s"))
        accumulator.add(index, {"w": batch["m"]}, batch.get("s"))
    mean = Jackknife.of(lambda sums: sums["w"] / sums["n"], accumulator.sums())
    ess, size = summary.coverage().ess, f"{summary.rows:,} rows"
    if weighting in ("slate", "slots"):
        # A request's rows share one weight, so they are one piece of evidence.
        requests = logs.engine.value(
            f"SELECT count(DISTINCT ({request_of(logs)})) FROM {logs.view}"
        )
        ess, size = ess * requests / summary.rows, f"{requests:,} requests"
    heaviest = logs.engine.rows(
        f"SELECT {ROW}, abgate_weight, propensity FROM {weighted.view} "
        f"ORDER BY abgate_weight DESC, {ROW} LIMIT 3"
    )
    examples = tuple(
        f"{logs.place(row)}: weight {weight:,.4g} from propensity {propensity:.4g}"
        for row, weight, propensity in heaviest
    )
    return [
        *(
            _support(logs, policy, setting.production if weighting == "item" else None)
            if weighting in ("item", "examination")
            else ()
        ),
        *(_marginal(logs) if weighting not in ("prefix", "slate") else ()),
        *(_independent_slots(logs) if weighting == "slots" else ()),
        Observation(
            "mean_weight",
            mean.value,
            f"The mean weight is {mean.value:,.4g}, where sound propensities and support give 1.",
            examples,
            noise=float(np.nan_to_num(mean.reach(_MEAN_WEIGHT_ALPHA), nan=0.0, posinf=1e300)),
        ),
        Observation(
            "effective_sample_size",
            ess,
            f"The effective sample size is {ess:,.1f} of {size}.",
            examples,
        ),
        *_dominance(weighted),
    ]


def _support(logs: Table, policy: Policy, production: Table | None) -> Iterator[Observation]:
    if policy.table is None:
        return
    if production:
        masses, where = unseen_mass(logs, policy.table, production), "production never shows there"
    else:
        masses, where = never_logged_mass(logs, policy.table), "the log never shows"
    lost = sum(mass for _, mass in masses)
    examples = tuple(f"item {item}: {mass:.1%}" for item, mass in masses[:EXAMPLES])
    largest = f" (most on {examples[0]})" if examples else ""
    statement = f"{lost:.1%} of the candidate's probability is on items that {where}{largest}."
    # Rounded, so that a share of exactly 5% is not refused for the last bit of a sum.
    yield Observation("supported_mass", round(1 - lost, 9), statement, examples)


def _marginal(logs: Table) -> Iterator[Observation]:
    if logs.has("conditional_propensity"):
        count = logs.count(f"{slot_of(logs)} > 0")
        statement = f"In {count:,} rows the propensity is given the slots before it, not marginal."
        yield Observation("marginal_propensities", count, statement)


def _independent_slots(logs: Table) -> Iterator[Observation]:
    if logs.has("prefix_propensity"):
        product = (
            f"product(propensity) OVER (PARTITION BY {request_of(logs)} ORDER BY {slot_of(logs)})"
        )
        count = logs.engine.value(f"""
            SELECT count(*) FROM (SELECT {product} / prefix_propensity AS ratio FROM {logs.view})
            WHERE abs(ratio - 1) > {PROPENSITY_TOLERANCE}""")
        statement = f"In {count:,} rows the list's propensity is not the product of its slots'."
        yield Observation("independent_slots", count, statement)


def _dominance(weighted: Table) -> Iterator[Observation]:
    part = f"abs({row_weight(weighted)} * abgate_weight * reward)"
    total, most, row = weighted.engine.row(
        f"SELECT sum({part}), max({part}), arg_max({ROW}, ({part}, -{ROW})) FROM {weighted.view}"
    )
    if not total:
        return
    statement = f"One row supplies {most / total:.1%} of the estimate."
    yield Observation("largest_row", most / total, statement, (weighted.place(row),))
    if cluster_unit(weighted) == "user":
        user, most, rows = weighted.engine.row(
            f"SELECT {cluster_label(weighted)} AS user, sum({part}) AS part, count(*) AS size "
            f"FROM {weighted.view} GROUP BY user "
            f"ORDER BY greatest(part / {total}, size / {weighted.count()}) DESC, user LIMIT 1"
        )
        share = rows / weighted.count()
        statement = (
            f"User {user} supplies {most / total:.1%} of the estimate and {share:.1%} of the rows."
        )
        yield Observation("largest_user", max(most / total, share), statement)
