"""The ways to weigh a logged row. Each trades an assumption for smaller weights."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

from evaluation.data.joins import Joined, Joins
from evaluation.data.positions import (
    MAX_SLOTS,
    by_slot,
    count_slots,
    has_lists,
    is_cut_short,
    over_request,
    reach_of,
    request_keys,
    request_of,
    slot_of,
)
from evaluation.data.tables import Table
from evaluation.engines import sql
from evaluation.engines.sql import ROW
from evaluation.errors import Unavailable
from evaluation.ope.cascade import fit_cascade
from evaluation.ope.cells import by_attention, by_category, with_categories
from evaluation.ope.contest import Contest
from evaluation.ope.estimators import Weighting
from evaluation.ope.support import Cells
from evaluation.policies.arms import CERTAIN
from evaluation.policies.policy import Policy, prefix_probability, probability

NO_LISTS = Unavailable(
    f"It needs a request_id and a position from 1 to {MAX_SLOTS} in every row of the log."
)
NEEDS_BOTH_LISTS = Unavailable(
    "It needs the lists of both sides: a candidate that is not a column, and a `logging_policy`, "
    "`arms.policies` or `baseline.policy`."
)


@dataclass(frozen=True)
class Weights:
    """One policy's weight for log row `l`. `cells` tell its support, where they can.

    `mass` turns the SQL of the weight into that of a value whose mean is 1 if there is support,
    where the weight itself is not that.
    """

    weight: Joined
    cells: Cells | None = None
    mass: Callable[[str], str] | None = None


Weigher = Callable[[Contest, Policy, str], Weights | Unavailable]


def by_item(contest: Contest, policy: Policy, alias: str) -> Weights:
    chance = probability(contest.logs, policy, alias)
    weight = Joined(f"{chance.value} / l.propensity", chance.joins)
    return Weights(weight, _cells(contest.logs, policy, contest.setting.logger))


def prefix_propensity(contest: Contest, alias: str) -> Joined | None:
    logs, logger = contest.logs, contest.setting.logger
    if logs.has("prefix_propensity"):
        return Joined("l.prefix_propensity")
    return prefix_probability(logs, logger, alias) if logger else None


def _cells(logs: Table, policy: Policy, logger: Policy | None, exact: bool = True) -> Cells | None:
    known = logger if logger and logger.tables else None
    return Cells(logs, policy, known, exact) if policy.tables else None


def _ratio(ours: Joined, theirs: Joined) -> Joined:
    return Joined(f"{ours.value} / {theirs.value}", ours.joins + theirs.joins)


def _by_row(logs: Table, value: Joined, alias: str) -> Joined:
    """The value worked out in a query of its own, so that a window may be taken over it."""
    rows = f"SELECT l.{ROW} AS logged, {value.value} AS value FROM {logs.view} l {value.joins}"
    join = f"JOIN ({rows}) {alias} ON {alias}.logged = l.{ROW}"
    return Joined(f"{alias}.value", Joins((join,)))


def _prefix(contest: Contest, policy: Policy, alias: str) -> Weights | Unavailable:
    logs, logger = contest.logs, contest.setting.logger
    ours, theirs = prefix_probability(logs, policy, alias), prefix_propensity(contest, f"{alias}_m")
    if ours is None or theirs is None or policy.answered:
        return Unavailable(
            "It needs each policy's chance of the list so far: `prefix_propensity` or `scores` for "
            "the log, and for the others a `prefix_column`, scores or a deterministic list."
        )
    # Only a logger that draws whole lists is known to be able to draw any list of its items.
    draws_lists = logger and any(part.prefix and not part.deterministic for part in logger.parts)
    cells = _cells(logs, policy, logger if draws_lists else None, exact=False)
    if not is_cut_short(logs):
        return Weights(_ratio(ours, theirs), cells)
    # Where a list ends depends on what was in it. Only with its last weight carried on through
    # the slots that were not logged is the mean still 1.
    slot = slot_of(logs, "l.position")
    is_last = f"{slot} = max({slot}) {over_request(logs)}"
    rows = f"CASE WHEN {is_last} THEN {count_slots(logs)} - {slot} ELSE 1 END"
    return Weights(_ratio(ours, theirs), cells, lambda weight: f"1 + ({weight} - 1) * {rows}")


def _slate(contest: Contest, policy: Policy, alias: str) -> Weights | Unavailable:
    logs = contest.logs
    if logs.has("slate_propensity") and policy.slate:
        weights = Weights(Joined(f"{policy.slate} / l.slate_propensity"))
    elif logs.has("slate_propensity") and policy.deterministic and not policy.answered:
        each = probability(logs, policy, alias)
        whole = f"min({each.value}) {over_request(logs)} / l.slate_propensity"
        weights = Weights(Joined(whole, each.joins))
    elif isinstance(prefix := _prefix(contest, policy, alias), Unavailable):
        return Unavailable(
            f"{prefix.reason} `slate_propensity` with a `slate_column` will also do."
        )
    else:
        each = _by_row(logs, prefix.weight, alias)
        last = f"arg_max({each.value}, {slot_of(logs, 'l.position')}) {over_request(logs)}"
        weights = Weights(Joined(last, each.joins), prefix.cells)
    if not is_cut_short(logs):
        return weights
    rows = f"{count_slots(logs)} / count(*) {over_request(logs)}"
    return replace(weights, mass=lambda weight: f"1 + ({weight} - 1) * {rows}")


def _slots(contest: Contest, policy: Policy, alias: str) -> Weights:
    logs, items = contest.logs, by_item(contest, policy, alias)
    each = items.weight
    if policy.answered:
        answered = Joined(f"CASE WHEN {policy.answered} THEN {each.value} ELSE 1 END", each.joins)
        each = _by_row(logs, answered, alias)
    weight = Joined(f"1 + sum({each.value} - 1) {over_request(logs)}", each.joins)
    return Weights(weight, _cells(logs, policy, contest.setting.logger, exact=False))


def _examination(contest: Contest, policy: Policy, alias: str) -> Weights | Unavailable:
    """The attention that the policy gives the item, in any slot, over what production gave it."""
    logs, curve, logger = contest.logs, contest.setting.curve, contest.setting.logger
    if not (curve and policy.tables) or _falls_back_by_position(policy):
        return Unavailable("It needs `logs.position_bias`, and a policy that is not a column.")
    reach = reach_of(logs)
    attention = [value * share for value, share in zip(curve.values, reach, strict=False)]
    here = by_slot(logs, curve.values, "l.position")
    policy = by_attention(logs, policy, attention)
    if logger and logger.tables:
        logger = by_attention(logs, logger, attention)
        theirs = probability(logs, logger, f"{alias}_m")
    else:
        theirs = Joined(f"({here} * {_slots_like(logs, reach)} / {sql.number(sum(attention))})")
    mean = sql.number(sum(attention) / sum(reach))
    weight = _ratio(probability(logs, policy, alias), theirs)
    return Weights(weight, _cells(logs, policy, logger), lambda each: f"{each} * {here} / {mean}")


def _slots_like(logs: Table, reach: list[float]) -> str:
    """SQL for how often the item is logged, if each slot that explores were like this row's.

    So each such slot gives an estimate of its own, and they are averaged. An item in a slot that
    is fixed for the request is measured there alone.
    """
    total = sql.number(sum(reach))
    if not logs.count(CERTAIN):
        return f"(l.propensity * {total})"
    own = by_slot(logs, reach, "l.position")
    fixed = f"CASE WHEN l.{CERTAIN} THEN {own} ELSE 0 END"
    same_item = f"OVER (PARTITION BY {sql.columns([*request_keys(logs), 'item_id'], 'l.')})"
    return f"""CASE WHEN l.{CERTAIN} THEN sum({fixed}) {same_item}
        WHEN sum({fixed}) {same_item} > 0 THEN {sql.number(1e300)}
        ELSE l.propensity * ({total} - sum({fixed}) {over_request(logs)}) END"""


def _cascade(contest: Contest, policy: Policy, alias: str) -> Weights | Unavailable:
    if not policy.tables or _falls_back_by_position(policy):
        return NEEDS_BOTH_LISTS
    if isinstance(cascade := fit_cascade(contest), Unavailable):
        return cascade
    logs, logger, attention = contest.logs, contest.setting.logger, cascade.attention(policy)
    policy = by_attention(logs, policy, attention)
    share = probability(logs, policy, alias)
    exposure = cascade.exposure / sum(attention)
    weight = _ratio(share, Joined(f"(l.propensity * {cascade.of_row(exposure)})"))
    to_mass = cascade.of_row(exposure / cascade.presence)
    cells = _cells(logs, policy, logger)
    cells = cells and replace(cells, scale=float(exposure[0, 0]))
    return Weights(weight, cells, lambda each: f"{each} * {to_mass}")


def _falls_back_by_position(policy: Policy) -> bool:
    """Then only some of a list may be known."""
    return policy.answered is not None and sql.column("position") in policy.answered


def _category(contest: Contest, policy: Policy, alias: str) -> Weights | Unavailable:
    logs, setting = contest.logs, contest.setting
    logger = setting.logger if setting.logger and setting.logger.tables else None
    logged = logs.has("category_propensity")
    if not (setting.items and setting.category and policy.tables and (logger or logged)):
        return Unavailable(
            "It needs `items.category`, a policy table, and either `logging_policy` or a "
            "`category_propensity` column in the log."
        )
    coarse = partial(by_category, items=setting.items, category=setting.category)
    rows = with_categories(logs, setting.items, setting.category)
    policy, logger = coarse(policy), coarse(logger) if logger else None
    theirs = Joined("l.category_propensity")
    if logger and not logged:
        theirs = probability(rows, logger, "m")
    weight = _by_row(rows, _ratio(probability(rows, policy, "p"), theirs), alias)
    return Weights(weight, _cells(rows, policy, logger))


@dataclass(frozen=True)
class Scheme:
    """`item_wise` weights take a slot's reward not to depend on the other items of its list.

    The rows of a list that is `weighed_whole` share one weight, so they are one piece of evidence.
    """

    weigher: Weigher
    assumption: str
    item_wise: bool = True
    needs_lists: bool = True
    needs_every_row: bool = False
    weighed_whole: bool = False

    def lack(self, logs: Table) -> Unavailable | None:
        if self.needs_lists and not has_lists(logs):
            return NO_LISTS
        if not self.needs_every_row:
            return None
        gaps = f"GROUP BY {request_of(logs)} HAVING count(*) <= max({slot_of(logs)})"
        if logs.engine.rows(f"SELECT 1 FROM {logs.view} {gaps} LIMIT 1"):
            return Unavailable(
                "It needs every row of each list, but some requests lack a position."
            )
        return None


SCHEMES: Mapping[Weighting, Scheme] = {
    "item": Scheme(
        by_item,
        "An item's reward depends on its position, but not on the rest of the list.",
        needs_lists=False,
    ),
    "category": Scheme(
        _category, "An item affects the reward only through its category.", needs_lists=False
    ),
    "examination": Scheme(
        _examination,
        "A reward is the item's appeal times its position's weight on the given curve.",
    ),
    "slots": Scheme(
        _slots,
        "A list's reward is a sum over its slots, and production fills each independently.",
        needs_every_row=True,
        weighed_whole=True,
    ),
    "cascade": Scheme(
        _cascade,
        "Users read from the top, and an item affects those below it only by ending the visit.",
        item_wise=False,
        needs_every_row=True,
    ),
    "prefix": Scheme(
        _prefix,
        "Users read from the top, so an item's reward does not depend on those below it.",
        item_wise=False,
        needs_every_row=True,
    ),
    "slate": Scheme(
        _slate,
        "Nothing is assumed of how the items in a list interact.",
        item_wise=False,
        needs_every_row=True,
        weighed_whole=True,
    ),
}
