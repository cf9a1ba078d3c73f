"""The profile of one side's weights: can this log speak for it?"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy import special

from evaluation.checks.check import Bounds, Check, Thresholds
from evaluation.checks.observations import EXAMPLES, Observation
from evaluation.data.positions import over_request, slot_of
from evaluation.data.tables import Table, row_weight
from evaluation.engines.sql import ROW
from evaluation.ope.contest import Contest, Role
from evaluation.ope.coverage import SAME_POLICY_TOLERANCE, WeightSummary
from evaluation.ope.support import PROPENSITY_TOLERANCE, Masses
from evaluation.ope.weighted import Weighted
from evaluation.ope.weightings import prefix_propensity
from evaluation.policies.arms import CERTAIN
from evaluation.policies.policy import Policy
from evaluation.policies.rankers import uniform_over
from evaluation.stats.clusters import (
    Accumulator,
    Clusters,
    Indexed,
    Summaries,
    cluster_label,
    cluster_unit,
)
from evaluation.stats.intervals import Array, Jackknife, Sums

# The one-sided chance of 3.3 standard errors: sound propensities are blocked once in 1,000.
_MEAN_WEIGHT_ALPHA = float(special.ndtr(-3.3))
# With a single user, chance could explain any mean weight.
_ANY = 1e9
# Finding a user's name takes another pass over the log.
_WORTH_NAMING = 0.01
# An item that would have been logged this often, even at the largest weight, is not just unlucky.
_SURELY_SEEN = 10
_NAME_THE_ARMS = (
    "Some requests explore and others have propensity 1. Name the column that tells them apart, "
    "as in `logs.arms: {column: bucket}`."
)
_CREDIT_ANY_SLOT = (
    "Production never explores in some positions, so the log cannot judge another item there. Keep "
    "those as they are, or give `logs.position_bias` and decide with "
    "`gate.estimator: item_position`."
)


def _near_one(limits: Thresholds, noise: float) -> Bounds:
    """Bounds that only a gap from 1 that is both significant and material falls outside."""
    return Bounds(min(limits.min_coverage, 1 - noise), 1 + max(SAME_POLICY_TOLERANCE, noise))


SUPPORTED_MASS = Check(
    "supported_mass",
    "critical",
    "Let production explore those items first, or keep the candidate to logged items.",
    lambda limits, _: Bounds(least=limits.min_coverage),
)
LOGGED_MASS = Check(
    "logged_mass",
    "warning",
    "They count against the candidate. A `logging_policy` tells if production could show them.",
    lambda limits, _: Bounds(least=limits.min_coverage),
)
MEAN_WEIGHT = Check(
    "mean_weight",
    "critical",
    "Above 1, the logged propensities are too small. Below 1, they are too large, or the "
    "candidate shows items where production never does. Log the chance that each item had.",
    _near_one,
)
EFFECTIVE_SAMPLE_SIZE = Check(
    "effective_sample_size",
    "critical",
    "Log more rows, explore more, or keep the candidate closer to production.",
    lambda limits, _: Bounds(least=limits.min_ess),
)
INDEPENDENT_SLOTS = Check(
    "independent_slots",
    "critical",
    "pseudo_inverse does not suit this log: use iips or rips in its place.",
)
MARGINAL_PROPENSITIES = Check(
    "marginal_propensities", "critical", "Decide with `gate.estimator: rips` or `sips`."
)
LARGEST_ROW = Check(
    "largest_row",
    "warning",
    "If its reward is an outlier, cap rewards in `logs.ranges`. If its weight is, log more "
    "rows or explore more. Removing the row would bias the estimate.",
    lambda limits, _: Bounds(most=limits.max_share),
)
LARGEST_USER = Check(
    "largest_user",
    "warning",
    "If it is a bot, remove its rows. If many users share the id, leave it empty.",
    lambda limits, _: Bounds(most=limits.max_share),
)


def profile_weights(
    contest: Contest, weighted: Weighted, role: Role, title: str
) -> list[Observation]:
    """Each statement begins with `title`, which says whose weights they are."""
    if role == "control" and weighted.control_alone:
        weighted = weighted.control_alone
    rows, weight = weighted.rows_of(role), weighted.weight(role)
    clusters = Clusters(contest.logs if rows is weighted.rows else rows)
    columns = {"w": weight, "m": weighted.mass(role), "r": "reward", "row": ROW}
    found = rows.engine.once(
        ("weights", rows.view, role),
        lambda: clusters.summarise(rows.view, columns, partial(_sum_up, clusters.size)),
    )
    summary, sums = found["summary"], found["sums"].sums()
    mean = Jackknife.of(lambda totals: totals["w"] / totals["n"], sums)
    units = weighted.units(role, summary.rows)
    ess, unit = summary.coverage(units).ess, "rows" if units == summary.rows else "requests"
    examples = tuple(f"{rows.place(row)}: weight {w:,.4g}" for w, row in found["heaviest"].rows)
    profile = [
        *_support(contest, weighted, role, summary),
        *_assumptions(contest, weighted),
        Observation(
            MEAN_WEIGHT,
            mean.value,
            f"the mean weight is {mean.value:,.4g}, where sound propensities and support give 1.",
            examples,
            noise=float(np.nan_to_num(mean.reach(_MEAN_WEIGHT_ALPHA), nan=_ANY, posinf=_ANY)),
            fix=_fix_for_missing_mass(rows, weighted) if mean.value < 1 else None,
        ),
        Observation(
            EFFECTIVE_SAMPLE_SIZE,
            ess,
            f"the effective sample size is {ess:,.1f} of {units:,} {unit}.",
            examples,
        ),
        *_dominance(rows, weight, sums, *found["largest"].rows[0]),
    ]
    return [replace(each, statement=f"{title}: {each.statement}") for each in profile]


def _sum_up(clusters: int, batches: Indexed) -> Summaries:
    summary, sums, heaviest, largest = WeightSummary(), Accumulator(clusters), _Top(3), _Top(1)
    for index, batch in batches:
        part = abs(batch["w"] * batch["r"])
        summary.add(batch["w"], batch["m"], batch.get("s"))
        sums.add(index, {"w": batch["m"], "part": part}, batch.get("s"))
        heaviest = heaviest.after(batch["w"], batch["row"])
        largest = largest.after(part * batch.get("s", 1), batch["row"])
    return {"summary": summary, "sums": sums, "heaviest": heaviest, "largest": largest}


def _fix_for_missing_mass(rows: Table, weighted: Weighted) -> str | None:
    """Rows that could not have been otherwise explain it better than wrong propensities do."""
    if not rows.count(CERTAIN):
        return None
    by_slot = f"SELECT {slot_of(rows)} AS slot FROM {rows.view} GROUP BY slot"
    if rows.engine.rows(f"{by_slot} HAVING bool_and({CERTAIN}) LIMIT 1"):
        return _CREDIT_ANY_SLOT if weighted.weighting == "item" else None
    return _NAME_THE_ARMS


def _support(
    contest: Contest, weighted: Weighted, role: Role, summary: WeightSummary
) -> Iterator[Observation]:
    if (cells := weighted.cells[role]) is None:
        return
    if cells.logger:
        yield _supported(cells.unsupported(summary.most).never, "production never shows there")
        return
    if (eligible := contest.setting.eligible) and weighted.weighting != "category":
        anywhere = Policy((uniform_over(eligible),))
        among_eligible = replace(cells, logger=anywhere, gives_weights=False)
        yield _supported(among_eligible.unsupported(summary.most).never, "are not eligible")
        return
    # A sample of a long-tailed catalogue lacks many items that production could have shown.
    absent, least = cells.never_logged(), _SURELY_SEEN * summary.most / summary.rows
    yield _supported([each for each in absent if each[1] >= least], "the log never shows")
    if rare := [each for each in absent if each[1] < least]:
        yield replace(_supported(rare, "this log happens to lack"), check=LOGGED_MASS)


def _supported(masses: Masses, where: str) -> Observation:
    lost = sum(mass for _, mass in masses)
    examples = tuple(
        f"item {item}: {mass:.1%}" for item, mass in masses[:EXAMPLES] if mass >= 0.0005
    )
    largest = f" (most on {examples[0]})" if examples else ""
    statement = f"{lost:.1%} of its probability is on items that {where}{largest}."
    # Rounded, so that a share of exactly 5% is not refused for the last bit of a sum.
    return Observation(SUPPORTED_MASS, round(1 - lost, 9), statement, examples)


def _assumptions(contest: Contest, weighted: Weighted) -> Iterator[Observation]:
    logs = contest.logs
    if logs.has("conditional_propensity") and weighted.weighting not in ("prefix", "slate"):
        count = logs.count(f"{slot_of(logs)} > 0")
        statement = f"in {count:,} rows the propensity is given the slots before it, not marginal."
        yield Observation(MARGINAL_PROPENSITIES, count, statement)
    if weighted.weighting == "slots" and (whole := prefix_propensity(contest, "m")):
        product = f"exp(sum(ln(l.propensity)) {over_request(logs, so_far=True)})"
        ratios = f"SELECT {product} / {whole.value} AS ratio FROM {logs.view} l {whole.joins}"
        count = logs.engine.value(
            f"SELECT count(*) FROM ({ratios}) WHERE abs(ratio - 1) > {PROPENSITY_TOLERANCE}"
        )
        statement = f"in {count:,} rows the list's propensity is not the product of its slots'."
        yield Observation(INDEPENDENT_SLOTS, count, statement)


def _dominance(
    rows: Table, weight: str, sums: Sums, most: float, row: int
) -> Iterator[Observation]:
    total, size = sums["part"].sum(), sums["n"].sum()
    if not total:
        return
    statement = f"one row supplies {most / total:.1%} of the estimate."
    yield Observation(LARGEST_ROW, most / total, statement, (rows.place(row),))
    if cluster_unit(rows) != "user":
        return
    bound = max(sums["part"].max() / total, sums["n"].max() / size)
    if bound < _WORTH_NAMING:
        statement = f"no user supplies over {bound:.2%} of the estimate or of the rows."
        yield Observation(LARGEST_USER, bound, statement)
        return
    times = row_weight(rows)
    user, part, share = rows.engine.row(f"""
        SELECT {cluster_label(rows)} AS unit,
            sum(abs({times} * {weight} * reward)) / {total} AS part, sum({times}) / {size} AS size
        FROM {rows.view} GROUP BY unit ORDER BY greatest(part, size) DESC, unit LIMIT 1""")
    statement = f"user {user} supplies {part:.1%} of the estimate and {share:.1%} of the rows."
    yield Observation(LARGEST_USER, max(part, share), statement)


@dataclass(frozen=True)
class _Top:
    """The rows with the largest values, the earliest first among equals."""

    count: int
    rows: tuple[tuple[float, int], ...] = ()

    def after(self, values: Array, rows: NDArray[np.int64]) -> "_Top":
        if len(self.rows) == self.count:
            least, its_row = self.rows[-1]
            ahead = (values > least) | ((values == least) & (rows < its_row))
            values, rows = values[ahead], rows[ahead]
        elif len(values) > self.count:
            ahead = values >= np.partition(values, -self.count)[-self.count]
            values, rows = values[ahead], rows[ahead]
        best = np.lexsort((rows, -values))[: self.count]
        found = zip(values[best].tolist(), rows[best].tolist(), strict=True)
        return self + _Top(self.count, tuple(found))

    def __add__(self, other: "_Top") -> "_Top":
        both = sorted(self.rows + other.rows, key=lambda each: (-each[0], each[1]))
        return _Top(self.count, tuple(both[: self.count]))
