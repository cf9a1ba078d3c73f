"""Turns a ranker's scores into what to show and the exact propensities to log. Needs only numpy."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from evaluation.errors import DataError

Item = TypeVar("Item", bound=Hashable)
Array = NDArray[np.float64]

# An item this far below another, in logits, precedes it less than once in 10^17.
_DECISIVE_GAP = 40.0
# An integral stops where e to the minus this much of it is left.
_NEGLIGIBLE = 25.0
# The hazard at which a clock has surely rung.
_LONG_RUNG = 700.0
_SHORT_LIST = 12
# Few enough to stay in the processor's cache.
_CELLS_AT_ONCE = 25_000


@dataclass(frozen=True)
class Shown(Generic[Item]):
    """One row to log. `propensity` is the probability of this item at this position (from 1).

    `prefix_propensity` is the probability of the whole list up to and including this position.
    """

    item_id: Item
    position: int
    propensity: float
    prefix_propensity: float


def explore(
    scores: Mapping[Item, float],
    *,
    epsilon: float = 0.0,
    temperature: float | None = None,
    k: int = 1,
    rng: np.random.Generator | None = None,
    shortlist: int | None = None,
) -> list[Shown[Item]]:
    """Choose `k` of the scored items.

    With probability `epsilon` the list is uniformly random. Otherwise it is the top k or, given a
    `temperature`, drawn in turn by softmax(score / temperature), which is Plackett-Luce.

    Args:
        scores: Each item that may be shown, after every filter, with its score.
        epsilon: The share of calls that get a random list.
        temperature: How far a draw strays from the best scores.
        k: The length of the list.
        rng: For tests. Leave it out in production.
        shortlist: Only this many of the best items may be shown, even in a random list. A short
            one costs less and gives answers sooner, but only for candidates that stay within it.

    Raises:
        DataError: A score is not finite, or nothing explores.

    >>> explore({"boots": 2.1, "hat": 0.4}, epsilon=0.1, rng=np.random.default_rng(0))
    [Shown(item_id='boots', position=1, propensity=0.95..., prefix_propensity=0.95...)]
    """
    _check(scores, epsilon, temperature, k)
    if shortlist is not None and shortlist < k:
        raise DataError(f"shortlist is {shortlist}, but must be at least k, which is {k}.")
    rng = rng or np.random.default_rng()
    # Ties break by id as text, descending, as they do everywhere in this package.
    items = sorted(scores, key=lambda item: (scores[item], str(item)), reverse=True)[:shortlist]
    ranked = np.array([scores[item] for item in items], dtype=float)
    if rng.random() < epsilon:
        shown = rng.permutation(len(items))[:k]
    elif temperature is None:
        shown = np.arange(k)
    else:
        shown = np.argsort(-(_logits(ranked, temperature) + rng.gumbel(size=len(items))))[:k]

    marginal, prefix = _list_probabilities(ranked, shown, epsilon, temperature)
    return [Shown(items[shown[n]], n + 1, float(marginal[n]), float(prefix[n])) for n in range(k)]


def _list_probabilities(
    ranked: Array, shown: NDArray[np.intp], epsilon: float, temperature: float | None
) -> tuple[Array, Array]:
    """Return the probability of each shown item in its position, and of each prefix of the list."""
    positions = np.arange(len(shown))
    if temperature is None:
        marginal = (shown == positions).astype(float)
        prefix = np.cumprod(marginal)
    else:
        marginal = slot_probabilities(ranked[None], len(shown), temperature)[0, shown, positions]
        prefix = prefix_probabilities(ranked[None], shown[None], temperature)[0]
    marginal = (1 - epsilon) * marginal + epsilon / len(ranked)
    prefix = (1 - epsilon) * prefix + epsilon * np.cumprod(1 / (len(ranked) - positions))
    return np.minimum(marginal, 1), np.minimum(prefix, 1)


def _check(scores: Mapping[Any, float], epsilon: float, temperature: float | None, k: int) -> None:
    if not 0 <= epsilon <= 1:
        raise DataError(f"epsilon is {epsilon}, but must be from 0 to 1.")
    if temperature is None and epsilon == 0:
        raise DataError("Give an epsilon above 0 or a temperature: without one, nothing explores.")
    if temperature is not None and not 0 < temperature < math.inf:
        raise DataError(f"temperature is {temperature}, but must be above 0.")
    if not 1 <= k <= len(scores):
        raise DataError(f"k is {k}, but must be from 1 to the {len(scores)} items scored.")
    for item, score in scores.items():
        if not math.isfinite(score):
            raise DataError(f"The score of {item!r} is {score}, but must be a finite number.")


def _logits(ranked: Array, temperature: float) -> Array:
    gaps = np.minimum(-np.diff(ranked, prepend=ranked[..., :1]) / temperature, _DECISIVE_GAP)
    logits: Array = -np.cumsum(gaps, axis=-1)
    return logits


def prefix_probabilities(ranked: Array, shown: NDArray[np.intp], temperature: float) -> Array:
    """Return the Plackett-Luce probability of each prefix of each list, by request and slot.

    `shown` has indexes into `ranked`, whose scores are best first. An index of -1 is an item that
    cannot be drawn, and ends the list.
    """
    logits, drawn = _logits(ranked, temperature), np.minimum.accumulate(shown, axis=1) >= 0
    own = np.where(drawn, np.take_along_axis(logits, shown, axis=1), -np.inf)
    logits[np.nonzero(drawn)[0], shown[drawn]] = -np.inf
    others = np.logaddexp.reduce(logits, axis=1, keepdims=True)
    remaining = np.logaddexp(np.logaddexp.accumulate(own[:, ::-1], axis=1)[:, ::-1], others)
    prefixes: Array = np.exp(np.cumsum(own - np.where(drawn, remaining, 0), axis=1))
    return prefixes


def slot_probabilities(ranked: Array, slots: int, temperature: float) -> Array:
    """Return the Plackett-Luce probability of each item in each slot, by request, item and slot.

    Each request's scores are best first.

    Plackett-Luce is a race of exponential clocks with rates exp(logit). An item is n-th if
    n - 1 others rang before it, which is an integral over its own time. On a grid of log time
    the trapezoid rule gives that integral to about ten digits.
    """
    logits = _logits(ranked, temperature)
    logits -= np.log(np.exp(logits).sum(axis=1, keepdims=True))
    if slots == 1:
        return np.exp(logits)[..., None]
    requests, items = logits.shape
    probabilities, filled = np.zeros((requests, items, slots)), min(slots, items)
    ends = _end_times(logits, filled)
    # Requests that need as long a grid go together.
    order, start = np.argsort(-ends), 0
    while start < requests:
        times, weights = _grid(ends[order[start]], filled)
        count = -(-_CELLS_AT_ONCE // (len(times) * filled))
        some = order[start : (start := start + count)]
        probabilities[some, :, :filled] = _race(logits[some].T, filled, times, weights).T
    return probabilities


def _end_times(logits: Array, slots: int) -> Array:
    """Return the log time by which each request's slots are almost surely filled.

    Until then, all but a few of the best m items must still be silent, for every m.
    """
    items = logits.shape[1]
    if items == slots:
        return np.asarray(np.log(_NEGLIGIBLE) - logits[:, -1])
    silent = np.arange(1, items - slots + 1)
    ways = np.cumsum(np.log((silent + slots - 1) / silent))
    return np.asarray((np.log((ways + _NEGLIGIBLE) / silent) - logits[:, slots:]).min(axis=1))


def _grid(end: float, slots: int) -> tuple[Array, Array]:
    """Return the quadrature's log times and weights. Steps are wider where little happens."""
    step = min(0.75 / math.sqrt(slots), 0.3)
    even = np.arange(-5.1, end + step, step)
    stretch = np.exp(-2 - even)
    return even - stretch, step * (1 + stretch)


