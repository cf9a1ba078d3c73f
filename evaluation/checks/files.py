"""Reports which of a table's files, lines and rows were left out."""

from collections.abc import Mapping, Sequence

from evaluation.checks.check import Check, Fault, Leftover
from evaluation.checks.leftovers import reach, reach_of_rows
from evaluation.checks.observations import EXAMPLES, Observation, counted, not_finite
from evaluation.data.tables import Table
from evaluation.engines import sql

ACCOUNTED_FOR = Check(
    "accounted_for", "info", "Every file and line is read, or counted as left out."
)
LINES_LEFT_OUT = Leftover(
    "lines_left_out",
    "If they were events, export the log again with each one whole and labelled. If not, remove "
    "them.",
)
# A whole file holds no more of one policy's rows than of another's.
FILES_LEFT_OUT = Check(
    "files_left_out", "info", "If they are data, remove the _ that begins their names."
)
COST_DIRECTION = Fault(
    "cost_direction",
    "The reward is the negated cost: write the rules for a reward that should rise.",
)
DUPLICATE_FILES = Fault("duplicate_files", "Remove the copy, or narrow the path to leave it out.")
BAD_ROWS = Leftover(
    "bad_rows", "Repair them: unless they are lost at random, the estimates are biased."
)


def accounted_for(
    title: str, files: int, unread: Mapping[str, int], lines: Mapping[str, int], rows: str
) -> Observation:
    """Sum up what was read. `unread` counts files and `lines` counts lines, each by reason."""
    parts = [f"{counted(files, 'file')} read{_listed(unread)}"]
    if total := sum(lines.values()):
        parts.append(f"{counted(total, 'line')} ({_listed(lines).removeprefix(', ')})")
    return Observation(ACCOUNTED_FOR, 0, f"{title}: {'; '.join([*parts, rows])}.")


def _listed(counts: Mapping[str, int]) -> str:
    return "".join(f", {count:,} {why}" for why, count in counts.items() if count)


def files_left_out(title: str, names: Sequence[str]) -> Observation:
    statement = f"{title}: {counted(len(names), 'name')} that could hold data began with _."
    return Observation(FILES_LEFT_OUT, len(names), statement, tuple(names[:EXAMPLES]))


def lines_left_out(logs: Table, why: str, by_file: Mapping[str, int]) -> Observation:
    count = sum(by_file.values())
    examples = tuple(f"{name} has {lines:,}" for name, lines in by_file.items())
    statement = f"{logs.title}: {counted(count, 'line')} {why} could not be used."
    return Observation(LINES_LEFT_OUT, reach_of_rows(logs, count), statement, examples[:EXAMPLES])


def cost_as_reward(title: str, header: str, negated: bool) -> Observation:
    """Report that the rules would pass a candidate for raising a cost."""
    statement = (
        f"{title}: the reward is {header} negated, but a rule wants it to fall."
        if negated
        else f"{title}: {header} is a cost, which is better when lower, but is read as the reward."
    )
    fix = None if negated else "Set `format: dsjson` beside its `path`, which negates the cost."
    return Observation(COST_DIRECTION, 1, statement, fix=fix)


def duplicate_files(title: str, copies: Sequence[str]) -> Observation:
    statement = f"{title} has {counted(len(copies), 'file')} delivered more than once."
    return Observation(DUPLICATE_FILES, len(copies), statement, tuple(copies[:EXAMPLES]))


def bad_rows(good: Table, bad: Table, metrics: Sequence[str], kept_in: str) -> Observation:
    """Report the rows that were left out. A reward that cannot be read may have been any."""
    of_rewards = (
        reach_of_rows(good, bad.count(f"{not_finite(m)} OR {sql.column(m)} != 0"), m)
        for m in metrics
    )
    moved = max([reach(good, bad.count() / good.count()), *of_rewards])
    statement = f"{good.title}: {counted(bad.count(), 'bad row')} left out, and kept in {kept_in}."
    return Observation(BAD_ROWS, moved, statement)
