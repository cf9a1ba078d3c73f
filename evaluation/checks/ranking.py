"""Checks held-out ratings, and a model's recommendations."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from scipy import special

from evaluation.checks.advice import fix_for_list_cells, setting
from evaluation.checks.arrival import profile_arrival
from evaluation.checks.check import (
    NEITHER,
    NO_FAIL,
    NO_PASS,
    Bounds,
    Check,
    Fault,
    Statement,
    enough_coverage,
)
from evaluation.checks.observations import (
    REQUIRED_COLUMNS,
    Observation,
    bad_numbers,
    bad_propensities,
    counted,
    duplicates,
    empty_cells,
    example_values,
    usable,
)
from evaluation.checks.policy import DUPLICATE_ITEMS
from evaluation.data.schemas import PAIR
from evaluation.data.tables import Table
from evaluation.data.top_k import top_k
from evaluation.engines import sql
from evaluation.engines.sql import ROW

MIN_SERVED = 0.95
_ONE_ROW_A_PAIR = (
    "Keep each user's best row for an item. If the file has several models' lists, choose one "
    "with `where`."
)

_SCORE_ALL = "Have each model score every rated pair, with a default where it has no prediction."
CONFLICTING_RATINGS = Fault(
    "conflicting_ratings", "Keep one rating for each pair, such as the latest."
)
IMPLICIT_RATINGS = Check(
    "implicit_ratings",
    "warning",
    "If one of them is the rating, map it with `columns: {rating: your_name}`. If none is, "
    "remove them.",
)
MIN_PROPENSITY_STATED = Statement(
    "min_propensity_stated",
    "Take the least propensity of any pair, rated or not, from what exposed the items. The least "
    "among the ratings is not it. Under `ratings`, add `min_propensity: P`.",
)
RANDOM_ASSIGNMENT = Check(
    "random_assignment",
    "warning",
    "Remove `randomly_assigned`, or keep only the ratings of items that were drawn with equal "
    "chances. For known, unequal chances, give `propensity` and use an `ips_` metric.",
    withholds=NEITHER,
)
TIES = Check("ties", "info", "Give a `rank` with no ties to choose the order yourself.")
CONSTANT_SCORES = Check(
    "constant_scores",
    "warning",
    "Check the export: these lists are ordered by id alone. If that is meant, give a `rank`.",
    Bounds(most=0.01),
)
USERS_SERVED = Check(
    "users_served",
    "warning",
    "Users with no list score 0: recommend for all, and spell each id as the ratings do.",
    Bounds(least=MIN_SERVED),
)
NOTHING_RELEVANT = Check("nothing_relevant", "warning", "trec_eval counts them as 0.")
SCORED_PAIRS = Check("scored_pairs", "critical", _SCORE_ALL, enough_coverage)
UNSCORED_PAIRS = Check("unscored_pairs", "warning", _SCORE_ALL, enough_coverage)
SCORE_SCALE = Check(
    "score_scale", "warning", "For rmse and mae, give predicted ratings as the scores."
)
_LIKE_A_RATING = re.compile(
    r"(rating|star|score|grade|relevance|overall|label|liked?|click(ed)?)s?(:\w+)?$", re.IGNORECASE
)
# Items' shares of the ratings may differ by this much of their mean, as skipped answers make them.
_UNEVEN, _BY_CHANCE = 0.25, 0.001
_MOST_COLUMNS, _MOST_MODELS = 20, 50

ONE_MODEL = Fault("one_model", "Choose one model's lists with `where`.")


def against(role: str, decides: bool, seen: Observation) -> Observation:
    """A flaw makes a model look worse, so it withholds the verdict that goes against that model."""
    verdict = NO_PASS if role == "baseline" else NO_FAIL
    return replace(seen, withholds=verdict if decides else ())


def profile_ratings(ratings: Table) -> list[Observation]:
    profile = profile_arrival(ratings)
    if usable(profile):
        profile += [*empty_cells(ratings, PAIR), *bad_numbers(ratings, ["rating"])]
        profile += bad_propensities(ratings, ["propensity"])
    if usable(profile) and ratings.has("rating"):
        profile.append(duplicates(CONFLICTING_RATINGS, ratings, PAIR, "min(rating) < max(rating)"))
    elif usable(profile):
        others = ", ".join(header for header in ratings.ignored if header)
        statement = f"{ratings.title} has no rating column, so every row counts as relevant."
        unused = (f"columns not used: {others}",) if others else ()
        seen = Observation(IMPLICIT_RATINGS, len(unused), statement, unused)
        if likely := ", ".join(filter(_LIKE_A_RATING.search, ratings.ignored)):
            statement += f" Columns that may be the rating: {likely}."
            seen = replace(seen, statement=statement, withholds=NEITHER)
        profile.append(seen)
    return profile


def min_propensity_stated(stated: float | None, least_seen: float | None) -> Observation:
    """Check that the study states the least propensity, and that no rating has a smaller one."""
    if stated is None:
        statement = (
            "The study does not say how seldom an item can be rated. A loss or a gain on items "
            "that almost never are leaves no rating to weigh."
        )
        return Observation(MIN_PROPENSITY_STATED, 1, statement, withholds=NEITHER)
    # The study may have rounded it.
    is_false = least_seen is not None and least_seen < 0.99 * stated
    statement = f"The study says that every pair had a propensity of {stated:g} or more."
    statement += f" A rating has {least_seen:.3g}." if is_false else ""
    return Observation(MIN_PROPENSITY_STATED, is_false, statement, withholds=NEITHER)


def random_assignment(ratings: Table) -> Observation:
    """Test that items are rated equally often, as those drawn at random are (chi-square)."""
    items, mean, variance = ratings.engine.row(f"""
        SELECT count(*), avg(raters), var_pop(raters)
        FROM (SELECT count(DISTINCT user_id) AS raters FROM {ratings.view} GROUP BY item_id)""")
    spread = max(variance - mean, 0) ** 0.5 / mean
    uneven = spread > _UNEVEN and special.chdtrc(items - 1, items * variance / mean) < _BY_CHANCE
    statement = (
        f"{ratings.title} is said to rate items drawn at random. Beyond chance, their numbers of "
        f"ratings differ by {spread:.0%} of the mean."
    )
    return Observation(RANDOM_ASSIGNMENT, bool(uneven), statement)


def profile_recommendations(lists: Table) -> list[Observation]:
    profile = profile_arrival(lists)
    ordered = lists.has("score") or lists.has("rank")
    statement = f"{lists.title} has {'a' if ordered else 'no'} score or rank column."
    fix = None if ordered else fix_for_list_cells(lists)
    profile.append(Observation(REQUIRED_COLUMNS, not ordered, statement, fix=fix))
    if usable(profile):
        profile += [*empty_cells(lists, PAIR), *bad_numbers(lists, ["score", "rank"])]
        proven = top_k(replace(lists, keys=("user_id",))) is not None
        twice = duplicates(DUPLICATE_ITEMS, lists, PAIR, proven=proven)
        profile.append(_several_models(lists, twice) or replace(twice, fix=_ONE_ROW_A_PAIR))
    return profile


def _several_models(lists: Table, twice: Observation) -> Observation | None:
    """Detect several models' lists in one table, by a repeated item or first rank."""
    if twice.value:
        return _model_column(lists, PAIR)
    if not (lists.ignored and lists.has("rank")):
        return None
    firsts = lists.where(f"rank = (SELECT min(rank) FROM {lists.view})")
    users = lists.engine.value(f"SELECT count(DISTINCT user_id) FROM {firsts.view}")
    return _model_column(firsts, ["user_id"]) if firsts.count() >= 1.5 * users else None


