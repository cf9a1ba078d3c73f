"""Converts the sheet of an Excel workbook that holds the table to Parquet."""

import csv
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from abgate.files import scratch_file
from abgate.sources.delimited import HEADER_WITHIN_LINES, delimited_to_parquet
from abgate.sources.frozen import LineKind
from abgate.sources.raw import Lines, RawFile
from evaluation.errors import DataError, choices
from evaluation.settings import plain


def xlsx_to_parquet(file: RawFile, target: Path) -> Lines:
    """Write the sheet's table to `target`, and count the sheet's rows as lines."""
    # Formatting alone can put a cell in the last column or row, so only filled ones count.
    used = sorted({n for row in _rows(file) for n, cell in enumerate(row) if cell is not None})
    blank = 0
    with scratch_file(target.parent) as flat:
        with flat.open("w", encoding="utf-8", errors="replace", newline="") as out:
            writer = csv.writer(out)
            for row in _rows(file):
                cells = [row[n] if n < len(row) else None for n in used]
                if any(cell is not None for cell in cells):
                    writer.writerow(cells)
                else:
                    blank += 1
        lines = delimited_to_parquet(file.as_text(flat, quotes=True), target)
    del lines[LineKind.CONTINUED]
    return lines + Lines({LineKind.BLANK: blank})


def _rows(file: RawFile) -> Iterator[tuple[Any, ...]]:
    from openpyxl import load_workbook

    with file.path.open("rb") as stream:
        try:
            workbook = load_workbook(stream, read_only=True, data_only=True)
            # The size that a workbook states for a sheet can be wrong, which would drop rows.
            for sheet in workbook.worksheets:
                sheet.reset_dimensions()
            yield from _sheet(workbook, file).values
        except DataError:
            raise
        except Exception as error:
            # The archive, its XML and each kind of cell have exceptions of their own.
            raise DataError(f"{file.title} is not a whole .xlsx workbook: {error}") from None


def _sheet(workbook: Any, file: RawFile) -> Any:
    if name := file.source.sheet:
        if name not in workbook.sheetnames:
            valid = choices(name, workbook.sheetnames)
            raise DataError(f"{file.title} has no sheet {name!r}. {valid}")
        return workbook[name]
    landmarks = set(map(plain, file.landmarks))

    def has_table(sheet: Any) -> bool:
        cells = filter(None, chain.from_iterable(islice(sheet.values, HEADER_WITHIN_LINES)))
        return bool(file.source.names and any(cells)) or any(
            plain(str(cell)) in landmarks for cell in cells
        )

    fitting = list(filter(has_table, workbook.worksheets)) or workbook.worksheets[:1]
    if len(fitting) > 1:
        names = " and ".join(repr(sheet.title) for sheet in fitting)
        raise DataError(f"{file.title} has a table on the sheets {names}. Name one with `sheet`.")
    return fitting[0]
