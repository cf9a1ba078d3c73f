"""Checks of a policy's weights: can this log speak for it?

The mean weight must be 1. It blocks when it is beyond the t equivalent of 3.3 standard errors, and
also above 1.001 or below `min_coverage`.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import special

from evaluation.checks.check import Bounds, Check, Thresholds, enough_coverage
from evaluation.checks.observations import EXAMPLES, Observation
from evaluation.data.joins import Joined
from evaluation.data.positions import over_request, slot_of
from evaluation.data.tables import row_weight
from evaluation.engines import sql
from evaluation.engines.sql import ROW
from evaluation.ope.aggregates import summarise_weights
from evaluation.ope.click_models.base import ClickModel, Weights
from evaluation.ope.click_models.lists import prefix_propensity
from evaluation.ope.comparison import Comparison
from evaluation.ope.estimators import Rows, Values
from evaluation.ope.inference import BEYOND_CHANCE
from evaluation.ope.scan import Scan, Summary, read
from evaluation.ope.summaries import TermSums, sums_of
from evaluation.ope.support import Masses
from evaluation.policies.arms import CERTAIN
from evaluation.policies.logged import has_design
from evaluation.policies.policy import (
    PROPENSITY_TOLERANCE,
    SAME_POLICY_TOLERANCE,
    Policy,
    with_value,
)
from evaluation.policies.rankers import uniform_over
from evaluation.stats.clusters import Batch, cluster_label, cluster_unit
from evaluation.stats.intervals import Array, Jackknife, Sums

# For each side. Sound propensities are blocked once in 1,000.
_MEAN_WEIGHT_ALPHA = float(special.ndtr(-BEYOND_CHANCE))
# With a single user, chance could explain any mean weight.
_ANY = 1e9
# Finding a user's name takes another pass over the log.
_WORTH_NAMING = 0.01
# An item that would have been logged this often, even at the largest weight, is not just unlucky.
_SURELY_SEEN = 10
_WEIGHT = "abgate: weight"
_NAME_THE_ARMS = (
    "Some requests explore and others have propensity 1. Name the column that tells them apart, "
    "as in `logs.arms: {column: bucket}`."
)
_CREDIT_ANY_SLOT = (
    "Production never explores in some positions, so the log cannot judge another item there. Keep "
    "those as they are, or give `logs.position_bias` and leave `gate.estimator: auto`."
)
_ADD_A_CHALLENGER = (
    "Log more rows, or add the candidate to the `challengers` of `explore`, so that its favourites "
    "are shown."
)


def _near_one(limits: Thresholds, noise: float) -> Bounds:
    """Bounds that only a gap from 1 that is both significant and material falls outside."""
    return Bounds(min(limits.min_coverage, 1 - noise), 1 + max(SAME_POLICY_TOLERANCE, noise))


SUPPORTED_MASS = Check(
    "supported_mass",
    "critical",
    "Let production explore those items first, or keep the candidate to logged items.",
    enough_coverage,
)
LOGGED_MASS = Check(
    "logged_mass",
    "warning",
    "They count against the candidate. A `logging_policy` tells if production could show them.",
    enough_coverage,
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


# Another estimator, or another input, can lift a block by these.
OF_COVERAGE = (SUPPORTED_MASS, MEAN_WEIGHT, EFFECTIVE_SAMPLE_SIZE)


class WeightChecks:
    """Asks the scan for what the checks of one policy's weights need, to observe once it has run.

    Each statement begins with `title`, which says whose weights they are.
    """

    def __init__(
        self, comparison: Comparison, model: ClickModel, weights: Weights, title: str, scan: Scan
    ) -> None:
        self._comparison, self._model, self._weights = comparison, model, weights
        self._title, logs = title, comparison.logs
        rows = Rows(weights.weight, Joined("l.reward"), weights.mass)
        self._summary = summarise_weights(scan, logs, weights)
        self._sums = scan.add(logs, TermSums(rows, _influence_terms, weights.impressions(logs)))
        self._top = scan.add(logs, _TopRows(rows.w, rows.r, weights.impressions(logs)))

    def profile(self) -> list[Observation]:
        logs, summary, sums = self._comparison.logs, self._summary, self._sums.by_cluster()
        mean = Jackknife.of(lambda totals: totals["mass"] / totals["n"], sums)
        units = self._model.units(logs, self._weights, summary.rows)
        ess, unit = summary.coverage(units).ess, "rows" if units == summary.rows else "requests"
        examples = tuple(f"{logs.place(row)}: weight {w:,.4g}" for w, row in self._top.heaviest)
        stated = (
            f"the mean weight is {mean.value:,.4g}, where sound propensities and support give 1."
        )
        profile = [
            *self._support(),
            *self._assumptions(),
            Observation(
                MEAN_WEIGHT,
                mean.value,
                stated,
                examples,
                noise=float(np.nan_to_num(mean.reach(_MEAN_WEIGHT_ALPHA), nan=_ANY, posinf=_ANY)),
                fix=self._fix_for_missing_mass() if mean.value < 1 else None,
            ),
            Observation(
                EFFECTIVE_SAMPLE_SIZE,
                ess,
                f"the effective sample size is {ess:,.1f} of {units:,} {unit}.",
                examples,
                fix=_ADD_A_CHALLENGER if has_design(logs) else None,
            ),
            *self._dominance(sums),
        ]
        return [replace(each, statement=f"{self._title}: {each.statement}") for each in profile]

    def _fix_for_missing_mass(self) -> str | None:
        """Rows that could not have been otherwise explain it better than wrong propensities do."""
        rows = self._weights.rows_in(self._comparison.logs)
        if not rows.count(CERTAIN):
            return None
        by_slot = f"SELECT {slot_of(rows)} AS slot FROM {rows.view} GROUP BY slot"
        if rows.engine.rows(f"{by_slot} HAVING bool_and({CERTAIN}) LIMIT 1"):
            return _CREDIT_ANY_SLOT if self._model.is_plain else None
        return _NAME_THE_ARMS

    def _support(self) -> Iterator[Observation]:
        overlap, largest = self._weights.overlap, self._summary.largest
        if overlap is None:
            return
        if overlap.logger:
            yield _supported(overlap.unsupported(largest).never, "production never shows there")
        elif (eligible := self._comparison.eligible) and not self._model.uses_categories:
            anywhere = replace(
                overlap, logger=Policy((uniform_over(eligible),)), gives_weights=False
            )
            yield _supported(anywhere.unsupported(largest).never, "are not eligible")
        else:
            # A sample of a long-tailed catalogue lacks many items that production could have shown.
            absent, least = overlap.never_logged(), _SURELY_SEEN * largest / self._summary.rows
            yield _supported([each for each in absent if each[1] >= least], "the log never shows")
            if rare := [each for each in absent if each[1] < least]:
                yield replace(_supported(rare, "this log happens to lack"), check=LOGGED_MASS)

    def _assumptions(self) -> Iterator[Observation]:
        logs, model = self._comparison.logs, self._model
        if model.needs_marginal_propensities and logs.has("conditional_propensity"):
            count = logs.count(f"{slot_of(logs)} > 0")
            stated = f"in {count:,} rows the propensity is given the slots before it, not marginal."
            yield Observation(MARGINAL_PROPENSITIES, count, stated)
        if model.needs_independent_slots and (whole := prefix_propensity(self._comparison)):
            product = f"exp(sum(ln(l.propensity)) {over_request(logs, so_far=True)})"
            ratios = f"SELECT {product} / {whole.value} AS ratio FROM {logs.view} l {whole.joins}"
            count = logs.engine.value(
                f"SELECT count(*) FROM ({ratios}) WHERE abs(ratio - 1) > {PROPENSITY_TOLERANCE}"
            )
            stated = f"in {count:,} rows the list's propensity is not the product of its slots'."
            yield Observation(INDEPENDENT_SLOTS, count, stated)

    def _dominance(self, sums: Sums) -> Iterator[Observation]:
        """Whether one row or one user supplies much of the estimate."""
        logs, total, size = self._comparison.logs, sums["influence"].sum(), sums["n"].sum()
        if not total:
            return
        [(most, row)] = self._top.most_influential
        statement = f"one row supplies {most / total:.1%} of the estimate."
        yield Observation(LARGEST_ROW, most / total, statement, (logs.place(row),))
        if cluster_unit(logs) != "user":
            return
        bound = max(sums["influence"].max() / total, sums["n"].max() / size)
        if bound < _WORTH_NAMING:
            statement = f"no user supplies over {bound:.2%} of the estimate or of the rows."
            yield Observation(LARGEST_USER, bound, statement)
            return
        rows = self._weights.rows_in(with_value(logs, _WEIGHT, self._weights.weight))
        times, weight = row_weight(rows), sql.column(_WEIGHT)
        user, part, share = rows.engine.row(f"""
            SELECT {cluster_label(rows)} AS unit,
                sum(abs({times} * {weight} * reward)) / {total} AS part,
                sum({times}) / {size} AS size
            FROM {rows.view} GROUP BY unit ORDER BY greatest(part, size) DESC, unit LIMIT 1""")
        statement = f"user {user} supplies {part:.1%} of the estimate and {share:.1%} of the rows."
        yield Observation(LARGEST_USER, max(part, share), statement)


def _supported(masses: Masses, where: str) -> Observation:
    lost = sum(mass for _, mass in masses)
    examples = tuple(
        f"item {item}: {mass:.1%}" for item, mass in masses[:EXAMPLES] if mass >= 0.0005
    )
    largest = f" (most on {examples[0]})" if examples else ""
    statement = f"{lost:.1%} of its probability is on items that {where}{largest}."
    # Rounded, so that a share of exactly 5% is not refused for the last bit of a sum.
    return Observation(SUPPORTED_MASS, round(1 - lost, 9), statement, examples)


def _influence_terms(x: Rows) -> Values:
    return {"mass": x.mass, "influence": abs(x.w * x.r)}


# Values with the numbers of their rows, the largest first, and the earliest first among equals.
_Top = list[tuple[float, int]]


@dataclass(unsafe_hash=True)
class _TopRows(Summary):
    """The three rows with the largest weights, and the one that adds most to the estimate."""

    weight: Joined
    reward: Joined
    impressions: Joined | None
    heaviest: _Top = sums_of(list)
    most_influential: _Top = sums_of(list)

    def columns(self) -> Iterable[object]:
        return self.weight, self.reward, self.impressions, Joined(f"l.{ROW}")

    def add(self, batch: Batch) -> None:
        weights, rewards, times, rows = (read(batch, column) for column in self.columns())
        influence = abs(weights * rewards)
        if times is not None:
            weights, influence, rows = (x[times > 0] for x in (weights, influence * times, rows))
        heaviest = _top(weights, rows, 3, self.heaviest)
        self._keep(heaviest, _top(influence, rows, 1, self.most_influential))

    def merge(self, other: Self) -> None:
        self._keep(other.heaviest, other.most_influential)

    def _keep(self, heaviest: _Top, influential: _Top) -> None:
        def in_order(both: _Top) -> _Top:
            return sorted(both, key=lambda each: (-each[0], each[1]))

        self.heaviest = in_order(self.heaviest + heaviest)[:3]
        self.most_influential = in_order(self.most_influential + influential)[:1]


def _top(values: Array, rows: NDArray[np.int64], count: int, so_far: _Top) -> _Top:
    """The best of a batch. Most of its rows are behind those `so_far`, and need no sorting."""
    if len(so_far) == count:
        least, its_row = so_far[-1]
        ahead = (values > least) | ((values == least) & (rows < its_row))
        values, rows = values[ahead], rows[ahead]
    if len(values) > count:
        ahead = values >= np.partition(values, -count)[-count]
        values, rows = values[ahead], rows[ahead]
    best = np.lexsort((rows, -values))[:count]
    return list(zip(values[best].tolist(), rows[best].tolist(), strict=True))
