"""Guesses how a file is laid out, as the settings that a first study should have."""

import json
import re
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from abgate import home
from abgate.sources.delimited import Layout, find_layout
from abgate.sources.dsjson import looks_like_dsjson
from abgate.sources.list_cells import SAMPLE_ROWS
from abgate.sources.paths import delta_table, find_files
from abgate.sources.raw import RawFile
from abgate.sources.store import freeze_file
from abgate.sources.vw_text import looks_like_vw
from evaluation.errors import DataError
from evaluation.settings import Source

Settings = dict[str, Any]
_MOST_FIELDS = 60
_NUMBER = re.compile(r"[-+]?\d*\.?\d+([eE][-+]?\d+)?")
_RATINGS = ["user_id", "item_id", "rating", "timestamp"]


def guess_layout(source: Source, landmarks: Sequence[str]) -> Settings:
    """Guess the format, separator and column names from the first file's text."""
    if delta_table(str(source.path), Path.cwd()):
        return {}
    first = find_files(str(source.path), Path.cwd()).files[0]
    told = source.format or first.named_format
    if told not in (None, "csv", "tsv", "jsonl"):
        return {}
    path = home.snapshots() / freeze_file(first).stored
    file = RawFile(path, first.name, source, first.compression, tuple(landmarks))
    try:
        start = next((line for line in file.lines() if line.strip()), "")
    except DataError:
        # Reading it will say whether it lacks a format or an encoding.
        return {}
    if not source.format and looks_like_dsjson(file):
        return {"format": "dsjson"}
    if not told and looks_like_vw(file):
        return {"format": "vw"}
    if told == "jsonl" or (not told and start.startswith("{")):
        return {} if told else {"format": "jsonl"}
    return ({} if told else {"format": "csv"}) | _delimited(file, start)


def _delimited(file: RawFile, start: str) -> Settings:
    layout, settings = find_layout(file), Settings()
    if not file.source.separator and ("::" in start or (len(layout.cells) == 1 and " " in start)):
        settings["separator"] = separator = "::" if "::" in start else " "
        layout = Layout(layout.above, separator, start.split(separator), quoted=False)
    numbers = [cell for cell in layout.cells if _NUMBER.fullmatch(cell.strip())]
    if 2 * len(numbers) >= len(layout.cells) > 0 and not layout.above:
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
    if not probabilities and len(columns) <= len(_RATINGS):
        is_time = len(columns) == 3 and min(numbers.get(2, {0})) > 1e8
        return [*_RATINGS[:2], "timestamp"] if is_time else _RATINGS[: len(columns)]
    known = {
        found[0]: name
        for name, found in (("propensity", probabilities), ("reward", flags))
        if len(found) == 1
    }
    if len(others := [n for n in range(len(columns)) if n not in known]) == 1:
        known[others[0]] = "item_id"
    return [known.get(index, f"column {index + 1}") for index in range(len(columns))]


def nested_fields(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    """List the dotted path of each field that is nested inside a column."""
    paths = (
        path
        for row in rows
        for header, cell in row.items()
        for path in _paths(_parsed(cell), header)
        if path != header
    )
    return list(dict.fromkeys(paths))[:_MOST_FIELDS]


def _parsed(cell: Any) -> Any:
    try:
        return json.loads(cell) if isinstance(cell, str) and cell.startswith(("{", "[")) else cell
    except (ValueError, RecursionError):
        return cell


def _paths(value: Any, path: str, depth: int = 5) -> list[str]:
    if isinstance(value, list) and value and depth:
        return _paths(value[0], path, depth - 1)
    if isinstance(value, dict) and depth:
        return [
            p for key, inner in value.items() for p in _paths(inner, f"{path}.{key}", depth - 1)
        ]
    return [path]
