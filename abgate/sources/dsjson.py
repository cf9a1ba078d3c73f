"""Converts the DSJSON decision logs of Vowpal Wabbit and Azure Personalizer to Parquet."""

import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from abgate.sources import vw_events
from abgate.sources.frozen import LineKind
from abgate.sources.raw import Lines, RawFile
from abgate.sources.vw_events import MALFORMED, Row

COST = "_label_cost"
_EVENT_KEYS = frozenset(("a", "p", "c", "_outcomes", "_labelIndex", "_label_action", COST))
# A study that maps one of these keys gets our column under that name: for a cost, the reward.
_OURS = {
    COST: "reward",
    "_label_probability": "propensity",
    "EventId": "request_id",
    "Timestamp": "timestamp",
}


def looks_like_dsjson(file: RawFile) -> bool:
    for line in islice(file.lines(), 50):
        with suppress(*MALFORMED):
            keys = (event := _parsed(line)).keys()
            if keys >= {COST, "_label_probability"} or (
                isinstance(event.get("c"), dict) and ("_outcomes" in keys or keys >= {"a", "p"})
            ):
                return True
    return False


def log_to_parquet(file: RawFile, target: Path) -> Lines:
    """Write a row for each slot of each event to `target`, and count the file's lines."""
    mapped, lines = set(file.source.columns.values()), Lines()

    def rows_of(event: Row) -> Iterator[Row]:
        for row in vw_events.log_rows(event):
            row |= {key: row.pop(_OURS[key], None) for key in mapped & _OURS.keys()}
            if "_label_Action" in mapped:
                row["_label_Action"] = vw_events.chosen_action(event)
            yield row

    vw_events.write_rows(_events(file, lines), rows_of, file, target)
    return lines


def policy_to_parquet(file: RawFile, target: Path) -> Lines:
    """Write each event's distribution over actions to `target`, and count the file's lines."""
    vw_events.write_rows(_events(file, lines := Lines()), vw_events.policy_rows, file, target)
    return lines


def _events(file: RawFile, lines: Lines) -> Iterator[tuple[int, Row]]:
    for number, line in enumerate(map(str.strip, file.lines()), start=1):
        if not line.startswith("{"):
            lines[LineKind.NO_EVENT if line else LineKind.BLANK] += 1
            continue
        try:
            event = _parsed(line)
        except MALFORMED as error:
            raise vw_events.malformed(file, number, error) from None
        lines[kind := _line_kind(event)] += 1
        if kind == LineKind.DATA:
            yield number, event


def _parsed(line: str) -> Row:
    """Parse an event as VW does: label keys in any case, and with no `c` it is its own context."""
    event = {
        key.lower() if key.startswith("_label_") else key: value
        for key, value in json.loads(line).items()
        if value is not None
    }
    return {"c": event} | event if "_multi" in event else event


def _line_kind(event: Row) -> LineKind:
    # VW drops an event with a `pdrop` of 1, which would weigh without limit.
    if event.get("_skipLearn") or event.get("pdrop") == 1:
        return LineKind.MARKED
    if event.keys() & _EVENT_KEYS:
        return (
            LineKind.NO_EVENT
            if event.get("a") == [] and "_outcomes" not in event
            else LineKind.DATA
        )
    if event.keys() & {"RewardValue", "o", "v"}:
        return LineKind.LATE_REWARD
    return LineKind.DATA if "EventId" in event else LineKind.NO_EVENT
