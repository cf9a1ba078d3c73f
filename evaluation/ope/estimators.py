"""Each estimator is a few per-row terms and a function of their sums."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from evaluation.errors import DataError, choices
from evaluation.ope.click_models.base import ClickModel
from evaluation.ope.click_models.cascade import Cascade
from evaluation.ope.click_models.items import ByCategory, ItemWise
from evaluation.ope.click_models.lists import Prefix, PseudoInverse, WholeList
from evaluation.ope.click_models.position_based import PositionBased
from evaluation.plugins import (
    CustomEstimator,
    Finder,
    LoggedRows,
    find_installed,
    is_plugin,
    load_plugin,
)
from evaluation.stats.intervals import Jackknife

Values = Mapping[str, Any]

ITEM_WISE = ItemWise()
# In place of the deciding estimator's name: it is chosen for each candidate.
AUTO = "auto"
# How far two estimates may differ and still agree, in SLOPE, and the level of their intervals.
_SLOPE_AGREEMENT, _SLOPE_ALPHA = math.sqrt(6) - 1, 0.05


class Rows(NamedTuple):
    """One policy's view of logged rows: as SQL before the scan, and as arrays within it.

    `w` is the weight, `mass` the same scaled to a mean of 1, `r` the metric, and `b` what that was
    expected to be before the item was chosen. `q` is the predicted reward of the logged item, and
    `v` the policy's predicted reward for the request. `opens` marks a request's first row.
    """

    w: Any
    r: Any
    mass: Any = None
    b: Any = None
    q: Any = None
    v: Any = None
    propensity: Any = None
    opens: Any = 1
    slot: Any = 0
    slots: int = 1


def importance_terms(x: Rows) -> Values:
    """The terms of mean(w * (r - b)) + mean(b), on which every comparison rests."""
    terms = {"earned": x.w * x.r, "mass": x.mass}
    return terms if x.b is None else terms | {"baseline": x.b * (1 - x.mass)}


def importance_value(sums: Values, b: float | None = None) -> Any:
    """That value from its sums, with a constant `b`, or else with each row's own.

    The policy's missing mass, 1 - mean(w), is thereby taken to earn b.
    """
    if b is None:
        return (sums["earned"] + sums.get("baseline", 0)) / sums["n"]
    return b + (sums["earned"] - b * sums["mass"]) / sums["n"]


@dataclass(frozen=True)
class Formula:
    """`bias` says what the estimator may do in a gate.

    "none": unbiased where the log has support, so it may tighten the bounds that far.
    "shrinks": it trades bias for variance, so it can only add a condition to IPS.
    "unbounded": more data does not remove its bias, so it never decides.
    """

    terms: Callable[[Rows, float], Values]
    finish: Callable[[Values], Any]
    bias: Literal["none", "shrinks", "unbounded"]
    uses_predictions: bool = False
    default_lambda: float | None = None
    max_lambda: float = math.inf
    lambdas: tuple[float, ...] = ()
    click_model: ClickModel = ITEM_WISE
    per_request: bool = False
    uses_propensity: bool = False


def _mean(sums: Values) -> Any:
    return sums["value"] / sums["n"]


def _ratio(sums: Values) -> Any:
    return sums["value"] / sums["weight"]


def _beta_terms(x: Rows, _: float) -> Values:
    excess = x.w - 1
    return {"value": x.w * x.r, "excess": excess, "square": excess**2, "cross": excess * x.w * x.r}


def _beta_finish(sums: Values) -> Any:
    """IPS less beta (mean w - 1), at the beta of least variance: Cov(wr, w) / Var(w)."""
    ips, excess = _mean(sums), sums["excess"] / sums["n"]
    variance = sums["square"] / sums["n"] - excess**2
    covariance = sums["cross"] / sums["n"] - ips * excess
    return ips - excess * np.where(variance > 1e-12, covariance / variance, 0.0)


def _doubly_robust(x: Rows, weight: Any) -> Values:
    return {"value": x.v + weight * (x.r - x.q)}


def _sub_gaussian(w: Any, strength: float) -> Any:
    # Only a zero weight at strength 1 makes the divisor 0, and that row must stay at 0.
    return w / np.maximum(1 - strength + strength * w, np.finfo(float).tiny)


def _listwise(click_model: ClickModel) -> Formula:
    """IPS under a click model, as the reward of a whole request."""
    return Formula(
        lambda x, _: {"value": x.w * x.r, "weight": x.opens * np.ones_like(x.w)},
        _ratio,
        "none",
        click_model=click_model,
        per_request=True,
    )


def _normalised(click_model: ClickModel, by_slot: bool) -> Formula:
    """Self-normalised IPS for a whole request: weights average 1 in each slot, or over all."""

    def terms(x: Rows, _: float) -> Values:
        found = {"requests": x.opens * np.ones_like(x.w)}
        for slot in range(x.slots if by_slot else 1):
            here = ((x.slot == slot) | (not by_slot)) * np.ones_like(x.w)
            found |= {f"n {slot}": here, f"w {slot}": here * x.w, f"wr {slot}": here * x.w * x.r}
        return found

    def finish(sums: Values) -> Any:
        slots = [key.removeprefix("n ") for key in sums if key.startswith("n ")]
        parts = (
            np.where(sums[f"n {s}"] > 0, sums[f"n {s}"] * sums[f"wr {s}"] / sums[f"w {s}"], 0)
            for s in slots
        )
        return sum(parts) / sums["requests"]

    return Formula(terms, finish, "none", click_model=click_model, per_request=True)


# The weights at which `lambda: auto` tries to start shrinking, the least biased first.
_CAPS = (1e6, 1000.0, 300.0, 100.0, 50.0, 20.0, 10.0, 5.0, 2.0)

FORMULAS: Mapping[str, Formula] = {
    "replay": Formula(
        lambda x, _: {"value": x.w * x.propensity * x.r, "weight": x.w * x.propensity},
        _ratio,
        "unbounded",
        uses_propensity=True,
    ),
    "ips": Formula(lambda x, _: {"value": x.w * x.r}, _mean, "none"),
    "clipped_ips": Formula(
        lambda x, cap: {"value": np.minimum(x.w, cap) * x.r},
        _mean,
        "shrinks",
        default_lambda=10,
        lambdas=_CAPS,
    ),
    "snips": Formula(lambda x, _: {"value": x.w * x.r, "weight": x.w}, _ratio, "none"),
    "beta_ips": Formula(_beta_terms, _beta_finish, "none"),
    "dm": Formula(lambda x, _: {"value": x.v}, _mean, "unbounded", uses_predictions=True),
    "dr": Formula(lambda x, _: _doubly_robust(x, x.w), _mean, "none", uses_predictions=True),
    "sndr": Formula(
        lambda x, _: {"model": x.v, "value": x.w * (x.r - x.q), "weight": x.w},
        lambda sums: sums["model"] / sums["n"] + _ratio(sums),
        "none",
        uses_predictions=True,
    ),
    "switch_dr": Formula(
        lambda x, cap: _doubly_robust(x, np.where(x.w <= cap, x.w, 0.0)),
        _mean,
        "shrinks",
        uses_predictions=True,
        default_lambda=10,
        lambdas=_CAPS,
    ),
    "dros": Formula(
        lambda x, scale: _doubly_robust(x, scale * x.w / (x.w**2 + scale)),
        _mean,
        "shrinks",
        uses_predictions=True,
        default_lambda=100,
        lambdas=tuple(cap**2 for cap in _CAPS),
    ),
    "sg_ips": Formula(
        lambda x, strength: {"value": _sub_gaussian(x.w, strength) * x.r},
        _mean,
        "shrinks",
        default_lambda=0.01,
        max_lambda=1,
        lambdas=tuple(1 / cap for cap in _CAPS),
    ),
    "sg_dr": Formula(
        lambda x, strength: _doubly_robust(x, _sub_gaussian(x.w, strength)),
        _mean,
        "shrinks",
        uses_predictions=True,
        default_lambda=0.01,
        max_lambda=1,
        lambdas=tuple(1 / cap for cap in _CAPS),
    ),
    "sips": _listwise(WholeList()),
    "iips": _listwise(ITEM_WISE),
    "rips": _listwise(Prefix()),
    "snsips": _normalised(WholeList(), by_slot=False),
    "sniips": _normalised(ITEM_WISE, by_slot=True),
    "snrips": _normalised(Prefix(), by_slot=True),
    "pseudo_inverse": _listwise(PseudoInverse()),
    "item_position": _listwise(PositionBased()),
    "cascade": _listwise(Cascade()),
    "mips": Formula(lambda x, _: {"value": x.w * x.r}, _mean, "none", click_model=ByCategory()),
}


@dataclass(frozen=True)
class Estimator:
    """A formula with its parameter, under the label that it is reported by."""

    label: str
    formula: Formula
    parameter: float = 0.0
    tuned: bool = False

    def __call__(self, rows: Rows) -> Values:
        return self.formula.terms(rows, self.parameter)

    @property
    def click_model(self) -> ClickModel:
        return self.formula.click_model

    @property
    def is_ips(self) -> bool:
        return self.formula is FORMULAS["ips"]

    @property
    def variants(self) -> list["Estimator"]:
        """The estimator itself, or one for each lambda to try, the least biased first."""
        tried = [replace(self, parameter=value) for value in self.formula.lambdas]
        return tried if self.tuned else [self]


def slope(estimates: Mapping[Estimator, Jackknife]) -> Estimator:
    """Choose among variants by SLOPE (Su, Srinath and Krishnamurthy, 2020).

    It shrinks further for as long as the estimate agrees with every less biased one.
    """
    accepted: list[tuple[Estimator, float, float]] = []
    for estimator, estimate in estimates.items():
        value, width = estimate.value, estimate.reach(_SLOPE_ALPHA)
        if any(abs(value - other) > width + _SLOPE_AGREEMENT * its for _, other, its in accepted):
            break
        accepted.append((estimator, value, width))
    return min(accepted, key=lambda each: each[2])[0]


EstimatorSpec = str | CustomEstimator | Mapping[str, Any]


def _formula_of(given: object, find: Finder) -> tuple[str, Formula]:
    if isinstance(given, CustomEstimator):
        return given.name, _custom(given)
    if is_plugin(name := str(given)):
        return name, _custom(load_plugin(name, CustomEstimator, find))  # type: ignore[type-abstract]
    if name not in FORMULAS:
        raise DataError(f"There is no estimator {name!r}. {choices(name, FORMULAS)}")
    return name, FORMULAS[name]


def _custom(plugin: CustomEstimator) -> Formula:
    """A plug-in as a formula. Its bias is unknown, so it is trusted as one that shrinks."""

    def guarded(method: Callable[[Any], Any], argument: object) -> Any:
        try:
            return method(argument)
        except Exception as error:
            raise DataError(f"{plugin.name} failed: {type(error).__name__}: {error}") from error

    def terms_of(x: Rows) -> Values:
        predictions = (x.q, x.v) if plugin.uses_predictions else ()
        # Copies, since the other estimators read the same arrays.
        found = plugin.terms(LoggedRows(*map(np.array, (x.w, x.r, *predictions))))
        return {f"own {key}": np.broadcast_to(each, x.w.shape) for key, each in found.items()}

    def finish(sums: Values) -> Any:
        own = {key.removeprefix("own "): sums[key] for key in sums if key.startswith("own ")}
        return guarded(plugin.finish, {"n": sums["n"], **own})

    return Formula(lambda x, _: guarded(terms_of, x), finish, "shrinks", plugin.uses_predictions)


def parse_estimator(spec: EstimatorSpec, find: Finder = find_installed) -> Estimator:
    """Read "ips", or {"name": "clipped_ips", "lambda": 5, "label": "clip5"}."""
    options = dict(spec) if isinstance(spec, Mapping) else {"name": spec}
    name, formula = _formula_of(options.get("name"), find)
    allowed = ["name", "label"] + (["lambda"] if formula.default_lambda is not None else [])
    for key in options:
        if key not in allowed:
            raise DataError(f"{name} takes no {key!r}. {choices(str(key), allowed)}")
    label = str(options.get("label", name))
    if options.get("lambda") == "auto":
        return Estimator(label, formula, tuned=True)
    parameter: object = options.get("lambda", formula.default_lambda or 1.0)
    if (
        isinstance(parameter, bool)
        or not isinstance(parameter, int | float)
        or not (0 < parameter <= formula.max_lambda and math.isfinite(parameter))
    ):
        limit = f" and at most {formula.max_lambda:g}" if math.isfinite(formula.max_lambda) else ""
        raise DataError(f"lambda of {name} is {parameter!r}, but must be auto or above 0{limit}.")
    return Estimator(label, formula, float(parameter))


def parse_estimators(
    specs: Iterable[EstimatorSpec], find: Finder = find_installed
) -> dict[str, Estimator]:
    parsed: dict[str, Estimator] = {}
    for estimator in (parse_estimator(spec, find) for spec in specs):
        if estimator.label in parsed:
            raise DataError(
                f"Two estimators are labelled {estimator.label!r}. Give each its own `label`."
            )
        if FORMULAS.get(estimator.label, estimator.formula) is not estimator.formula:
            raise DataError(f"The label {estimator.label!r} names another estimator. Change it.")
        parsed[estimator.label] = estimator
    return parsed


def default_estimators(with_predictions: bool) -> list[str]:
    names = ["replay", "ips", "clipped_ips", "snips", "beta_ips"]
    return [*names, "dm", "dr"] if with_predictions else names


IPS, SNIPS = parse_estimator("ips"), parse_estimator("snips")