def users_served(lists: Table, ratings: Table) -> Observation:
    """Measure the share of rated users who have a list. A rule's interval allows for the rest."""
    best = top_k(replace(lists, keys=("user_id",)))
    listed = replace(lists, view=best.by_key) if best else lists
    unserved, unrated = _users_beyond(ratings, listed), _users_beyond(listed, ratings)
    users = lists.engine.value(f"SELECT count(DISTINCT user_id) FROM {ratings.view}")
    served = users - unserved.count()
    statement = f"{lists.title} has a list for {served:,} of {counted(users, 'rated user')}."
    examples = tuple(
        f"only {side.title} has {example_values(side, ['user_id'])}"
        for side in (unserved, unrated)
        if served < users and side.count()
    )
    if examples and served < MIN_SERVED * users:
        statement += f" For example, {', and '.join(examples)}."
    return Observation(USERS_SERVED, served / users, statement, examples)


def _users_beyond(table: Table, other: Table) -> Table:
    """The users of `table` whom `other` lacks."""
    on = sql.join_on(["user_id"], ("a", table), ("b", other))
    ours, theirs = (f"(SELECT DISTINCT user_id FROM {each.view})" for each in (table, other))
    query = f"SELECT a.user_id FROM {ours} a ANTI JOIN {theirs} b ON {on}"
    return table.derived(query, table.types_of(["user_id"]))


