"""Any bytes give a table or a DataError, and a table in any supported form reads back the same."""

import bz2
import csv
import gzip
import io
import json
from contextlib import suppress

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from abgate import DataError
from tests.abgate.sources.reading import read, values


def seeded(examples):
    return settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


HEADER = ["item_id", "reward", "note"]
PIECES = [
    *('"', ",", "\t", "\n", "\r", "\r\n", " ", "::", "|", ":", "#", "[", "]", "{", "}", "\x1b"),
    *("1", "0.5", "a", "é", "\ufeff", "\x85", "\x0c", "item_id", "item_id,reward\n", "null"),
    *('{"item_id": 1}', '{"a": [1], "p": [1], "c": {}}', "1:0:0.5 |", "shared |", "ccb slot "),
]
NOISE = st.lists(st.sampled_from(PIECES), max_size=14).map("".join).map(str.encode) | st.binary()
KEYS = [
    *("a", "p", "c", "i", "_multi", "_outcomes", "_a", "_p", "_slot_id", "_tag", "_label_cost"),
    *("_labelIndex", "pdrop", "EventId", "item_id", "Item_ID", "\ud800"),
]
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 3) | st.floats() | st.sampled_from(["", "a", "\0"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(KEYS),
            inner,
        )
    ),
    max_leaves=12,
)
WORDS = st.text("abcXYZ019é靴_-", min_size=1, max_size=6)
TEXT = st.lists(st.sampled_from([*PIECES[:20], "'", "\\", ";"]), max_size=5).map("".join)
TABLES = st.lists(st.tuples(WORDS, st.integers(0, 9).map(str), TEXT), min_size=1, max_size=6)


@pytest.mark.parametrize(
    "reading",
    [
        *({"format": name} for name in ("csv", "jsonl", "dsjson", "vw", "trec", "xlsx", "parquet")),
        {"separator": "::"},
        {"separator": "\t", "names": HEADER},
        {"format": "csv", "encoding": "cp1252", "explode": ["item_id"], "list_separator": "|"},
    ],
    ids=lambda reading: "-".join(map(str, reading.values())),
)
@seeded(40)
@given(content=NOISE)
def test_any_bytes_give_a_table_or_an_error(tmp_path, reading, content):
    with suppress(DataError):
        rows, file = read(tmp_path, "table", content, **reading)
        assert file.rows == len(rows)


@pytest.mark.parametrize(
    "reading",
    [{"format": "dsjson"}, {"explode": ["item_id"], "columns": {"reward": "a.p"}}],
    ids=["dsjson", "lists"],
)
@seeded(40)
@given(events=st.lists(JSON, max_size=2))
def test_any_json_gives_a_table_or_an_error(tmp_path, reading, events):
    with suppress(DataError):
        _, file = read(tmp_path, "log.jsonl", "\n".join(map(json.dumps, events)), **reading)
        assert sum(file.lines.values()) == len(events)


