"""How each of the formats in `evaluation.settings.FORMAT_SUFFIXES` is converted to Parquet."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Format:
    """How to read one file format.

    `converter` names a function (file, target) that writes Parquet and accounts for each line.
    It is imported only when it is needed. Parquet has none.
    `policy_converter` is for a log that also holds the policy that made it. A format that
    `has_header` may lack it, and take `names`. The lines of one that `is_text` are counted.
    """

    converter: str | None = None
    policy_converter: str | None = None
    is_text: bool = True
    has_header: bool = False


_DELIMITED = "abgate.sources.delimited:delimited_to_parquet"
FORMATS: Mapping[str, Format] = {
    "csv": Format(_DELIMITED, has_header=True),
    "tsv": Format(_DELIMITED, has_header=True),
    "jsonl": Format("abgate.sources.jsonl:json_lines_to_parquet"),
    "json": Format("abgate.sources.jsonl:json_array_to_parquet", is_text=False),
    "parquet": Format(is_text=False),
    "xlsx": Format("abgate.sources.xlsx:xlsx_to_parquet", is_text=False, has_header=True),
    "dsjson": Format(
        "abgate.sources.dsjson:log_to_parquet",
        "abgate.sources.dsjson:policy_to_parquet",
    ),
    "vw": Format("abgate.sources.vw_text:vw_to_parquet"),
    "trec": Format("abgate.sources.trec:trec_to_parquet"),
}
