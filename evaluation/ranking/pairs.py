"""Metrics of the scores of rated pairs, over the pairs that every model scored."""

from collections.abc import Mapping

from evaluation.data.schemas import PAIR
from evaluation.data.tables import Table
from evaluation.engines import sql
from evaluation.errors import Unavailable
from evaluation.ranking.kinds import ErrorKind
from evaluation.ranking.ratings import Ratings
from evaluation.ranking.scores import Scores

_NO_PAIRS = Unavailable("No rated pair has a score from every model compared.")
# One confident mistake must not make the mean infinite.
_LEAST_PROBABILITY = 1e-15


def errors(ratings: Ratings, kind: ErrorKind, models: Mapping[str, Table]) -> Scores | Unavailable:
    """Sum each user's prediction errors, for each model."""
    weight = "weight" if kind.weighted else "1::DOUBLE"
    each = {role: _error(ratings, kind, role) for role in models}
    sums = "".join(
        f", sum({weight} * pow({error}, {kind.power})) AS {role}" for role, error in each.items()
    )
    found = ratings.table.engine.arrays(f"""
        SELECT user_number, sum({weight}) AS total,
            max(greatest(0, {", ".join(each.values())})) AS worst{sums}
        FROM {_scored(ratings, models)} GROUP BY user_number ORDER BY user_number""")
    if not len(users := found["user_number"]):
        return _NO_PAIRS
    worst = max(found["worst"].max(), 1 if kind.of_probability else ratings.most - ratings.least)
    return Scores.of(
        ratings.user_ids[users],
        {role: (found[role], found["total"]) for role in models},
        span=(0.0, float(worst**kind.power)),
        power=kind.power,
        heaviest=ratings.heaviest if kind.weighted else 1.0,
        pooled=kind.pooled,
    )


def _error(ratings: Ratings, kind: ErrorKind, role: str) -> str:
    if not kind.of_probability:
        return f"abs({role}_score - rating)"
    probability = f"CASE WHEN {_relevant(ratings)} THEN {role}_score ELSE 1 - {role}_score END"
    return f"-ln(greatest({probability}, {sql.number(_LEAST_PROBABILITY)}))"


def auc(ratings: Ratings, models: Mapping[str, Table]) -> Scores | Unavailable:
    """Compute AUC, with each user's part in it for the standard error.

    A pair's placement is the share of the other class that it is rightly ordered with. Summed by
    user, placements give the error (DeLong and others, 1988; Obuchowski, 1997).
    """
    engine = ratings.table.engine
    pairs = engine.store(
        f"SELECT *, ({_relevant(ratings)})::INT::DOUBLE AS good FROM {_scored(ratings, models)}"
    )
    count, good = engine.row(f"SELECT count(*), sum(good) FROM {pairs}")
    if not count:
        return _NO_PAIRS
    if not 0 < good < count:
        return Unavailable(
            "It needs scored pairs that are relevant and others that are not. Where every rated "
            "pair is relevant, use auc@k."
        )
    # The two classes weigh the same, and a pair 1 on average.
    weight = f"{count} / 2 / CASE WHEN good = 1 THEN {good} ELSE {count - good} END"
    sums, joins = "", ""
    for n, role in enumerate(models):
        placement = f"CASE WHEN good = 1 THEN below{n} / {count - good} ELSE above{n} / {good} END"
        sums += f", sum({weight} * {placement}) AS {role}"
        joins += f"""
            JOIN (SELECT {role}_score,
                    sum(bads) OVER (ORDER BY {role}_score) - bads / 2 AS below{n},
                    sum(goods) OVER (ORDER BY {role}_score DESC) - goods / 2 AS above{n}
                FROM (SELECT {role}_score, sum(good) AS goods, sum(1 - good) AS bads
                    FROM {pairs} GROUP BY ALL)) USING ({role}_score)"""
    found = engine.arrays(f"""
        SELECT user_number, sum({weight}) AS total{sums} FROM {pairs}{joins}
        GROUP BY user_number ORDER BY user_number""")
    total, terms = found["total"], {}
    for role in models:
        # Each comparison is in two placements, so a user moves AUC twice as far as their mean.
        terms[role] = 2 * found[role] - total * found[role].sum() / total.sum(), total
    users, heaviest = ratings.user_ids[found["user_number"]], count / 2 / min(good, count - good)
    return Scores.of(users, terms, span=(0.0, 1.0), heaviest=float(heaviest), pooled=True)


def _relevant(ratings: Ratings) -> str:
    return f"rating >= {sql.number(ratings.relevance_threshold())}"


def _scored(ratings: Ratings, models: Mapping[str, Table]) -> str:
    scores = "".join(f", {role}.score AS {role}_score" for role in models)
    joins = "".join(
        f" JOIN {model.view} {role} ON {sql.join_on(PAIR, ('r', ratings.table), (role, model))}"
        for role, model in models.items()
    )
    return f"(SELECT r.user_number, r.rating, r.weight{scores} FROM {ratings.table.view} r{joins})"