def delimited(rows, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(rows)
    return text.getvalue()


def json_lines(rows, wrap=lambda row: row):
    objects = (wrap(dict(zip(HEADER, row, strict=True))) for row in rows)
    return "\n".join(json.dumps(each, ensure_ascii=False) for each in objects)


def parquet(columns):
    pq.write_table(pa.table(columns), saved := io.BytesIO())
    return saved.getvalue()


def as_lists(rows):
    return {
        name: [list(cells)] for name, cells in zip(HEADER, zip(*rows, strict=True), strict=True)
    }


FORMS = {
    "plain.csv": (lambda rows: delimited([HEADER, *rows]), {}),
    "excel.csv": (lambda rows: "\ufeffTitle\r\n" + delimited([HEADER, *rows], delimiter=";"), {}),
    "quoted.tsv": (lambda r: delimited([HEADER, *r], delimiter="\t", quoting=csv.QUOTE_ALL), {}),
    "wide.csv": (lambda r: delimited([HEADER, *r]).encode("utf-16"), {"encoding": "utf-16"}),
    "bare.csv": (delimited, {"names": HEADER}),
    "small.csv.gz": (lambda rows: gzip.compress(delimited([HEADER, *rows]).encode()), {}),
    "array.json": (
        lambda rows: json.dumps([dict(zip(HEADER, r, strict=True)) for r in rows], indent=1),
        {},
    ),
    "small.jsonl.bz2": (lambda rows: bz2.compress(json_lines(rows).encode()), {}),
    "lists.jsonl": (
        lambda rows: json.dumps({name: cells for name, [cells] in as_lists(rows).items()}),
        {"explode": HEADER},
    ),
    "lists.parquet": (lambda rows: parquet(as_lists(rows)), {"explode": HEADER}),
}


@pytest.mark.parametrize("name", FORMS)
@seeded(15)
@given(rows=TABLES)
def test_a_table_reads_back_the_same(tmp_path, name, rows):
    write, reading = FORMS[name]
    assert values(read(tmp_path, name, write(rows), **reading)[0], *HEADER) == rows


@seeded(15)
@given(rows=TABLES)
def test_nested_fields_read_back_the_same(tmp_path, rows):
    columns = {name: f"outer.in/ner.{name}" for name in HEADER[:2]}
    content = json_lines(rows, lambda row: {"outer": {"in/ner": row}})
    found, _ = read(tmp_path, "log.jsonl", content, columns=columns, named=["outer.in/ner.note"])
    assert values(found, *columns.values(), "outer.in/ner.note") == rows


def workbook(rows):
    book = openpyxl.Workbook()
    for row in [HEADER, *rows]:
        book.active.append(row)
    book.save(saved := io.BytesIO())
    return saved.getvalue()


def joined(pattern):
    return lambda rows: "".join(pattern.format(*row) for row in rows)


@pytest.mark.parametrize(
    ("name", "write", "reading", "columns"),
    [
        ("t.dat", joined("{}::{}::{}\n\n"), {"separator": "::", "names": HEADER}, HEADER),
        ("t.xlsx", workbook, {}, HEADER),
        ("q", joined(" {} 0\t{} {}\r\n#\n"), {"format": "trec"}, ["user_id", "item_id", "rating"]),
        ("r", joined("{} Q0 {} 1 {} a b\n"), {"format": "trec"}, ["user_id", "item_id", "score"]),
        (
            "t.vw",
            joined("shared |U a={1} b={2}\n| x\n0:-1:0.5 '{0} | y\n\n"),
            {"named": ["U.a", "U.b"]},
            ["item_id", "U.a", "U.b"],
        ),
    ],
    ids=["double colons", "xlsx", "qrels", "run", "vw"],
)
@seeded(10)
@given(rows=st.lists(st.tuples(WORDS, WORDS, WORDS), min_size=1, max_size=5))
def test_a_table_of_words_reads_back_the_same(tmp_path, name, write, reading, columns, rows):
    assert values(read(tmp_path, name, write(rows), **reading)[0], *columns) == rows


@pytest.mark.parametrize("separator", ",\t")
@seeded(40)
@example(notes=["a", '"a'], column=2)
@given(
    notes=st.lists(st.sampled_from(['"a', 'a"', '"', "a", '"a" b', '""']), min_size=2, max_size=6),
    column=st.integers(0, 2),
)
def test_stray_quotes_lose_no_row(tmp_path, separator, notes, column):
    lines = [["item_id", "reward"], *([str(n), "0"] for n in range(len(notes)))]
    for line, note in zip(lines, ["note", *notes], strict=True):
        line.insert(column, note)
    content = "".join(separator.join(line) + "\n" for line in lines)
    try:
        rows, _ = read(tmp_path, "log.csv", content)
    except DataError as error:
        assert separator == "," and "`quotes: false`" in str(error)
        rows, _ = read(tmp_path, "log.csv", content, quotes=False)
    assert [row["item_id"] for row in rows] == list(map(str, range(len(notes))))


def test_spark_s_backslashes_count_only_between_quotes(tmp_path):
    content = 'item_id,note\na\\b,"{\\"n\\":\\"c:\\\\\\"}"\n'
    rows, _ = read(tmp_path, "log.csv", content)
    assert values(rows, "item_id", "note") == [("a\\b", '{"n":"c:\\"}')]


@pytest.mark.parametrize("separator", [",", "::", "；"])  # noqa: RUF001
def test_line_ends_may_be_mixed_and_a_value_too_many_is_named(tmp_path, separator):
    content = "Export\nitem_id,reward\r\n1,0\n\n \r\n2,1\r3,\r\n".replace(",", separator)
    rows, file = read(tmp_path, "log.csv", content, separator=separator)
    assert values(rows, "item_id", "reward") == [("1", "0"), ("2", "1"), ("3", "")]
    assert file.lines == {"above the header": 1, "of header": 1, "with data": 3, "blank": 2}
    misfit = f"4{separator}0{separator}"
    with pytest.raises(DataError, match=f"Expected 2 columns, got 3: {misfit}"):
        read(tmp_path, "log.csv", content + misfit, separator=separator)
