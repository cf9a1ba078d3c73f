"""Reads TREC judgments (qrels) and runs as they are."""

import csv
from pathlib import Path

import pandas as pd

from abgate.sources.convert import TextFile
from evaluation.errors import DataError

# By number of fields. As in trec_eval, a run's own ranks are ignored in favour of its scores.
_COLUMNS = {
    4: {0: "user_id", 2: "item_id", 3: "rating"},
    6: {0: "user_id", 2: "item_id", 4: "score"},
}


def trec_to_parquet(file: TextFile, target: Path) -> int:
    expected = f"{file.title} must be TREC qrels (4 fields a line) or a TREC run (6)"
    try:
        with file.open() as stream:
            lines = pd.read_csv(
                stream,
                sep=r"\s+",
                header=None,
                dtype=str,
                na_filter=False,
                quoting=csv.QUOTE_NONE,
                encoding=file.encoding,
            )
    except ValueError as error:
        raise DataError(f"{expected}: {error}") from None
    if (columns := _COLUMNS.get(lines.shape[1])) is None:
        raise DataError(f"{expected}, but its first line has {lines.shape[1]}.")
    lines[list(columns)].rename(columns=columns).to_parquet(target, index=False)
    return 0
