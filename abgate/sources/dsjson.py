"""Reads the decision logs of Vowpal Wabbit and Azure Personalizer."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import accumulate
from operator import mul
from pathlib import Path
from typing import Any

from abgate.files import scratch_file
from abgate.sources.convert import TextFile, json_lines_to_parquet
from evaluation.errors import DataError

Row = dict[str, Any]


def log_to_parquet(file: TextFile, target: Path) -> int:
    return _convert(file, target, _log_rows)


def policy_to_parquet(file: TextFile, target: Path) -> int:
    """Each event holds the whole distribution that it was drawn from."""
    return _convert(file, target, _policy_rows)


def _convert(file: TextFile, target: Path, rows_of: Callable[[Row], Iterator[Row]]) -> int:
    """Returns how many lines were left out: blanks, late rewards and events marked _skipLearn."""
    skipped = 0
    with scratch_file(target.parent) as flat:
        with flat.open("w", encoding="utf-8") as out:
            for number, line in enumerate(file.lines(), start=1):
                try:
                    event = json.loads(line) if line.strip() else {"_skipLearn": True}
                    if event.get("_skipLearn") or "RewardValue" in event:
                        skipped += 1
                    else:
                        out.writelines(json.dumps(row) + "\n" for row in rows_of(event))
                except (
                    ValueError,
                    LookupError,
                    TypeError,
                    AttributeError,
                    ArithmeticError,
                    RecursionError,
                ) as error:
                    raise DataError(
                        f"{file.title}, line {number:,} is not a DSJSON event "
                        f"({type(error).__name__}: {error})."
                    ) from None
        json_lines_to_parquet(replace(file, path=flat, compression=None, encoding="utf-8"), target)
    return skipped


def _log_rows(event: Row) -> Iterator[Row]:
    shared = {**dict(_flattened(event["c"])), "request_id": event["EventId"]}
    shared |= {
        "timestamp": event.get("Timestamp"),
        "sampling_weight": 1 / (1 - event.get("pdrop", 0)),
    }
    if "_outcomes" not in event:
        # An event that no reward was joined to has no label, and cost nothing.
        action = event.get("_label_Action", event["a"][0])
        propensity = event.get("_label_probability", event["p"][event["a"].index(action)])
        reward = 0 - event.get("_label_cost", 0)
        yield shared | {
            "item_id": _item(event, action - 1),
            "propensity": propensity,
            "reward": reward,
        }
        return
    slots = event["_outcomes"]
    # A slot's probability is given the slots before it, so only whole-list estimators can use it.
    prefixes = accumulate((slot["_p"][0] for slot in slots), mul)
    for position, (slot, prefix) in enumerate(zip(slots, prefixes, strict=True), start=1):
        yield shared | {
            "position": position,
            "item_id": _item(event, slot["_a"][0]),
            "propensity": slot["_p"][0],
            "prefix_propensity": prefix,
            "conditional_propensity": slot["_p"][0],
            "reward": 0 - slot.get("_label_cost", 0),
        }


def _policy_rows(event: Row) -> Iterator[Row]:
    if "_outcomes" in event:
        raise ValueError("a multi-slot event cannot serve as `logging_policy`")
    for action, probability in zip(event["a"], event["p"], strict=True):
        item = _item(event, action - 1)
        yield {"request_id": event["EventId"], "item_id": item, "probability": probability}


def _item(event: Row, index: int) -> object:
    """The action's tag or id, or else its number from 1."""
    if index < 0:
        raise IndexError("actions count from 1")
    action = event["c"]["_multi"][index] if "_multi" in event["c"] else {}
    return action.get("_tag", action.get("i", {}).get("id", index + 1))


def _flattened(context: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Context features as columns such as User.age. Keys that start with _ are not features."""
    if isinstance(context, Mapping):
        for key, value in context.items():
            if not key.startswith("_"):
                yield from _flattened(value, f"{path}.{key}" if path else key)
    elif isinstance(context, list):
        for part in context:
            yield from _flattened(part, path) if isinstance(part, Mapping) else ()
    else:
        yield path, context
