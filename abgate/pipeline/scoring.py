"""Scores the logged requests with a policy's function, and freezes what it returns."""

import operator
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from abgate import home
from abgate.files import scratch_file
from abgate.pipeline.inputs import inputs_of
from abgate.pipeline.model_process import Call, call_model
from abgate.pipeline.run import Run
from abgate.sources.frozen import FrozenFile
from abgate.sources.store import freeze_file, local
from abgate.study.callables import module_file
from evaluation.policies.functions import requests_of
from evaluation.settings import CallablePolicy
from evaluation.workflow import after_training, training_end


class _Scored(NamedTuple):
    """A model's output, and the other files beside the study that it imported."""

    output: FrozenFile
    imports: list[FrozenFile]


def score_log(run: Run, owner: str, role: str, policy: CallablePolicy) -> None:
    """Call the policy's function on the log, and add its output to the snapshot under `role`.

    Its code and its artifact are frozen already, under the roles of their `owner`.
    """
    files = run.snapshot.files
    artifact = [home.snapshots() / file.stored for file in files.get(f"{owner}/artifact", [])]
    score = partial(_score_batches, policy.callable, run.request.study_path.parent, artifact)
    with inputs_of(run) as inputs:
        if not (run.study.logs and inputs.production) or inputs.production.log.sound.missing:
            parts = score(iter(()))
        else:
            until = training_end([policy.trained_until], run.request.as_of)
            logs = after_training(inputs.production.log.sound, until)
            requests = requests_of(logs, [*run.study.logs.segments, *run.study.logs.features])
            parts = inputs.engine.reduce(requests, home.carried(score), operator.add)
    files[role] = [part.output for part in parts]
    if imports := {file.name: file for part in parts for file in part.imports}:
        files[f"{owner}/imports"] = list(imports.values())


def _score_batches(
    target: str, folder: Path, artifact: list[Path], batches: Iterator[Any]
) -> list[_Scored]:
    with (
        scratch_file(home.snapshots()) as requests,
        scratch_file(home.snapshots()) as output,
        scratch_file(home.snapshots()) as answer,
    ):
        first = next(iter(batches), pa.record_batch({}))
        with pa.ipc.new_stream(str(requests), first.schema) as writer:
            for batch in chain([first], batches):
                writer.write_batch(batch)
        files = {"requests": requests, "output": output, "answer": answer}
        imported = call_model(Call(target=target, folder=folder, artifact=artifact, **files))
        imports = [
            freeze_file(local(file, str(file.relative_to(folder))))
            for file in imported
            if file != module_file(target, folder)
        ]
        return [_Scored(freeze_file(local(output, f"the output of {target}")), imports)]
