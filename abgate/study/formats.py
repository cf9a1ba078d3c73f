"""The formats that a table may have. To add one, write its converter and give it a row here."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Format:
    """`converter` names a function (file, target) that writes Parquet and accounts for each line.

    It is named and not imported, so that a study loads quickly. Parquet needs none.
    `policy_converter` is for a log that also holds the policy that made it. A format that
    `has_header` may lack it, and take `names`.
    """

    suffixes: tuple[str, ...]
    converter: str | None = None
    policy_converter: str | None = None
    is_text: bool = True
    has_header: bool = False


_DELIMITED = "abgate.sources.delimited:delimited_to_parquet"
FORMATS: Mapping[str, Format] = {
    "csv": Format((".csv",), _DELIMITED, has_header=True),
    "tsv": Format((".tsv", ".tab"), _DELIMITED, has_header=True),
    "jsonl": Format((".jsonl", ".ndjson", ".json"), "abgate.sources.jsonl:json_lines_to_parquet"),
    "parquet": Format((".parquet", ".pq"), is_text=False),
    "xlsx": Format(
        (".xlsx",), "abgate.sources.xlsx:xlsx_to_parquet", is_text=False, has_header=True
    ),
    "dsjson": Format(
        (".dsjson",),
        "abgate.sources.dsjson:log_to_parquet",
        "abgate.sources.dsjson:policy_to_parquet",
    ),
    "vw": Format((".vw",), "abgate.sources.vw_text:vw_to_parquet"),
    "trec": Format((), "abgate.sources.trec:trec_to_parquet"),
}
