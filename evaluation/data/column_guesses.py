"""Guesses from names and contents which columns are the item, the reward and so on."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from evaluation.data.casts import as_label, as_number
from evaluation.data.schemas import plain
from evaluation.data.times import readings_of, times_in
from evaluation.engines import sql
from evaluation.engines.base import Engine, Stored

# What teams call each column, the likeliest first.
COMMON_NAMES = {
    "item_id": "item product_id product sku asin article_id content_id movie_id action action_id "
    "arm",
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
    "display displayed recommended rec list in of action item pseudo anonymous"
)
_RATING_NAMES = ("rating", "star", "relevance", "grade", "overall")
_DATE_LIKE = re.compile(r"\d[-/.: ]\w+[-/.:, ]+\d|\d{8}T\d|\d,? \d{4}")
_SAMPLE = 200
_MOST_TESTED = 60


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


class Guesses(NamedTuple):
    """Our columns' headers. For one that could be any of several, `options` lists those."""

    columns: dict[str, str | None]
    options: dict[str, list[str]]
    is_ratings: bool


def _spellings(header: str) -> list[str]:
    """A header's plain spellings, so that items.id and item_id:token match item_id."""
    parts = _singular(header).split(".")
    return [*map(plain, (header, header.partition(":")[0], "".join(parts[-2:]), parts[-1]))]


def _by_name(names: Sequence[str], headers: Sequence[str]) -> list[str]:
    """The headers that have one of these names, the likeliest first."""
    named = (
        h for name in names for n in range(4) for h in headers if _spellings(h)[n] == plain(name)
    )
    return list(dict.fromkeys(named))


def _by_words(words: str, headers: Sequence[str]) -> list[str]:
    return [
        header
        for header in headers
        if (own := _singular_words(header.rpartition(".")[2])) & set(words.split())
        and own <= set(f"{words} {_FILLERS}".split())
    ]


def guess_columns(engine: Engine, stored: Stored) -> Guesses:
    """Map each of our columns to the header that seems to be it. No header serves twice."""
    left = [header for header in stored.types if not _has_fields(header, stored)]
    columns: dict[str, str | None] = dict.fromkeys(COMMON_NAMES)
    options: dict[str, list[str]] = {}

    def choose(ours: str, headers: Sequence[str], ranked: bool = False) -> None:
        fitting = [header for header in headers if _could_be(ours, engine, stored, header)]
        if len(fitting) > 1 and not ranked:
            options[ours] = fitting
        elif fitting:
            columns[ours] = fitting[0]
            left.remove(fitting[0])

    for ours, names in COMMON_NAMES.items():
        choose(ours, _by_name([ours, *names.split()], left), ranked=True)
    for ours, words in _WORDS.items():
        # `arm` is an item to a bandit, but a bucket where the log has a better name for the item.
        if plain(columns[ours] or "arm") == "arm":
            choose(ours, _by_words(words, left))
    if columns["timestamp"] is None:
        choose("timestamp", [h for h in left[:_MOST_TESTED] if _has_dates(engine, stored, h)])
    choose("rating", _by_name(_RATING_NAMES, left), ranked=True)
    rating = columns.pop("rating", None)
    of_log = ("propensity",) if rating else ("propensity", "reward", "request_id", "position")
    if columns["item_id"] is None:
        options.setdefault("item_id", left[:12])
    if any(columns[ours] or ours in options for ours in of_log) or not (
        columns["user_id"] and (columns["item_id"] or rating)
    ):
        return Guesses(columns, options, is_ratings=False)
    rated = {"user_id": columns["user_id"], "item_id": columns["item_id"], "rating": rating}
    return Guesses(rated | {"timestamp": columns["timestamp"]}, options, is_ratings=True)


def _could_be(ours: str, engine: Engine, stored: Stored, header: str) -> bool:
    """Whether nothing in a column rules it out. A list has no number, and passes."""
    cell, kind = sql.identifier(header), stored.types[header]
    view = stored.select(
        f"{as_label(cell, kind, is_id=True)}::VARCHAR AS label, "
        f"{as_number(cell, kind, decimal_comma=False)} AS number"
    )
    filled, words, least, most = engine.row(f"""
        SELECT count(label), bool_and(number IS NULL AND regexp_matches(label, '^[^0-9[]*$')),
            min(number), max(number) FROM {view} WHERE label IS NOT NULL""")
    if not filled or ours == "timestamp":
        return bool(filled) and (
            _has_dates(engine, stored, header) or _is_time(engine, stored, header)
        )
    if _has_dates(engine, stored, header) or (words and not ours.endswith("_id")):
        return False
    # 1 / propensity is often logged under much the same name.
    return not (ours == "propensity" and least is not None and least >= 1 and most > 1)


def _is_time(engine: Engine, stored: Stored, header: str) -> bool:
    view = stored.select(f"{times_in(engine, stored, header)} AS time")
    return bool(engine.value(f"SELECT count(time) FROM {view}"))


def _has_dates(engine: Engine, stored: Stored, header: str) -> bool:
    """Whether a column is written as dates. Numbers could be epochs, but are more often ids."""
    if (kind := stored.types[header]) != "VARCHAR":
        return kind.startswith(("TIMESTAMP", "DATE"))
    view = stored.select(f"nullif({sql.identifier(header)}, '') AS cell")
    first = f"FROM {view} WHERE cell IS NOT NULL LIMIT {_SAMPLE}"
    return all(map(is_date, engine.row(f"SELECT min(cell), max(cell) FROM ({first})")))


def is_date(cell: str | None) -> bool:
    """Whether text is written as a date, in whichever order."""
    return bool(cell and _DATE_LIKE.search(cell) and readings_of(cell))
