"""Accounts for every file that a study points at, and for each of its lines."""

from collections import Counter
from collections.abc import Iterator, Sequence

from pydantic import BaseModel

from abgate.pipeline.run import Document, Run
from abgate.sources.dsjson import COST
from abgate.sources.frozen import FrozenFile
from abgate.sources.snapshot import LeftOut
from evaluation.settings import plain
from evaluation.workflow import (
    Observation,
    accounted_for,
    cost_as_reward,
    counted,
    files_left_out,
)


class Unread(BaseModel):
    """The files that were left out of each table, by its role."""

    roles: dict[str, LeftOut]


def unread_file(run: Run) -> Document[Unread]:
    return Document(run.folder / "unread.json", Unread)


def file_accounts(run: Run, candidate: str | None = None) -> list[Observation]:
    """Report the files and lines of one candidate's tables, or with none of the shared ones."""
    unread = unread_file(run).read().roles if unread_file(run).exists() else {}
    found: list[Observation] = []
    for role, left_out in unread.items():
        if role.startswith(f"{candidate}/") if candidate else not role.startswith("candidates/"):
            title = role.removeprefix(f"{candidate}/").replace("/", " ").replace("_", " ")
            found += _account(title.capitalize(), run.snapshot.files[role], left_out)
    return found


def _account(title: str, files: Sequence[FrozenFile], left_out: LeftOut) -> Iterator[Observation]:
    rows = counted(sum(file.rows or 0 for file in files), "row")
    if empty := sum(file.empty_lists for file in files):
        rows += f", and {counted(empty, 'empty list')}"
    if files[0].delta:
        rows += f" from version {files[0].delta_version} of the Delta table"
    unread = {
        "outside the window": len(left_out.outside_window),
        "hidden": len(left_out.hidden),
        "linked to one that is read": len(left_out.links),
    }
    lines: Counter[str] = Counter()
    for file in files:
        lines.update(file.lines)
    yield accounted_for(title, len(files), unread, dict(lines.most_common()), rows)
    if left_out.doubtful:
        yield files_left_out(title, left_out.doubtful)


def cost_direction(run: Run) -> Iterator[Observation]:
    """Check that the rules point the right way, if Vowpal Wabbit's cost is the reward."""
    header = run.study.logs.columns.get("reward", "") if run.study.logs else ""
    if plain(header) != plain(COST):
        return
    rules = [claim for claim in run.study.claims() if claim.metric == "reward"]
    for negated in {file.format == "dsjson" for file in run.snapshot.files["logs"] if file.format}:
        if any(claim.higher_is_better != negated for claim in rules):
            yield cost_as_reward("The log", header, negated)
