"""Builds the requests for a policy that is a function, and checks what it returns."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import pandas as pd
import pyarrow as pa

from evaluation.data.features import feature_columns
from evaluation.data.schemas import LOGGED_ROW
from evaluation.data.tables import Table
from evaluation.engines import sql
from evaluation.engines.sql import ROW
from evaluation.errors import DataError

OUTPUT = pa.schema(
    [
        (LOGGED_ROW, pa.int64()),
        ("item_id", pa.string()),
        ("probability", pa.float64()),
        ("score", pa.float64()),
    ]
)
_BATCH_ROWS = 20_000


def requests_of(logs: Table, known: Sequence[str]) -> str:
    """Return SQL for each row's context: its ids, time, position and the `known` columns."""
    # The item shown and its reward are withheld.
    context = [*filter(logs.has, ["position"]), *known]
    columns = {
        column: expression for column, (expression, _) in feature_columns(logs, context).items()
    }
    columns |= {key: f"{key}::VARCHAR" for key in ("request_id", "user_id") if logs.has(key)}
    if logs.has("timestamp"):
        columns["timestamp"] = "timestamp::TIMESTAMPTZ"
    selected = "".join(
        f", {expression} AS {sql.identifier(column)}" for column, expression in columns.items()
    )
    return f"SELECT {ROW}{selected} FROM {logs.view}"


def outputs(function: Callable[[Any], object], batches: Iterable[Any], title: str) -> Iterator[Any]:
    """Call the function on Arrow batches of requests, and yield tables with the schema OUTPUT."""
    for batch in batches:
        for start in range(0, len(batch), _BATCH_ROWS):
            requests = batch.slice(start, _BATCH_ROWS).to_pandas()
            rows = requests.pop(ROW)
            yield _checked(function(requests), rows, title)


def _checked(output: object, rows: "pd.Series[Any]", title: str) -> Any:
    contract = (
        f"{title} must return a DataFrame with item_id and, unless it is deterministic, "
        "probability or score, indexed like the requests (an index repeats for each of its items)."
    )
    if not isinstance(output, pd.DataFrame) or "item_id" not in output:
        raise DataError(contract)
    if not output.index.isin(rows.index).all():
        raise DataError(f"{contract} Its index has values that the requests' lacks.")
    probability = output.get("probability", pd.Series(1.0, output.index))
    score = pd.Series(None, output.index)
    if "probability" not in output:
        score = (
            -pd.to_numeric(output["rank"], errors="coerce")
            if "rank" in output
            else output.get("score", score)
        )
    columns = [
        rows.loc[output.index].to_numpy(),
        pa.array(output["item_id"].astype("string"), pa.string()),
        pd.to_numeric(probability, errors="coerce").astype(float).to_numpy(),
        pa.array(
            pd.to_numeric(score, errors="coerce").astype(float), pa.float64(), from_pandas=True
        ),
    ]
    return pa.table(columns, schema=OUTPUT)
