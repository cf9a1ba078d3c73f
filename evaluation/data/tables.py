"""A user's table under our column names and types, with each row traceable to its file."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from evaluation.data import casts
from evaluation.data.schemas import IDS, KEYS, LABEL_STATE, Schema, plain
from evaluation.data.times import times_in
from evaluation.engines import sql
from evaluation.engines.base import Engine, Stored
from evaluation.engines.sql import ROW, ROW_BITS
from evaluation.errors import DataError, choices

# Scores from here down are how models mark padding: -inf, or the least value of a float.
PADDING = -1e30
_HEAD_ROWS = 20_000
# Every query of a file pays for each of its columns, so beyond this many those in use are copied.
_WIDE = 300


@dataclass(frozen=True)
class Origin:
    """Where a table came from: the header read for each of our columns, and those `where` tests."""

    stored: Stored
    headers: Mapping[str, str]
    filters: tuple[str, ...]
    schema: Schema


@dataclass(frozen=True)
class Table:
    """A view in the engine, with its columns' types and what messages need to describe it.

    `missing` maps each required column that it lacks to the header that was looked for.
    `ignored` are the headers that were not read, and `keys` the columns that join it to the log.
    """

    engine: Engine
    view: str
    title: str
    files: tuple[str, ...]
    types: Mapping[str, str]
    missing: Mapping[str, str] = field(default_factory=dict)
    headers: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()
    keys: tuple[str, ...] = ()
    has_stated_keys: bool = False
    # Whether the user's `where` is still to be applied, and how many rows it left out.
    has_where: bool = False
    unmatched: int = 0
    # A log's first position. It is found once, since a subset of the rows may lack it.
    first_position: int | None = None
    origin: Origin | None = None
    # How many rows were left out because their score marks them as padding.
    padding: int = 0

    def has(self, column: str) -> bool:
        return column in self.types

    def count(self, condition: str = "true") -> int:
        return int(self.engine.value(f"SELECT count(*) FROM {self.view} WHERE {condition}"))

    def distinct(self, column: str) -> str:
        """Store the column's distinct values, and return the stored table's name."""
        return self.engine.store(f"SELECT DISTINCT {sql.column(column)} FROM {self.view}")

    def head(self) -> Self:
        """Keep the first rows only, to look for an example without a full scan."""
        return replace(self, view=self.engine.view(f"FROM {self.view} LIMIT {_HEAD_ROWS}"))

    def where(self, condition: str) -> Self:
        return replace(self, view=self.engine.view(f"FROM {self.view} WHERE {condition}"))

    def matching(self) -> Self:
        """Keep the rows that match the user's `where`, and drop padding scores."""
        return (self._where_applied() if self.has_where else self)._without_padding()

    def _without_padding(self) -> Self:
        is_padding = f"coalesce(score <= {sql.number(PADDING)}, false)"
        padded = self.origin and self.origin.schema.padded and self.has("score")
        if not (padded and (padding := self.count(is_padding))):
            return self
        return replace(self.where(f"NOT {is_padding}"), padding=padding)

    def _where_applied(self) -> Self:
        kept = f"SELECT * EXCLUDE (abgate_matches) FROM {self.view} WHERE abgate_matches"
        unmatched = self.count("NOT abgate_matches")
        return replace(self, view=self.engine.view(kept), has_where=False, unmatched=unmatched)

    def derived(self, query: str, types: Mapping[str, str], keys: Sequence[str] = ()) -> Self:
        """Return the rows of `query`, as a table that messages call by this one's title."""
        return replace(self, view=self.engine.view(query), types=types, keys=tuple(keys))

    def stored(self) -> Self:
        """Materialise the view, so that later queries do not compute it again."""
        return replace(self, view=self.engine.store(f"FROM {self.view}"))

    def types_of(self, columns: Iterable[str]) -> dict[str, str]:
        return {column: self.types[column] for column in columns}

    def with_columns(
        self, expressions: Mapping[str, str], kind: str = "DOUBLE", join: str = ""
    ) -> Self:
        """Add or replace columns. Their SQL, and any `join`, may call this table `l`."""
        if not expressions:
            return self
        replaced = sql.columns(filter(self.has, expressions))
        kept = f"l.* EXCLUDE ({replaced})" if replaced else "l.*"
        added = "".join(f", {value} AS {sql.column(name)}" for name, value in expressions.items())
        view = self.engine.view(f"SELECT {kept}{added} FROM {self.view} l {join}")
        return replace(self, view=view, types={**self.types, **dict.fromkeys(expressions, kind)})

    def place(self, row: int) -> str:
        """Describe where a row is, for a message: "logs.csv, row 1,204"."""
        file, number = divmod(row, 1 << ROW_BITS)
        return f"{self.files[file]}, row {number:,}"

    def files_with_rows(self) -> list[int]:
        query = f"SELECT DISTINCT {ROW} >> {ROW_BITS} FROM {self.view} ORDER BY ALL"
        return [index for (index,) in self.engine.rows(query)]

    def keyed(self, logs: "Table", keys: Sequence[str] | None, segments: Sequence[str]) -> Self:
        """Choose the columns that join this table to `logs`: `keys`, or else the ids it has."""
        present = [column for column in (*KEYS, *segments) if self.has(column)]
        stated = keys is not None
        if keys is None:
            # A request has one user, so the log need not name both.
            implied = "request_id" in present and not logs.has("user_id")
            keys = [column for column in present if not (implied and column == "user_id")]
        unused = [column for column in present if column not in keys]
        keys, ignored = tuple(dict.fromkeys(keys)), (*self.ignored, *unused)
        return replace(self, keys=keys, has_stated_keys=stated, ignored=ignored)


