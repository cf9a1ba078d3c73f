"""Splits a table of ratings, as a study does."""

from collections.abc import Mapping
from datetime import date
from typing import Any

import narwhals
import numpy as np

from evaluation.checks.observations import refuse_faults
from evaluation.engines.duck import DuckEngine
from evaluation.engines.sql import ROW
from evaluation.notebook.arguments import renames
from evaluation.settings import RatingsSplit, parse_section
from evaluation.workflow.frames import as_frame, frame_input
from evaluation.workflow.held_out import HeldOut
from evaluation.workflow.inputs import HoldoutInput


def split(
    ratings: Any,
    *,
    at: str | date | None = None,
    last: int | None = None,
    by: str | None = None,
    random: float | None = None,
    columns: Mapping[str, str] | None = None,
) -> tuple[Any, Any]:
    """Split `ratings` into the rows to train on, and those held out to test on.

    Both are the same kind of table as `ratings`, with all of its columns.

    Args:
        ratings: A pandas, Polars or Arrow table of `user_id`, `item_id` and usually `timestamp`.
        at: Hold out the rows from this time on, as in "2026-03-01". It is UTC unless it says not.
        last: Or hold out each user's latest rows, this many. Ties are drawn at random.
        by: With `last`, a column of numbers to order the rows by, instead of `timestamp`.
        random: Or hold out this share of the pairs of user and item, the same ones each time.
        columns: Our names mapped to yours, as in `{"timestamp": "rated_at"}`.

    Raises:
        DataError: The table or a setting is unusable, or one part would be empty.

    >>> import pandas as pd
    >>> days = ["2026-03-01", "2026-03-02", "2026-03-03"]
    >>> ratings = pd.DataFrame({"user_id": 1, "item_id": list("abc"), "timestamp": days})
    >>> [list(part.item_id) for part in split(ratings, last=1)]
    [['a', 'b'], ['c']]
    """
    settings = {"at": None if at is None else str(at), "last": last, "by": by, "random": random}
    how = parse_section(RatingsSplit, settings, "split")
    frame = as_frame(ratings, "ratings")
    with DuckEngine() as engine:
        table = frame_input(engine, frame, "ratings", columns=renames(columns))
        data = HeldOut(HoldoutInput(table, split=how))
        refuse_faults(data.split_profile)
        held_out = np.full(len(frame), False)
        held_out[engine.arrays(f"SELECT {ROW} FROM {data.parts[1].view}")[ROW] - 1] = True
    # A bare stream cannot be filtered, so it comes back as an Arrow table.
    known = narwhals.dependencies.is_polars_dataframe(ratings)
    rows = narwhals.from_native(ratings if known else frame, eager_only=True)
    train, test = (rows[np.flatnonzero(part)].to_native() for part in (~held_out, held_out))
    return train, test
