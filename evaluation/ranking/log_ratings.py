"""Ratings from a log's own rewards.

A pair's propensity is the logged one times the position bias. That overweights an item that
production may show in more positions than another. If no rule is on a log column, that log need not
have propensities.
"""

from collections.abc import Sequence
from dataclasses import replace

from evaluation.data.positions import by_slot
from evaluation.data.tables import Table
from evaluation.engines.sql import ROW
from evaluation.stats.clusters import group_of


def ratings_from(logs: Table, curve: Sequence[float] | None) -> Table:
    """Rate each pair by its best reward, with a propensity for its exposure and position."""
    factors = _factors(logs, curve)
    view = logs.engine.view(f"""
        SELECT min({ROW}) AS {ROW}, user_id, item_id, max(reward) AS rating,
            1 / {_weight(factors)} AS propensity
        FROM {logs.view} WHERE user_id IS NOT NULL GROUP BY user_id, item_id""")
    types = logs.types_of(["user_id", "item_id"]) | {"rating": "DOUBLE"}
    types |= {"propensity": "DOUBLE"} if factors else {}
    return replace(logs, view=view, types=types, missing={}, ignored=())


def replicate_weights(logs: Table, curves: Sequence[Sequence[float]]) -> str:
    """A view of each pair's weight under each curve, which is 0 in the group that it left out."""
    group = f"min({group_of(logs, len(curves))})"
    weights = ", ".join(
        f"({group} != {n})::DOUBLE * {_weight(_factors(logs, curve))} AS weight{n}"
        for n, curve in enumerate(curves)
    )
    return logs.engine.view(
        f"SELECT user_id, item_id, {weights} FROM {logs.view} GROUP BY user_id, item_id"
    )


def _factors(logs: Table, curve: Sequence[float] | None) -> list[str]:
    """SQL for the parts of a row's propensity."""
    factors = ["propensity"] if logs.has("propensity") else []
    if curve:
        factors.append(by_slot(logs, (value / max(curve) for value in curve)))
    if logs.has("sampling_weight"):
        factors.append("(1 / sampling_weight)")
    return factors


def _weight(factors: Sequence[str]) -> str:
    """Every click adds its own weight, so a pair that is shown twice as often is not doubled."""
    weight = f"1 / ({' * '.join(factors) or 1})"
    return f"coalesce(sum({weight}) FILTER (reward > 0), sum({weight}))"
