"""Converts TREC judgments (qrels) and runs to Parquet, reading them as trec_eval does."""

from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from abgate.sources.frozen import LineKind
from abgate.sources.raw import Lines, RawFile, text_schema
from evaluation.errors import DataError

_QRELS = {0: "user_id", 2: "item_id", 3: "rating"}
# A run's own ranks are ignored in favour of its scores, and so is all that follows its name.
_RUN = {0: "user_id", 2: "item_id", 4: "score"}
_SPACES = " \t\v\f"


def trec_to_parquet(file: RawFile, target: Path) -> Lines:
    filled = (line.split() for line in file.lines() if line.strip(_SPACES)[:1] not in "#")
    is_run = len(next(filled, ())) >= 6
    columns, lines = _RUN if is_run else _QRELS, Lines()
    with pq.ParquetWriter(target, schema := text_schema(list(columns.values()))) as writer:
        for block in file.blocks():
            text = pc.ascii_trim_whitespace(pa.array(block[:-1].split("\n"), pa.string()))
            blank, comment = pc.equal(text, ""), pc.starts_with(text, "#")
            has_data, fields = pc.invert(pc.or_(blank, comment)), pc.ascii_split_whitespace(text)
            widths = pc.list_value_length(fields)
            misfit = pc.less(widths, 6) if is_run else pc.not_equal(widths, 4)
            if (first := pc.index(pc.and_(has_data, misfit), True).as_py()) >= 0:
                raise DataError(
                    f"{file.title} must be TREC qrels (4 fields a line) or a TREC run (6 or more), "
                    f"but line {lines.total() + first + 1:,} has {widths[first]}."
                )
            rows = fields.filter(has_data)
            writer.write_table(pa.table([pc.list_element(rows, n) for n in columns], schema=schema))
            lines.update(
                {
                    LineKind.DATA: len(rows),
                    LineKind.BLANK: blank.true_count,
                    LineKind.COMMENT: comment.true_count,
                }
            )
    return lines
