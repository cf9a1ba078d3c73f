"""Checks for what was known only after an item was chosen: in scores, and in segments.

The items that production drew at random must not gather in the candidate's best or worst tenth. A
segment that was known only afterwards is recognised by a mean weight above 1.05 in one of its
values, at p < 0.001. It gets no lifts, and with `gate.segments` there is no pass until it is
removed.
"""

from collections.abc import Iterator, Sequence

from evaluation.checks.check import NO_PASS, Bounds, Check
from evaluation.checks.observations import Observation
from evaluation.data.schemas import NUMBERING
from evaluation.data.tables import Table, row_weight
from evaluation.engines import sql
from evaluation.engines.sql import ROW
from evaluation.ope.sensitivity.choices import in_sample
from evaluation.policies.controls import FAVOURITE
from evaluation.stats.clusters import group_of
from evaluation.stats.groups import GROUPS, jackknife_error, tabulated, whole_and_left_out
from evaluation.stats.intervals import critical_value

_ALPHA = 0.0005
# Users are sampled down to about this many rows that production drew.
_DRAWN_ROWS = 10_000
# An item whose value seldom changes has about one.
_VALUES_PER_ITEM = 1.2

SCORES_INDEPENDENT = Check(
    "scores_independent",
    "warning",
    "Score each request with a model and features from before it, or set `trained_until` to when "
    "their data ended.",
    Bounds(most=1.1),
    NO_PASS,
)
_DROP = "Remove it from `logs.segments`: a segment must be known before the item is chosen."
SEGMENT_FIXED = Check("segment_fixed", "warning", _DROP)
SEGMENT_RULE = Check("segment_rule", "warning", _DROP, withholds=NO_PASS)


def scores_independent(logs: Table, scores: Table) -> Iterator[Observation]:
    """Test whether items that production drew at random gather at an end of the candidate's order.

    Weighted by 1 / propensity, each item counts once at most, unless its score knows of the draw.
    """
    drawn = logs.where(f"NOT {FAVOURITE}")
    if not ({"user_id", "request_id", *NUMBERING} & {*scores.keys} and drawn.count()):
        return
    sampled = in_sample(drawn, _DRAWN_ROWS)
    group, times = group_of(logs, GROUPS), row_weight(logs)
    rows = logs.engine.store(f"""
        SELECT {sql.columns([ROW, "item_id", *scores.keys])}, {group} AS abgate_part,
            {times} / propensity AS abgate_weight
        FROM {drawn.view} WHERE {sampled}""")
    merit, by_key = "score" if scores.has("score") else "rank", list(scores.keys)
    near = logs.engine.store(f"""
        SELECT {sql.columns([*by_key, "item_id", merit], "s.")} FROM {scores.view} s
        SEMI JOIN {rows} l ON {sql.join_on(by_key, ("l", logs), ("s", scores))}""")
    key = f"PARTITION BY {sql.columns(by_key)}"
    # Equal scores all take their last place, so that an end never has over its share of items.
    placed = f"""
        SELECT *, ceil(count(*) OVER ({key}) / 10) AS abgate_tenth,
            count(*) OVER ({key} ORDER BY {merit}) AS abgate_up,
            count(*) OVER ({key}) + 1 - rank() OVER ({key} ORDER BY {merit}) AS abgate_down
        FROM {near}"""
    ends = (
        f"sum(CASE WHEN abgate_{way} <= abgate_tenth THEN abgate_weight / abgate_tenth ELSE 0 END)"
        for way in ("up", "down")
    )
    found = logs.engine.rows(f"""
        SELECT abgate_part, {", ".join(ends)}, 0 FROM {rows} l
        JOIN ({placed}) s ON {sql.join_on([*by_key, "item_id"], ("l", logs), ("s", scores))}
        GROUP BY abgate_part
        UNION ALL SELECT {group} AS part, 0, 0, sum({times}) FROM {logs.view} WHERE {sampled}
        GROUP BY part""")
    sums = whole_and_left_out(tabulated(found, GROUPS, 3))
    if not sums[:, 2].all():
        return
    ratios = sums[:, :2] / sums[:, 2:]
    shown = max(ratios[0] - critical_value(GROUPS - 1, _ALPHA) * jackknife_error(ratios))
    statement = f"{scores.title} is not shown to know what production drew."
    if shown > 1:
        statement = (
            f"Items that production drew at random are among the best or the worst tenth in "
            f"{scores.title} {max(ratios[0]):.2g} times as often as chance allows, so its scores "
            "were made with knowledge of this log."
        )
    yield Observation(SCORES_INDEPENDENT, max(shown, 0), statement)


def of_context(logs: Table, segments: Sequence[str]) -> list[str]:
    """The segments that the item shown does not settle, as it does its own category."""

    def follows_item(segment: str) -> bool:
        rows, values, items = logs.engine.row(f"""
            SELECT sum(size), count(*), count(DISTINCT item_id) FROM (
                SELECT item_id, count(*) AS size FROM {logs.view}
                GROUP BY item_id, {sql.column(segment)})""")
        return bool(rows and values - items <= (_VALUES_PER_ITEM - 1) * min(items, rows - items))

    return [each for each in segments if not follows_item(each)]


def moved_segment(segment: str, is_ruled: bool) -> Observation:
    """Report a segment whose share of the rows depends on the policy."""
    statement = (
        f"The candidate changes how many rows each value of {segment} has, so that column depends "
        "on the item shown, and has no lift of its own."
    )
    return Observation(SEGMENT_RULE if is_ruled else SEGMENT_FIXED, 1, statement)
