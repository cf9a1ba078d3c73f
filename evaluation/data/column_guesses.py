"""Guesses which of a table's headers are the item, the reward, the propensity and so on."""

import re
from collections.abc import Mapping, Sequence

from evaluation.data.schemas import plain
from evaluation.data.times import as_time
from evaluation.engines import sql
from evaluation.engines.base import Engine, Stored

# What teams call each column, the likeliest first.
COMMON_NAMES = {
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


def header_words(header: str) -> set[str]:
    """Split a header such as userId or user_id into lower-case words."""
    return set(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header).lower()))


def _singular(header: str) -> str:
    return re.sub(r"(?<![si])s(?![a-z])", "", re.sub(r"ies(?![a-z])", "y", header))


def _singular_words(header: str) -> set[str]:
    """Return a header's words in the singular. Fillers such as `was` and `has` are no plurals."""
    return {word if word in _FILLERS.split() else _singular(word) for word in header_words(header)}


def _has_fields(header: str, stored: Stored) -> bool:
    return any(other.startswith(f"{header}.") for other in stored.types)


def _by_spelling(headers: Sequence[str]) -> dict[str, str]:
    """Index headers by their plain spellings, so that items.id and item_id:token match item_id."""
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
    """Map the columns of a table of ratings, or return None if it has any that only a log has."""
    by_plain = _by_spelling(list(stored.types))
    rating = next((by_plain[name] for name in _RATING_NAMES if name in by_plain), None)
    of_log = ("propensity",) if rating else ("propensity", "reward", "request_id", "position")
    if any(guesses[ours] for ours in of_log) or not (guesses["user_id"] and guesses["item_id"]):
        return None
    found = {"user_id": guesses["user_id"], "item_id": guesses["item_id"], "rating": rating}
    return found | ({"timestamp": guesses["timestamp"]} if guesses["timestamp"] else {})


def guess_columns(engine: Engine, stored: Stored) -> dict[str, str | None]:
    """Map each of our columns to the header that seems to be it. No header serves twice."""
    headers = [header for header in stored.types if not _has_fields(header, stored)]
    by_plain = _by_spelling(headers)
    guesses = {
        ours: next((by_plain[n] for n in map(plain, [ours, *names.split()]) if n in by_plain), None)
        for ours, names in COMMON_NAMES.items()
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
