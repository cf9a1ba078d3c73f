"""Freezes a source as Parquet in the store, and reads frozen files back as one table."""

import math
import operator
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple

import duckdb
import pyarrow.parquet as pq
from pydantic import BaseModel, Field

from abgate import home
from abgate.files import scratch_file
from abgate.sources.delta import freeze_delta
from abgate.sources.frozen import SKIPPED, FrozenFile
from abgate.sources.paths import Bounds, File, delta_table, find_files, within
from abgate.sources.raw import RawFile, TableKind
from abgate.sources.sql import query_to_parquet
from abgate.sources.store import freeze_file, is_sound, is_trusted, local
from abgate.sources.tabulate import tabulate
from evaluation.engines import sql
from evaluation.engines.base import Engine, Stored
from evaluation.errors import DataError
from evaluation.settings import Source, plain

# Every table has one of these columns, which tells its header from a title above it.
_LANDMARKS = ("item_id", "request_id", "user_id")
_KINDS = {"logs": TableKind.LOG, "logging_policy": TableKind.LOGGING_POLICY, "": TableKind.UNKNOWN}
_LISTS = ("policy", "recommendations", "retrieved", "scores")
_SMALL_FILE = 500_000


class LeftOut(BaseModel):
    """The files under a path that were not read. `doubtful` ones are hidden, yet look like data."""

    outside_window: list[str] = Field(default_factory=list)
    hidden: list[str] = Field(default_factory=list)
    links: list[str] = Field(default_factory=list)
    doubtful: list[str] = Field(default_factory=list)


class Plan(NamedTuple):
    """The work of freezing one source: a job for each file, and the files' size in bytes."""

    jobs: list[Callable[[], FrozenFile]]
    size: float
    left_out: LeftOut


def freeze_source(
    engine: Engine,
    source: Source,
    folder: Path,
    role: str,
    bounds: Bounds | None = None,
    landmarks: Sequence[str] = (),
    named: Sequence[str] = (),
) -> tuple[list[FrozenFile], LeftOut]:
    """Freeze one source. The arguments are those of `plan_source`."""
    plan = plan_source(source, folder, role, bounds, landmarks, named)
    return freeze_plans(engine, [plan])[0], plan.left_out


def freeze_plans(engine: Engine, plans: Sequence[Plan]) -> list[list[FrozenFile]]:
    """Run the jobs of all the plans together, and return each plan's files."""
    jobs = [job for plan in plans for job in plan.jobs]
    brief = sum(plan.size for plan in plans) < _SMALL_FILE * len(jobs)
    frozen = iter(engine.each(home.carried(operator.call), jobs, brief))
    return [[next(frozen) for _ in plan.jobs] for plan in plans]


def plan_source(
    source: Source,
    folder: Path,
    role: str,
    bounds: Bounds | None = None,
    landmarks: Sequence[str] = (),
    named: Sequence[str] = (),
) -> Plan:
    """List a source's files and say how to freeze each. A query or a Delta table is copied now.

    `folder` holds the study. A table that is only looked at has no `role`. `bounds` limit a query,
    and the day folders that are read. `landmarks` are further names that mark a header, and `named`
    are the columns that the study uses, beyond those in the source's own settings.
    """
    is_lists = role.startswith("arms/") or (
        role.rpartition("/")[2] in _LISTS and not role.startswith("events/")
    )
    own = (*source.columns.values(), *source.where, *(source.keys or ()))
    read = partial(
        _as_table,
        source=source,
        kind=_KINDS.get(role, TableKind.LISTS if is_lists else TableKind.OTHER),
        landmarks=(*(source.columns.get(ours, ours) for ours in _LANDMARKS), *landmarks),
        named=tuple(sorted({*own, *named})),
    )
    if source.path is None:
        with scratch_file(home.snapshots()) as rows:
            window = bounds or (None, datetime.now(UTC))
            query_to_parquet(str(source.connection), str(source.query), window, folder, rows)
            result = read(freeze_file(local(rows, f"the query for {role}")))
        return Plan([lambda: result], 0, LeftOut())
    if table := delta_table(source.path, folder):
        result = read(freeze_delta(table, bounds))
        return Plan([lambda: result], 0, LeftOut())

    def freeze(file: File) -> FrozenFile:
        format_name, place = file.format(source), {"partition": file.partition, "day": file.day}
        return read(freeze_file(file).model_copy(update=place), format_name, file.compression)

    listing = find_files(source.path, folder)
    files = within(listing.files, bounds) if bounds else listing.files
    left_out = LeftOut(
        outside_window=sorted({file.name for file in listing.files} - {f.name for f in files}),
        hidden=[file.name for file in listing.hidden],
        links=[file.name for file in listing.links],
        doubtful=[file.name for file in listing.hidden if _is_like_data(file)],
    )
    return Plan([partial(freeze, file) for file in files], sum(map(_size, files)), left_out)


