"""The commands that help to write a study."""

import json
import shlex
from pathlib import Path

from abgate.cli import PASSED
from abgate.study.schema import study_schema


def init(logs: str, output: Path, **reading: str | None) -> int:
    from abgate.cli.starter import write_starter

    starter = write_starter(logs, output, **reading)
    for key, value in starter.settings.items():
        if not reading.get(key):
            print(f"It seems to need `{key}: {json.dumps(value)}`.")
    for ours, theirs in starter.guesses.items():
        lacking = "NOT FOUND, and required" if ours in starter.required else "none"
        print(f"{ours:<11} {lacking if theirs is None else repr(theirs)}")
    shape = starter.shape
    if shape.arms:
        print(f"{shape.arms!r} tells the arms apart: {shape.explores:.1%} of the rows explore.")
    elif shape.explores is not None:
        print(f"Production is a ranker that explores in {shape.explores:.1%} of the rows.")
    if shape.explores is not None:
        print(
            "A deterministic candidate will be held against that ranker, and not against the log."
        )
    if shape.slots > 1:
        print(f"Lists have {shape.slots} positions. The study shows how to credit an item in any.")
    if starter.is_ratings:
        print("These are ratings, so the study is offline. Name your model's lists in it.")
    step = "split" if starter.is_ratings and starter.split else "validate"
    print(
        f"Wrote {output}. Check those guesses, then run: abgate {step} {shlex.quote(str(output))}"
    )
    return PASSED


def split(path: Path, output: Path | None) -> int:
    from abgate.cli.split import write_split

    print(*write_split(path, output or path.parent), sep="\n")
    return PASSED


def schema() -> int:
    print(json.dumps(study_schema(), indent=1))
    return PASSED