def _race(logits: Array, slots: int, times: Array, weights: Array) -> Array:
    """Integrate the race of clocks into probabilities by slot, item and request.

    `rung[c]` is the probability, by request and time, that exactly c of some items have rung.
    """
    found = np.empty((slots, *logits.shape))
    # No weak item's clock gets this far, and a strong one's has long rung.
    hazards = np.exp(np.minimum(logits[..., None] + times, math.log(_LONG_RUNG)))
    # An item can be taken back out of a count without losing digits if enough are stronger.
    stronger = slots if slots <= _SHORT_LIST else 2 * slots
    strong, weak = hazards[:stronger], hazards[stronger:]
    odds = np.expm1(weak)
    rung = np.zeros((slots, *hazards.shape[1:]))
    rung[0] = np.exp(-weak.sum(axis=0))
    for each in odds:
        rung[1:] += each * rung[:-1]
    silent, ringing = np.exp(-strong), -np.expm1(-strong)
    # The count of all items comes first, and then the count without each strong one so far.
    counts = np.empty((len(strong) + 1, *rung.shape))
    counts[0] = rung
    for item in range(len(strong)):
        counts[item + 1], others = counts[0], counts[: item + 1]
        moved = others[:, :-1] * ringing[item]
        others *= silent[item]
        others[:, 1:] += moved
    found[:, :stronger] = np.einsum("icrt,irt->cir", counts[1:], strong * silent * weights)
    for first in range(0, len(weak), slots):
        part = slice(first, first + slots)
        rates, others = weak[part] * weights, np.zeros_like(weak[part])
        for slot in range(slots):
            others *= odds[part]
            np.subtract(counts[0, slot], others, out=others)
            found[slot, stronger:][part] = np.einsum("irt,irt->ir", others, rates)
    return np.maximum(found, 0)
