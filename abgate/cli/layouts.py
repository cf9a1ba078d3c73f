"""Guesses how a file is laid out, as the settings that a first study should have."""

import re
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from abgate import home
from abgate.sources.delimited import Layout, find_layout
from abgate.sources.dsjson import looks_like_dsjson
from abgate.sources.jsonl import is_json_array
from abgate.sources.list_cells import SAMPLE_ROWS
from abgate.sources.paths import delta_table, find_files
from abgate.sources.raw import RawFile
from abgate.sources.store import freeze_file
from abgate.sources.vw_text import looks_like_vw
from evaluation.errors import DataError
from evaluation.settings import Source
from evaluation.workflow import is_date, paths_in

Settings = dict[str, Any]
_MOST_FIELDS = 60
_NUMBER = re.compile(r"[-+]?\d*\.?\d+([eE][-+]?\d+)?")
_RATINGS = ["user_id", "item_id", "rating"]


def guess_layout(source: Source, landmarks: Sequence[str]) -> Settings:
    """Guess the format, separator and column names from the first file's text."""
    if delta_table(str(source.path), Path.cwd()):
        return {}
    first = find_files(str(source.path), Path.cwd()).files[0]
    told = source.format or first.named_format
    if told not in (None, "csv", "tsv", "jsonl", "json"):
        return {}
    path = home.snapshots() / freeze_file(first).stored
    file = RawFile(path, first.name, source, first.compression, tuple(landmarks))
    try:
        with file.open() as stream:
            if not told and stream.read(4) == b"PAR1":
                return {"format": "parquet"}
        if is_json_array(file) and told in (None, "json"):
            return {} if told else {"format": "json"}
        start = next((line for line in file.lines() if line.strip()), "")
    except (DataError, OSError):
        # Reading it will say whether it lacks a format or an encoding.
        return {}
    if not source.format and looks_like_dsjson(file):
        return {"format": "dsjson"}
    if not told and looks_like_vw(file):
        return {"format": "vw"}
    if told in ("json", "jsonl") or (not told and start.startswith("{")):
        return {} if told else {"format": "jsonl"}
    return ({} if told else {"format": "csv"}) | _delimited(file, start)


def _delimited(file: RawFile, start: str) -> Settings:
    layout, settings = find_layout(file), Settings()
    if not file.source.separator and ("::" in start or (len(layout.cells) == 1 and " " in start)):
        settings["separator"] = separator = "::" if "::" in start else " "
        layout = Layout(layout.above, separator, start.split(separator), quoted=False)
    elif not layout.separator.isprintable() and layout.separator != "\t":
        settings["separator"] = layout.separator
    values = [cell for cell in layout.cells if _NUMBER.fullmatch(cell.strip()) or is_date(cell)]
    if 2 * len(values) >= len(layout.cells) > 0 and not layout.above:
        rows = (line.split(layout.separator) for line in islice(file.lines(), SAMPLE_ROWS))
        fitting = [row for row in rows if len(row) == len(layout.cells)]
        settings["names"] = _names(list(zip(*fitting or [layout.cells], strict=True)))
    return settings


def _names(columns: Sequence[Sequence[str]]) -> list[str]:
    """Name the columns of a file with no header: as a log if one could be a propensity."""
    numbers = {
        index: set(map(float, cells))
        for index, cells in enumerate(columns)
        if all(_NUMBER.fullmatch(cell.strip()) for cell in cells)
    }
    flags = [index for index, values in numbers.items() if values <= {0, 1}]
    probabilities = [n for n, v in numbers.items() if n not in flags and min(v) > 0 and max(v) <= 1]
    # Ids may be as large as epochs, but they come first.
    times = [n for n, cells in enumerate(columns) if is_date(cells[0])] or [
        n for n, values in numbers.items() if n > 1 and min(values) > 1e8
    ]
    kinds = {"timestamp": times} | (
        {"propensity": probabilities, "reward": flags} if probabilities else {}
    )
    known = {found[0]: name for name, found in kinds.items() if len(found) == 1}
    others = [n for n in range(len(columns)) if n not in (*known, *times)]
    if probabilities:
        unique = [n for n in others if len(set(columns[n])) == len(columns[n])]
        if len(others) > 1 and len(unique) == 1:
            known[others.pop(others.index(unique[0]))] = "request_id"
        known |= {others[0]: "item_id"} if len(others) == 1 else {}
    elif len(others) <= len(_RATINGS):
        rated = [n for n in others[2:] if n in numbers and numbers[n] != {0}]
        known |= dict(zip([*others[:2], *rated], _RATINGS, strict=False))
    return [known.get(index, f"column {index + 1}") for index in range(len(columns))]


def nested_fields(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    """List the dotted path of each field that is nested inside a column."""
    paths = (
        path
        for row in rows
        for header, cell in row.items()
        for path in paths_in(cell, header)
        if path != header
    )
    return list(dict.fromkeys(paths))[:_MOST_FIELDS]