def row_weight(logs: Table) -> str:
    """Return SQL for a row's sampling weight: how many impressions it stands for."""
    return "sampling_weight" if logs.has("sampling_weight") else "1::DOUBLE"


@dataclass(frozen=True)
class TableInput:
    """A user's table before it is read. `columns` maps our names to its headers.

    Without `keys`, it is keyed by whichever standard ids and `segments` it has.
    """

    engine: Engine
    open: Callable[[], Stored]
    title: str
    files: Sequence[str]
    columns: Mapping[str, str] = field(default_factory=dict)
    keys: Sequence[str] | None = None
    segments: Sequence[str] = ()
    where: Mapping[str, Sequence[str]] = field(default_factory=dict)
    time_format: str | None = None

    def read(self, schema: Schema) -> Table:
        """Read the rows that match `where`."""
        return typed_table(self, schema).matching()

    def keyed(self, schema: Schema, logs: Table) -> Table:
        """Read the table together with the key columns that join it to `logs`."""
        keys = self.keys or ()
        labels = [*keys, *self.segments]
        table = self.read(schema.plus(labels, required=keys, keys=labels))
        return table.keyed(logs, self.keys, self.segments)


def typed_table(given: TableInput, schema: Schema) -> Table:
    """Read every row under the schema's names and types. `Table.matching` then applies `where`."""
    engine, source, title = given.engine, given.open(), given.title
    renames, where = given.columns, given.where
    for ours in renames:
        if ours not in schema.columns:
            raise DataError(
                f"{title}: `columns` maps our names to yours, and {ours!r} is not one of ours. "
                + choices(ours, schema.columns)
            )
    stored = {header: kind for header, kind in source.types.items() if header != LABEL_STATE}
    wanted = {column: renames.get(column, column) for column in schema.columns}
    matches = {column: _find(header, list(stored), title) for column, header in wanted.items()}
    found = {column: header for column, header in matches.items() if header is not None}
    texts = [found[c] for c in schema.numbers if c in found and stored[found[c]] == "VARCHAR"]
    decimal_comma = _has_decimal_commas(engine, source, texts, title)

    selected = [ROW]
    tidy = _clean_labels(engine, source, {c: found[c] for c in schema.labels if c in found})
    for column, header in found.items():
        if column in tidy:
            selected.append(f"{sql.identifier(header)} AS {sql.column(column)}")
        else:
            selected += _read_column(given, column, header, source, schema, decimal_comma)
    if LABEL_STATE in source.types:
        selected.append(LABEL_STATE)
    tests = {name: _header(renames.get(name, name), stored, title) for name in where}
    if tests:
        among = (casts.is_among(sql.identifier(h), stored[h], where[n]) for n, h in tests.items())
        selected.append(f"{' AND '.join(among)} AS abgate_matches")
    view = source.select(", ".join(selected))
    if len(stored) > _WIDE:
        view = engine.store(f"FROM {view}")
    types = engine.types(view)
    return Table(
        engine,
        view,
        title,
        tuple(given.files),
        types={column: types[sql.stored_name(column)] for column in found},
        missing={c: wanted[c] for c in (*schema.required, *renames) if c not in found},
        headers=tuple(stored),
        ignored=tuple(
            header for header in stored if header not in (*found.values(), *tests.values())
        ),
        has_where=bool(tests),
        origin=Origin(source, found, tuple(tests.values()), schema),
    )


