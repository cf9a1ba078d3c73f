"""Has a policy's function score the logged requests, and freezes what it returns."""

import operator
from collections.abc import Iterator
from itertools import chain
from typing import Any

import pyarrow as pa

from abgate import home
from abgate.files import scratch_file
from abgate.pipeline.answers import Scored, with_earlier_answers
from abgate.pipeline.inputs import inputs_of
from abgate.pipeline.model_process import Call, call_model
from abgate.pipeline.run import Run
from abgate.sources.store import freeze_file, local
from abgate.study.callables import module_file
from abgate.study.policies import CallablePolicy
from evaluation.engines.duck import DuckEngine
from evaluation.workflow.functions import requests_of
from evaluation.workflow.off_policy import after_training


def score_log(run: Run, owner: str, policy: CallablePolicy, version: str | None = None) -> Scored:
    """Call `function(requests)`, or `function(requests, artifact)`, on each batch of the log.

    The code and the artifact are frozen already, under the roles of their `owner`.
    """
    code, frozen = (run.snapshot.files.get(f"{owner}/{part}", []) for part in ("code", "artifact"))
    artifact = [home.snapshots() / file.stored for file in frozen]
    target, folder = policy.callable, run.request.study_path.parent

    def score(batches: Iterator[Any]) -> list[Scored]:
        store = home.snapshots()
        with (
            scratch_file(store) as requests,
            scratch_file(store) as output,
            scratch_file(store) as answer,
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
            return [Scored([freeze_file(local(output, f"the output of {target}"))], imports)]

    with inputs_of(run) as inputs:
        if not (run.study.logs and inputs.production) or inputs.production.log.sound.missing:
            return _together(score(iter(())))
        logs = after_training(inputs.production.log.sound, policy.trained_until)
        requests = requests_of(logs, [*run.study.logs.segments, *run.study.logs.features])

        def score_all(query: str) -> Scored:
            return _together(inputs.engine.reduce(query, home.carried(score), operator.add))

        if not isinstance(inputs.engine, DuckEngine):
            return score_all(requests)
        # Other studies, and the two shares of one that tunes, each have requests of their own.
        asker = run.study.name, run.request.is_tuning
        model = (*asker, target, version, [file.sha256 for file in (*code, *frozen)])
        return with_earlier_answers(inputs.engine, model, folder, requests, score_all)


def _together(parts: list[Scored]) -> Scored:
    imports = {file.name: file for part in parts for file in part.imports}
    return Scored([file for part in parts for file in part.outputs], list(imports.values()))