def scored_pairs(models: Mapping[str, Table], ratings: Table, decides: bool) -> Observation:
    """Measure the share of rated pairs that every model scored, which error metrics use.

    A model could choose its pairs. The comparison is still fair if they are most of the rated
    pairs, and the candidate has scored those that the baseline has.
    """
    pairs = f"(SELECT DISTINCT user_id, item_id FROM {ratings.view}) r"
    joins = "".join(
        f" LEFT JOIN {lists.view} {role} ON {sql.join_on(PAIR, ('r', ratings), (role, lists))}"
        for role, lists in models.items()
    )
    scored = [f"{role}.score IS NOT NULL" for role in models]
    rated, by_all, by_baseline = ratings.engine.row(f"""
        SELECT count(*), count(*) FILTER ({" AND ".join(scored)}),
            count(*) FILTER ({scored[-1]}) FROM {pairs}{joins}""")
    titles = " and ".join(dict.fromkeys(lists.title for lists in models.values()))
    statement = (
        f"Errors are measured on the {by_all:,} of {counted(rated, 'rated pair')} "
        f"({by_all / rated:.1%}) that have a score in {titles}."
    )
    fair = "baseline" in models and by_all >= max(rated / 2, MIN_SERVED * by_baseline)
    check = SCORED_PAIRS if decides and not fair else UNSCORED_PAIRS
    return Observation(check, by_all / rated, statement)


def users_left_out(ratings: Table, relevant_from: float) -> Observation:
    """Count the users with no relevant rating, whom ranking metrics leave out."""
    rating = "rating" if ratings.has("rating") else "1"
    users, none = ratings.engine.row(f"""
        SELECT count(*), count(*) FILTER (best < {sql.number(relevant_from)})
        FROM (SELECT max({rating}) AS best FROM {ratings.view} GROUP BY user_id)""")
    statement = (
        f"{ratings.title}: ranking metrics leave out the {none:,} of {counted(users, 'user')} "
        f"with no rating of {relevant_from:g} or more."
    )
    fix = (
        "trec_eval counts them as 0. To compare with its figures, multiply those here by "
        f"{users - none}/{users}."
    )
    return Observation(NOTHING_RELEVANT, none, statement, fix=fix)


def ties_in(lists: Table) -> tuple[Observation, Observation]:
    """Count tied scores or ranks, and the users for whom all are tied."""
    order = "rank" if lists.has("rank") else "score"
    ties, constant, users = lists.engine.row(f"""
        SELECT sum(items - values), count(*) FILTER (items > 1 AND values = 1), count(*)
        FROM (SELECT count(*) AS items, count(DISTINCT {order}) AS values
            FROM {lists.view} GROUP BY user_id)""")
    statement = f"{lists.title} has {counted(ties, 'tie')} in {order}, broken by item id."
    tied = Observation(TIES, ties, statement)
    statement = f"{lists.title}: every {order} is equal for {constant:,} of {users:,} users."
    return tied, Observation(CONSTANT_SCORES, constant / users, statement)


def score_scale(lists: Table, ratings: Table) -> Observation:
    """Check that the scores are on the scale of the ratings."""
    low, high, mean = lists.engine.row(
        f"SELECT min(score), max(score), avg(score) FROM {lists.view}"
    )
    least, most = ratings.engine.row(f"SELECT min(rating), max(rating) FROM {ratings.view}")
    width = most - least
    unlike = not least <= mean <= most or low < least - width or high > most + width
    probabilities = 0 <= low <= high <= 1 < most / 2
    statement = (
        f"{lists.title}: scores run from {low:.3g} to {high:.3g}, "
        f"and ratings from {least:g} to {most:g}."
    )
    return Observation(SCORE_SCALE, unlike or probabilities, statement)


def _model_column(table: Table, unique: Sequence[str]) -> Observation | None:
    """Find an unused column that tells models apart, since `unique` repeats only across it."""
    if not table.origin:
        return None
    # A column with a value for each row, such as a row number, would tell any rows apart.
    most = min(_MOST_MODELS, table.count() // 2)
    for header in table.ignored[:_MOST_COLUMNS]:
        if header not in table.origin.stored.types:
            continue
        cells = table.origin.stored.select(f"{ROW}, {sql.identifier(header)}::VARCHAR AS model")
        rows = f"{table.view} JOIN {cells} USING ({ROW})"
        found = table.engine.rows(f"SELECT DISTINCT model FROM {rows} ORDER BY 1 LIMIT {most + 1}")
        names = [name for (name,) in found]
        again = f"SELECT 1 FROM {rows} GROUP BY model, {sql.columns(unique)} HAVING count(*) > 1"
        if 1 < len(names) <= most and all(names) and not table.engine.rows(f"{again} LIMIT 1"):
            statement = f"{table.title} has rows for each {header}: {', '.join(names)}."
            where = setting("where", header, names[0])
            fix = f"Keep to one of them: in a study, as in {where} beside the `path`."
            return Observation(ONE_MODEL, len(names), statement, fix=fix)
    return None
