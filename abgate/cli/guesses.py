"""What a log's columns seem to be, and what kind of production made it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from evaluation.data.positions import count_slots, has_lists
from evaluation.data.schemas import plain
from evaluation.data.tables import Table
from evaluation.data.times import as_time
from evaluation.engines import sql
from evaluation.engines.base import Engine, Stored
from evaluation.policies.arms import CERTAIN, MAX_ARMS
from evaluation.policies.controls import FAVOURITE, favourites_in

# What teams call each column, the likeliest first.
USUAL_NAMES = {
    "item_id": "item product_id product sku article_id content_id movie_id action action_id arm",
    "reward": "click clicked is_click is_clicked converted conversion purchased label revenue",
    "propensity": "propensity_score pscore action_prob logging_probability probability prob p",
    "request_id": "request req_id event_id impression_id recommendation_id",
    "user_id": "user uid customer_id member_id visitor_id",
    "position": "slot rank pos",
    "timestamp": "time ts event_time event_timestamp datetime created_at shown_at date",
}
# Failing that, a header with one of these words and otherwise only `_FILLERS`.
_WORDS = {
    "item_id": "item product sku article content movie video listing",
    "reward": "click clicks clicked converted conversion purchase purchased bought reward",
    "propensity": "propensity pscore prob probability",
    "request_id": "request req impression recommendation slate",
    "user_id": "user customer member visitor",
    "position": "position slot pos rank",
}
_FILLERS = (
    "id idx index no num number key uuid hash was is has did got flag shown served logged logging "
    "display displayed recommended rec list in of action item"
)
_RATING_NAMES = ("rating", "star", "relevance", "grade", "overall")
_BUCKET_WORDS = frozenset(("bucket", "arm", "variant", "group", "experiment", "treatment"))


def _words(header: str) -> set[str]:
    return set(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header).lower()))


def _singular(header: str) -> str:
    return re.sub(r"(?<![si])s(?![a-z])", "", re.sub(r"ies(?![a-z])", "y", header))


def _singular_words(header: str) -> set[str]:
    """Fillers stay as they are: "was" and "has" are no plurals."""
    return {word if word in _FILLERS.split() else _singular(word) for word in _words(header)}


def _has_fields(header: str, stored: Stored) -> bool:
    return any(other.startswith(f"{header}.") for other in stored.types)


def _by_spelling(headers: Sequence[str]) -> dict[str, str]:
    """Each header as it is, and failing that as items.id and item_id:token stand for item_id."""
    found: dict[str, str] = {}
    for header in headers:
        found.setdefault(plain(header), header)
    for header in headers:
        found.setdefault(plain(header.partition(":")[0]), header)
    for parts in (2, 1):
        for header in headers:
            found.setdefault(plain("".join(_singular(header).split(".")[-parts:])), header)
    return found


def as_ratings(guesses: Mapping[str, str | None], stored: Stored) -> dict[str, str | None] | None:
    """The columns of a table of ratings, if it has none of those that only a log has."""
    by_plain = _by_spelling(list(stored.types))
    rating = next((by_plain[name] for name in _RATING_NAMES if name in by_plain), None)
    of_log = ("propensity",) if rating else ("propensity", "reward", "request_id", "position")
    if any(guesses[ours] for ours in of_log) or not (guesses["user_id"] and guesses["item_id"]):
        return None
    found = {"user_id": guesses["user_id"], "item_id": guesses["item_id"], "rating": rating}
    return found | ({"timestamp": guesses["timestamp"]} if guesses["timestamp"] else {})


def guess_columns(engine: Engine, stored: Stored) -> dict[str, str | None]:
    """Each of our columns, with the header that seems to be it. No header serves twice."""
    headers = [header for header in stored.types if not _has_fields(header, stored)]
    by_plain = _by_spelling(headers)
    guesses = {
        ours: next((by_plain[n] for n in map(plain, [ours, *usual.split()]) if n in by_plain), None)
        for ours, usual in USUAL_NAMES.items()
    }
    for ours, words in _WORDS.items():
        left = [header for header in headers if header not in guesses.values()]
        fitting = [
            h
            for h in left
            if (own := _singular_words(h.rpartition(".")[2])) & set(words.split())
            and own <= set(f"{words} {_FILLERS}".split())
        ]
        # `arm` is an item to a bandit, but a bucket where the log has a better name for the item.
        if fitting and (guesses[ours] is None or plain(guesses[ours] or "") == "arm"):
            guesses[ours] = fitting[0]
    if guesses["timestamp"] is None:
        times = [
            h for h in stored.types if h not in guesses.values() and _holds_times(engine, stored, h)
        ]
        guesses["timestamp"] = times[0] if len(times) == 1 else None
    return guesses


def _holds_times(engine: Engine, stored: Stored, header: str) -> bool:
    kind, cell = stored.types[header], sql.identifier(header)
    if kind != "VARCHAR":
        return kind.startswith(("TIMESTAMP", "DATE"))
    # Numbers could be epochs, but are more often ids.
    is_time = f"TRY_CAST({cell} AS DOUBLE) IS NULL AND {as_time(cell, kind)} IS NOT NULL"
    view = stored.select(f"{is_time} AS is_time")
    return bool(engine.value(f"SELECT bool_and(is_time) FROM (FROM {view} LIMIT 1000)"))


@dataclass(frozen=True)
class Shape:
    """`explores` is the share of rows that depart from a ranker, if the log has one.

    `arms` is a column that tells fixed traffic from traffic that explores, and `bucket` one that
    is only named like it. `covers_uniform`: the log can judge showing every item equally often.
    `conditional`: a slot's propensity is given the slots before it.
    """

    slots: int = 1
    explores: float | None = None
    arms: str | None = None
    bucket: str | None = None
    covers_uniform: bool = False
    conditional: bool = False


def shape_of(logs: Table, others: Mapping[str, str], min_ess: float) -> Shape:
    """`logs` must be sound. `others` has each of its other columns' header, by its name there."""
    slots = count_slots(logs) if has_lists(logs) else 1
    if logs.has("conditional_propensity"):
        return Shape(slots, conditional=True)
    named_first = sorted(others, key=lambda name: not _words(others[name]) & _BUCKET_WORDS)
    if arms := next((name for name in named_first if _splits_traffic(logs, name)), None):
        return Shape(slots, logs.count(f"NOT {CERTAIN}") / logs.count(), arms=others[arms])
    bucket = next((header for header in others.values() if _words(header) & _BUCKET_WORDS), None)
    if favourites_in(logs).make_a_ranker:
        return Shape(slots, logs.count(f"NOT {FAVOURITE}") / logs.count(), bucket=bucket)
    weight = f"least(1 / propensity, 1e100) / (SELECT count(DISTINCT item_id) FROM {logs.view})"
    mean, ess = logs.engine.row(
        f"SELECT avg(w), sum(w) * sum(w) / sum(w * w) FROM (SELECT {weight} AS w FROM {logs.view})"
    )
    return Shape(slots, bucket=bucket, covers_uniform=abs(mean - 1) < 0.05 and ess >= min_ess)


def _splits_traffic(logs: Table, name: str) -> bool:
    if not 0 < logs.count(CERTAIN) < logs.count():
        return False
    certain = logs.engine.rows(
        f"SELECT avg(({CERTAIN})::DOUBLE) FROM {logs.view} "
        f"GROUP BY {sql.column(name)} LIMIT {MAX_ARMS + 1}"
    )
    return len(certain) <= MAX_ARMS and {share for (share,) in certain} == {0, 1}
