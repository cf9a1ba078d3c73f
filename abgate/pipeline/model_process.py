"""Calls a user's model in a process of its own, where it cannot end ours or print for it."""

import os
import subprocess
import sys
import traceback
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel

from abgate.files import write_atomically
from abgate.study.callables import loaded, local_modules
from evaluation.errors import DataError
from evaluation.policies.functions import OUTPUT, outputs

_STANDARD_ERROR = 2


class Call(BaseModel):
    """A model process's job: score the Arrow stream `requests`, and write `answer` last."""

    target: str
    folder: Path
    artifact: list[Path]
    requests: Path
    output: Path
    answer: Path


class Answer(BaseModel):
    """How a model process ended: with an error, or with the files that it imported."""

    error: str | None = None
    imports: list[Path] = []


def call_model(call: Call) -> list[Path]:
    """Run a model in a new process, and return the files beside the study that it imported."""
    status = subprocess.run(
        [sys.executable, "-P", "-m", __name__, call.model_dump_json()],
        stdout=_STANDARD_ERROR,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(path or "." for path in sys.path)},
    ).returncode
    if not call.answer.exists():
        how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        raise DataError(f"{call.target} {how} before it had scored every request.")
    answer = Answer.model_validate_json(call.answer.read_bytes())
    if answer.error:
        raise DataError(answer.error)
    return answer.imports


def _answer(call: Call) -> Answer:
    before = set(sys.modules)
    try:
        with loaded(call.target, call.folder) as function:
            _score(function, call)
            return Answer(imports=sorted(local_modules(call.folder, before).values()))
    except DataError as error:
        return Answer(error=str(error))
    except BaseException as error:
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [frame for frame in frames if Path(frame.filename).is_relative_to(call.folder)]
        place = f" in {Path(theirs[-1].filename).name}, line {theirs[-1].lineno}" if theirs else ""
        return Answer(error=f"{call.target} failed{place}: {type(error).__name__}: {error}")


def _score(function: Any, call: Call) -> None:
    with pq.ParquetWriter(call.output, OUTPUT) as writer, call.requests.open("rb") as stream:
        batches = pa.ipc.open_stream(stream)
        for output in outputs(lambda each: function(each, *call.artifact), batches, call.target):
            writer.write_table(output)


if __name__ == "__main__":
    given = Call.model_validate_json(sys.argv[1])
    write_atomically(given.answer, _answer(given).model_dump_json())
