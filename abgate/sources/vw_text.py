"""Converts Vowpal Wabbit's text examples (--cb, --cb_adf, --ccb_explore_adf, --slates)."""

import re
from collections.abc import Iterator
from itertools import groupby, islice
from pathlib import Path
from typing import NamedTuple

from abgate.sources import vw_events
from abgate.sources.frozen import LineKind
from abgate.sources.raw import Lines, RawFile
from abgate.sources.vw_events import MALFORMED, Row

_FIRST_LINE = re.compile(r"((ccb |slates )?shared|\d+:[-+\d.eE]+:[\d.eE-]+ )[^|,]*\|.*")


class _Line(NamedTuple):
    number: int
    label: list[str]
    tag: str | None
    features: str

    @property
    def costs(self) -> list[list[str]]:
        return [word.split(":") for word in self.label if ":" in word]


def looks_like_vw(file: RawFile) -> bool:
    return any(_FIRST_LINE.fullmatch(line) for line in islice(file.lines(), 10))


def vw_to_parquet(file: RawFile, target: Path) -> Lines:
    vw_events.write_rows(_events(file, lines := Lines()), vw_events.log_rows, file, target)
    return lines


def _events(file: RawFile, lines: Lines) -> Iterator[tuple[int, Row]]:
    named, spans_lines = {*file.named, *file.landmarks}, _spans_lines(file)
    for is_blank, group in groupby(_lines(file), _is_blank):
        if is_blank:
            lines[LineKind.BLANK] += sum(1 for _ in group)
            continue
        for example in [list(group)] if spans_lines else ([line] for line in group):
            try:
                event = _of_lines(example, named) if spans_lines else _of_line(example[0], named)
            except MALFORMED as error:
                raise vw_events.malformed(file, example[0].number, error) from None
            lines[LineKind.DATA if event else LineKind.NO_LABEL] += len(example)
            if event:
                yield example[0].number, event


def _lines(file: RawFile) -> Iterator[_Line]:
    for number, line in enumerate(file.lines(), start=1):
        head, bar, features = line.partition("|")
        words = head.split()
        # The last word before the bar is a tag if it touches the bar or starts with a quote.
        has_tag = words and (words[-1].startswith("'") or (bar and not head[-1].isspace()))
        tag = words.pop().removeprefix("'") if has_tag else None
        yield _Line(number, words, tag, bar + features)


def _is_blank(line: _Line) -> bool:
    return not (line.label or line.tag or line.features)


def _spans_lines(file: RawFile) -> bool:
    """Whether an example has a line for each action. VW is told so, but the file must show it."""
    first = list(islice(_lines(file), 10_000))
    if any(line.label[:1] in (["shared"], ["ccb"], ["slates"]) for line in first):
        return True
    groups = [list(group) for is_blank, group in groupby(first, _is_blank) if not is_blank]
    labels = [sum(bool(line.costs) for line in group) for group in groups]
    is_parted = any(map(_is_blank, first))
    return is_parted and max(labels, default=0) == 1 and any(len(group) > 1 for group in groups)


def _of_line(line: _Line, named: set[str]) -> Row | None:
    if not _is_labelled(line):
        return None
    event = _labelled(line.costs)
    return event | {"_label_action": int(line.costs[0][0]), "c": _features([line], named)}


def _is_labelled(line: _Line) -> bool:
    """Whether a line has a cost. A bare number only names an action that was on offer."""
    if not all(word.isdigit() or ":" in word for word in line.label):
        raise ValueError("its label must be action:cost:probability")
    return bool(line.costs)


def _labelled(costs: list[list[str]]) -> Row:
    if len(costs) > 1 or len(costs[0]) != 3:
        raise ValueError("it must have one label of the form action:cost:probability")
    return {"_label_cost": float(costs[0][1]), "_label_probability": float(costs[0][2])}


def _of_lines(example: list[_Line], named: set[str]) -> Row | None:
    if example[0].label[:1] in (["ccb"], ["slates"]):
        return _of_slots(example, named)
    shared = example[:1] if example[0].label[:1] == ["shared"] else []
    actions = example[len(shared) :]
    if any(line.label[:1] == ["shared"] for line in actions):
        raise ValueError("a blank line must come before each `shared`")
    if not (chosen := [index for index, line in enumerate(actions) if _is_labelled(line)]):
        return None
    context = _features([*shared, actions[chosen[0]]], named)
    return _labelled([cost for line in actions for cost in line.costs]) | {
        "_labelIndex": chosen[0],
        "c": context | {"_multi": list(map(_action, actions))},
    }


def _of_slots(example: list[_Line], named: set[str]) -> Row | None:
    shared, actions, slots = (
        [line for line in example if line.label[1:2] == [kind]]
        for kind in ("shared", "action", "slot")
    )
    if len(shared) != 1 or len(actions) + len(slots) + 1 != len(example):
        raise ValueError("it must have one `shared` line, and then only `action` and `slot` lines")
    if not any(slot.costs for slot in slots):
        return None
    if not all(slot.costs for slot in slots):
        raise ValueError("only some of its slots say which action was chosen")
    chosen = [slot.label[2].partition(",")[0].split(":") for slot in slots]
    offered = list(map(_action, actions))
    event: Row = {"c": _features(shared, named) | {"_multi": offered}}
    if shared[0].label[0] == "ccb":
        outcomes = [{"_a": int(a), "_label_cost": float(c), "_p": float(p)} for a, c, p in chosen]
        return event | {"_outcomes": outcomes}
    for action, line in zip(offered, actions, strict=True):
        action["_slot_id"] = int(line.label[2])
    if cost := shared[0].label[2:]:
        event["_label_cost"] = float(cost[0])
    return event | {"_outcomes": [{"_a": int(a), "_p": float(p)} for a, p in chosen]}


def _action(line: _Line) -> Row:
    return {"_tag": line.tag} if line.tag else {}


def _features(lines: list[_Line], named: set[str]) -> Row:
    """Parse the features that the study names. A log of words can have millions of others."""
    found = {}
    for part in (part for line in lines for part in line.features.split("|")[1:] if part.strip()):
        words = part.split()
        space = "" if part[0].isspace() else words.pop(0).partition(":")[0] + "."
        for word in words:
            name, mark, value = word.partition("=" if "=" in word else ":")
            if space + name in named:
                found[space + name] = value if mark else "1"
    return found
