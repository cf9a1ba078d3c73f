"""Finds the files that a source names, and their formats."""

import glob
from pathlib import Path

from abgate.study.tables import Format, Source
from evaluation.errors import DataError

FORMATS: dict[str, Format] = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".parquet": "parquet",
    ".pq": "parquet",
}
COMPRESSIONS = {".gz": "gzip", ".zst": "zstd", ".bz2": "bz2"}


def find_files(source: Source, folder: Path) -> list[Path]:
    """The source's files in name order. `folder` holds the study."""
    pattern = Path(source.path).expanduser()
    literal = folder / pattern
    # The study's own folder may have glob characters in its name, so it stays out of the pattern.
    matches = (
        [literal]
        if literal.exists()
        else [folder / m for m in glob.glob(str(pattern), root_dir=folder, recursive=True)]  # noqa: PTH207
    )
    files = {file for match in matches for file in _files_in(match, named=match == literal)}
    if not files:
        raise DataError(f"No file is at {literal}. Paths are relative to the study file.")
    return sorted(files)


def _files_in(path: Path, named: bool) -> list[Path]:
    if not path.is_dir():
        return [path] if named or not _is_bookkeeping(Path(path.name)) else []
    inside = (file for file in path.rglob("*") if file.is_file())
    return [file for file in inside if not _is_bookkeeping(file.relative_to(path))]


def _is_bookkeeping(path: Path) -> bool:
    """Such as _SUCCESS and .part.crc, which Spark and Hive leave beside data."""
    return any(part.startswith((".", "_")) for part in path.parts)


def compression_of(file: Path) -> str | None:
    return COMPRESSIONS.get(file.suffix.lower())


def format_of(file: Path, source: Source) -> Format:
    suffix = (file.with_suffix("") if compression_of(file) else file).suffix.lower()
    if found := source.format or FORMATS.get(suffix):
        return found
    raise DataError(
        f"The name of {file} does not tell its format. Set `format` to csv, tsv, jsonl, "
        "parquet or trec, or leave the file out with a path such as logs/*.csv."
    )