def _size(file: File) -> float:
    """A file's size in bytes. Any download is worth a thread, so it counts as large."""
    # One that cannot be read is reported when it is frozen.
    with suppress(OSError):
        return math.inf if file.is_remote else file.path.stat().st_size
    return 0


def _is_like_data(file: File) -> bool:
    is_folder = not file.is_remote and file.path.is_dir()
    return "/_" in f"/{file.name}" and bool(file.named_format or is_folder)


def _as_table(
    frozen: FrozenFile,
    format_name: str = "parquet",
    compression: str | None = None,
    *,
    source: Source,
    kind: TableKind,
    landmarks: tuple[str, ...],
    named: tuple[str, ...],
) -> FrozenFile:
    # A header has only the first part of a path.
    landmarks += tuple(name.partition(".")[0] for name in landmarks if "." in name)
    if format_name != "vw":
        # Other names change nothing, and would have a file converted again for each study.
        named = tuple(name for name in named if "." in name)
    path = home.snapshots() / frozen.stored
    file = RawFile(path, frozen.name, source, compression, landmarks, named)
    return tabulate(frozen, file, format_name, kind)


def frozen_rows(
    engine: Engine, files: Sequence[FrozenFile], time_column: str = "timestamp"
) -> Stored:
    """Open frozen files as one table, with the columns that their folders' names supply."""
    _verify(engine, files)
    paths = [home.snapshots() / file.stored for file in files]
    types = [_types(path, file.name) for path, file in zip(paths, files, strict=True)]
    present = {plain(header) for own in types for header in own}
    by_folder = [_folder_columns(file, time_column) for file in files]
    keys = [key for each in by_folder for key in each if plain(key) not in present]
    implied = {key: [each.get(key) for each in by_folder] for key in keys}
    for own, file, columns in zip(types, files, by_folder, strict=True):
        own |= {key.lower(): "string" for key in columns if key in implied}
        # A file with no rows lacks nothing.
        if file.rows == 0:
            own.clear()
    skipped: Counter[str] = Counter()
    for file in files:
        skipped.update({kind: count for kind, count in file.lines.items() if kind in SKIPPED})
    try:
        return engine.parquet(paths, implied)._replace(file_types=types, skipped=skipped)
    except (duckdb.DataError, duckdb.ProgrammingError, duckdb.NotSupportedError) as error:
        cause = str(error).splitlines()[0]
        for path, file in zip(paths, files, strict=True):
            cause = cause.replace(str(path), file.name)
        raise DataError(f"{files[0].name} cannot be read with the rest: {cause}") from None


def _verify(engine: Engine, files: Sequence[FrozenFile]) -> None:
    """Check the hashes of the files that this process did not freeze itself."""
    doubted = [file for file in files if not is_trusted(file.stored)]
    names, brief = [file.stored for file in doubted], all(f.size < _SMALL_FILE for f in doubted)
    sound = engine.each(home.carried(is_sound), names, brief)
    for file in (file for file, is_whole in zip(doubted, sound, strict=True) if not is_whole):
        raise DataError(
            f"The snapshot of {file.name} is damaged or gone. A new run makes it again."
        )


def _types(path: Path, title: str) -> dict[str, str]:
    types = {field.name.lower(): str(field.type) for field in pq.read_schema(path)}
    for header in types.keys() & {"file_index", "file_row_number", sql.ROW}:
        raise DataError(f"{title}: the engine needs the name {header!r}. Rename that column.")
    return types


def _folder_columns(file: FrozenFile, time_column: str) -> dict[str, str | None]:
    return file.partition | ({time_column: f"{file.day:%Y-%m-%d}"} if file.day else {})
