"""How far the totals move under variants of a click model: its replicates and its alternatives.

Mostly, only rows with a reward add to a total, so this reads a small part of the log.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from evaluation.data.groupings import Grouping
from evaluation.data.joins import ONE, Joined, joins_of
from evaluation.engines import sql
from evaluation.errors import Unavailable
from evaluation.ope.click_models.base import ClickModel, Weights
from evaluation.ope.comparison import ROLES, Role
from evaluation.ope.summaries import Group
from evaluation.ope.weighing import Weighing
from evaluation.stats.intervals import Array

# What each policy earns more than under the model itself. None if the variant has no weights.
Change = Mapping[Role, float] | None


@dataclass(frozen=True)
class Variations:
    """`changes` is by cell, variant and role. `cells` has each cell's place in each grouping."""

    groupings: Sequence[Grouping]
    cells: Array
    changes: Array

    def within(self, group: Group | None = None) -> list[Change]:
        """For each variant, in the whole log or in one group."""
        counted = np.ones(len(self.cells))
        if group:
            grouping, place = group
            places = self.cells[:, self.groupings.index(grouping)].astype(int)
            counted = places == place if isinstance(place, int) else np.array(place)[places]
        return [
            None if np.isnan(each).any() else dict(zip(ROLES, each.tolist(), strict=True))
            for each in np.tensordot(counted, self.changes, 1)
        ]


def variations(
    weighing: Weighing,
    model: ClickModel,
    variants: Sequence[ClickModel],
    column: str,
    groupings: Sequence[Grouping] = (),
) -> Variations:
    logs, metric, name = weighing.logs, weighing.metrics[column], sql.column(column)
    # The noise that a dense metric's level puts on a change would swamp it.
    variate = metric.variate.value if metric.variate and metric.is_dense else None

    def earned(weights: Weights, blind: str | None) -> Joined:
        used, value = [weights.weight], f"{weights.weight.value} * l.{name}"
        if blind:
            value = f"({value} + (1 - {weights.weight.value}) * {blind})"
        if variate:
            used, value = [*used, variate], f"({value} - {variate.value} * {weights.mass.value})"
        return Joined(f"{(weights.impressions(logs) or ONE).value} * {value}", joins_of(used))

    weighted = [weighing.weights[model], *(each.weigh(weighing.comparison) for each in variants)]
    blinds = [each.blind_reward(logs) for each in (model, *variants)]
    terms = {
        (n, place): earned(each[role], blinds[n])
        for n, each in enumerate(weighted)
        if not isinstance(each, Unavailable)
        for place, role in enumerate(ROLES)
    }
    counted = "true" if variate or any(blinds) else f"{name} != 0"
    named = {sql.column(f"abgate: earned {n}"): each.value for n, each in enumerate(terms.values())}
    # Not a view, which the engine would have to plan twice.
    rows = f"""
        SELECT l.*, {", ".join(f"{value} AS {name}" for name, value in named.items())}
        FROM {logs.view} l {joins_of(terms.values())}"""
    selected = [f"{each.index.value} AS cell{n}" for n, each in enumerate(groupings)]
    selected += (f"coalesce(sum({each}), 0)" for each in named)
    found = logs.engine.rows(f"""
        SELECT {", ".join(selected)} FROM ({rows}) WHERE {counted} GROUP BY ALL""")
    table = np.array(found, float).reshape(len(found), len(selected))
    totals = np.full((len(table), len(weighted), len(ROLES)), np.nan)
    totals[:, *np.array(list(terms)).T] = table[:, len(groupings) :]
    return Variations(groupings, table[:, : len(groupings)], totals[:, 1:] - totals[:, :1])
