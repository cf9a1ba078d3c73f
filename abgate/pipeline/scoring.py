"""Scores the logged requests with a policy's function, and freezes what it returns."""

import hashlib
import operator
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from abgate import home
from abgate.files import scratch_file
from abgate.pipeline.inputs import inputs_of
from abgate.pipeline.model_process import call_model
from abgate.pipeline.run import Run
from abgate.sources.frozen import FrozenFile
from abgate.sources.store import adopt, freeze_file, is_sound, local
from evaluation.engines.sql import ROW
from evaluation.errors import DataError
from evaluation.policies.functions import requests_of
from evaluation.settings import CallablePolicy
from evaluation.workflow import after_training, sample_of, training_end


class _Scored(NamedTuple):
    """A model's output, and the other files beside the study that it loaded."""

    output: FrozenFile
    loaded: list[FrozenFile]


def score_log(run: Run, owner: str, role: str, policy: CallablePolicy) -> None:
    """Call the policy's function on the log, and add its output to the snapshot under `role`.

    Its code and its artifact are frozen already, under the roles of their `owner`.
    """
    folder = run.request.study_path.parent
    score = partial(_score_batches, policy.callable, folder, _artifact(run, owner))
    with inputs_of(run) as inputs:
        if requests := _requests(run, policy):
            parts = inputs.engine.reduce(requests, home.carried(score), operator.add)
        else:
            parts = score(iter(()))
    run.snapshot.files[role] = [part.output for part in parts]
    if loaded := {file.name: file for part in parts for file in part.loaded}:
        run.snapshot.files[f"{owner}/imports"] = list(loaded.values())


def ask_sample(run: Run, owner: str, policy: CallablePolicy) -> tuple[str | None, dict[str, float]]:
    """Freeze a sample of the log's requests. Return that file's name, and the answers to them."""
    with inputs_of(run) as inputs:
        query = _requests(run, policy, sampled=True)
        batches: list[Any] = inputs.engine.reduce(query, list, operator.add) if query else []
    if not any(batches):
        return None, {}
    sample = pa.Table.from_batches(batches).sort_by(ROW).drop_columns(ROW).combine_chunks()
    with scratch_file(home.snapshots()) as file:
        # Twice, to tell a function that draws at random from one that has changed.
        rows = np.arange(2 * len(sample)).reshape(2, -1)
        _write(file, (sample.append_column(ROW, [each]).to_batches()[0] for each in rows))
        name = adopt(file)
    # It has answered the whole log. If it cannot answer a part, its files alone identify it.
    with suppress(DataError):
        folder = run.request.study_path.parent
        return name, answers_to(name, policy.callable, folder, _artifact(run, owner))
    return None, {}


def answers_to(sample: str, target: str, folder: Path, artifact: list[Path]) -> dict[str, float]:
    """Return a checksum of the answer to each request of a frozen sample, or none if they vary."""
    if not is_sound(sample):
        raise DataError("The requests that it was asked have been pruned, or are in another home.")
    with scratch_file(home.snapshots()) as file:
        call_model(target, folder, artifact, home.snapshots() / sample, file)
        row, item, probability, score = (column for _, column in pd.read_parquet(file).items())
    with (home.snapshots() / sample).open("rb") as stream:
        requests = pa.ipc.open_stream(stream).read_next_batch().drop_columns(ROW).to_pandas()
    # Each item has a weight from -1 to 1. arcsinh keeps a huge score from hiding the others.
    weight = pd.util.hash_array(item.to_numpy(object)) / 2.0**63 - 1
    value = np.arcsinh(np.nan_to_num(score.fillna(probability), posinf=1e30, neginf=-1e30))
    first, again = np.bincount(row, weight * value, minlength=2 * len(requests)).reshape(2, -1)
    if not np.allclose(first, again, rtol=0, atol=1e-6 * np.abs(first).max()):
        return {}
    texts = (repr(request[1:]).encode() for request in requests.itertuples(name=None))
    keys = (hashlib.sha256(text).hexdigest()[:16] for text in texts)
    return dict(zip(keys, first.tolist(), strict=True))


def _requests(run: Run, policy: CallablePolicy, sampled: bool = False) -> str | None:
    """Return SQL for the requests after the model's training, or None if the log is unusable."""
    with inputs_of(run) as inputs:
        if not inputs.production or (log := inputs.production.log).sound.missing:
            return None
        until = training_end([policy.trained_until], run.request.as_of)
        # A sample is of all users, so that tuning and the decision see the same version.
        logs = after_training(log.without_bad_rows if sampled else log.sound, until)
        known = [*log.given.segments, *log.given.features]
        return requests_of(sample_of(logs) if sampled else logs, known)


def _artifact(run: Run, owner: str) -> list[Path]:
    return [home.snapshots() / f.stored for f in run.snapshot.files_of(owner).get("artifact", [])]


def _score_batches(
    target: str, folder: Path, artifact: list[Path], batches: Iterator[Any]
) -> list[_Scored]:
    with scratch_file(home.snapshots()) as requests, scratch_file(home.snapshots()) as output:
        _write(requests, iter(batches))
        names = call_model(target, folder, artifact, requests, output)
        loaded = [freeze_file(local(folder / name, name)) for name in names]
        return [_Scored(freeze_file(local(output, f"the output of {target}")), loaded)]


def _write(file: Path, batches: Iterator[Any]) -> None:
    first = next(batches, pa.record_batch({}))
    with pa.ipc.new_stream(str(file), first.schema) as writer:
        for batch in chain([first], batches):
            writer.write_batch(batch)