def _clean_labels(engine: Engine, source: Stored, headers: Mapping[str, str]) -> list[str]:
    """List the text columns that need no cleaning, so that later queries can skip it."""
    texts = {c: sql.identifier(h) for c, h in headers.items() if source.types[h] == "VARCHAR"}
    found = engine.all_pass(source, list(texts.values()), casts.is_tidy) if texts else ()
    return [column for column, is_tidy in zip(texts, found, strict=True) if is_tidy]


def _read_column(
    given: TableInput, column: str, header: str, source: Stored, schema: Schema, decimal_comma: bool
) -> Iterator[str]:
    """Yield SQL for the typed column, and for the raw value that its checks quote."""
    cell, kind = sql.identifier(header), source.types[header]
    if column in schema.lists:
        yield f"{casts.as_labels(cell, kind)} AS {sql.column(column)}"
        yield f"{casts.rounded_in_list(cell, kind)} AS {sql.as_rounded(column)}"
    elif column in schema.labels:
        yield f"{casts.as_label(cell, kind, column in IDS)} AS {sql.column(column)}"
        rounded = casts.rounded_id(cell, kind, _is_float32(source, header))
        if rounded and column in schema.keys:
            yield f"{rounded} AS {sql.as_rounded(column)}"
    else:
        value = (
            casts.as_number(cell, kind, decimal_comma)
            if column in schema.numbers
            else times_in(given.engine, source, header, given.time_format)
        )
        yield f"{value} AS {sql.column(column)}"
        yield f"{cell}::VARCHAR AS {sql.as_written(column)}"


def _is_float32(source: Stored, header: str) -> str:
    files = [n for n, own in enumerate(source.file_types) if own.get(header.lower()) == "float"]
    return f"{ROW} >> {ROW_BITS} IN ({', '.join(map(str, files))})" if files else "false"


def _header(wanted: str, stored: Mapping[str, str], title: str) -> str:
    if (header := _find(wanted, list(stored), title)) is None:
        raise DataError(f"{title} has no column {wanted!r} for `where`. {choices(wanted, stored)}")
    return header


def _find(wanted: str, headers: Sequence[str], title: str) -> str | None:
    if wanted in headers:
        return wanted
    alike = [header for header in headers if plain(header) == plain(wanted)]
    if len(alike) > 1:
        raise DataError(
            f"{title}: the columns {' and '.join(map(repr, alike))} could both be {wanted!r}. "
            "Name the right one exactly under `columns`."
        )
    return alike[0] if alike else None


def _has_decimal_commas(engine: Engine, source: Stored, headers: Sequence[str], title: str) -> bool:
    def example(mark: str, pattern: str) -> str | None:
        values = (
            f"WHEN contains({sql.identifier(header)}, {sql.literal(mark)}) AND "
            f"regexp_full_match({casts.trimmed(sql.identifier(header))}, {sql.literal(pattern)}) "
            f"THEN {sql.identifier(header)}"
            for header in headers
        )
        view = source.select(f"CASE {' '.join(values)} END AS found")
        found: str | None = engine.value(f"SELECT min(found) FROM {view}")
        return found

    comma = example(",", casts.DECIMAL_COMMA) if headers else None
    if comma and (point := example(".", casts.DECIMAL_POINT)):
        raise DataError(
            f"{title} has both decimal commas ({comma}) and decimal points ({point}), so a number "
            "such as 1.234 has two readings. Save all of it in one way."
        )
    return bool(comma)
