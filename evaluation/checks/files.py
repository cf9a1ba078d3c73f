"""What became of the files that a table's path names, and of their lines."""

from collections.abc import Mapping, Sequence

from evaluation.checks.observations import EXAMPLES, Observation, counted


def accounted_for(
    title: str, files: int, unread: Mapping[str, int], lines: Mapping[str, int], rows: str
) -> Observation:
    """`unread` counts other files by reason, `lines` all lines by fate. `rows` is in words."""
    parts = [f"{counted(files, 'file')} read{_listed(unread)}"]
    if total := sum(lines.values()):
        parts.append(f"{counted(total, 'line')} ({_listed(lines).removeprefix(', ')})")
    return Observation("accounted_for", 0, f"{title}: {'; '.join([*parts, rows])}.")


def _listed(counts: Mapping[str, int]) -> str:
    return "".join(f", {count:,} {why}" for why, count in counts.items() if count)


def files_left_out(title: str, names: Sequence[str]) -> Observation:
    statement = f"{title}: {counted(len(names), 'name')} that could hold data began with _."
    return Observation("files_left_out", len(names), statement, tuple(names[:EXAMPLES]))


def lines_left_out(title: str, why: str, by_file: Mapping[str, int]) -> Observation:
    count = sum(by_file.values())
    examples = tuple(f"{name} has {lines:,}" for name, lines in by_file.items())
    statement = f"{title}: {counted(count, 'line')} {why} could not be used."
    return Observation("lines_left_out", count, statement, examples[:EXAMPLES])


def cost_as_reward(title: str, header: str, negated: bool) -> Observation:
    """For rules that would pass a candidate for raising a cost."""
    statement = (
        f"{title}: the reward is {header} negated, but a rule wants it to fall."
        if negated
        else f"{title}: {header} is a cost, which is better when lower, but is read as the reward."
    )
    fix = None if negated else "Set `format: dsjson` beside its `path`, which negates the cost."
    return Observation("cost_direction", 1, statement, fault=True, fix=fix)
