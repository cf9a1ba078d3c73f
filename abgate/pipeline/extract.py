"""Freezes the study and every input that it names."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from itertools import chain

from abgate.gate.evidence import Snapshot
from abgate.pipeline.engines import open_engine
from abgate.pipeline.file_accounts import Unread, unread_file
from abgate.pipeline.identity import identify
from abgate.pipeline.inputs import Inputs, inputs_of
from abgate.pipeline.looks import count_looks
from abgate.pipeline.run import Run
from abgate.pipeline.scoring import score_log
from abgate.pipeline.team_suite import SUITE_ROLE
from abgate.pipeline.tracking import step
from abgate.sources.paths import Bounds
from abgate.sources.snapshot import Plan, freeze_plans, plan_source
from abgate.sources.store import freeze_file, local, make_durable
from abgate.sources.versions import model_files
from abgate.study.model import Study
from abgate.study.request import Request
from evaluation.errors import DataError
from evaluation.settings import CallablePolicy, ColumnPolicy, LogColumn, PolicySpec, Ratings, Source


def extract(run: Run, request: Request) -> None:
    """Copy the request's inputs into the snapshot store, unless the run has a snapshot."""
    with extracted(run, request):
        pass


@contextmanager
def extracted(run: Run, request: Request) -> Iterator[Inputs]:
    """Run `extract` and keep the inputs open, so that later steps need not read the log again."""
    with ExitStack() as held:
        with step(run, "Freezing the inputs"):
            if is_new := not run.snapshot_file.exists():
                _freeze_inputs(run, request)
            inputs = held.enter_context(inputs_of(run))
            if is_new:
                identify(run)
                run.snapshot.looks = count_looks(run)
                # Nothing is reproduced from a run that is not recorded.
                make_durable(chain(*run.snapshot.files.values()) if request.dag_id else ())
                run.snapshot_file.write(run.snapshot)
        yield inputs


def _freeze_inputs(run: Run, request: Request) -> None:
    run.request_file.write(request)
    run.snapshot = Snapshot(files={}, versions=[])
    unread_file(run).write(freeze_tables(run))
    if suite := request.study.validation.suite:
        run.snapshot.files[SUITE_ROLE] = [freeze_file(local(request.study_path.parent / suite))]
    for role, policy in _shared_policies(request).items():
        if isinstance(policy, CallablePolicy):
            freeze_model(run, role, policy)
            score_log(run, role, role, policy)
    for candidate in run.candidates:
        freeze_model(run, candidate.role, own := candidate.spec.policy)
        if isinstance(own, CallablePolicy) and request.study.logs:
            score_log(run, candidate.role, f"{candidate.role}/policy", own)


def freeze_tables(run: Run, prefix: str = "") -> Unread:
    """Add the tables whose role has this prefix to the snapshot, and return the files left out."""
    sources = {role: s for role, s in _sources(run.request).items() if role.startswith(prefix)}
    with open_engine(run.study) as engine:
        plans = {role: _plan(run.request, role, source) for role, source in sources.items()}
        run.snapshot.files.update(zip(plans, freeze_plans(engine, [*plans.values()]), strict=True))
    return Unread(roles={role: plan.left_out for role, plan in plans.items()})


def freeze_again(request: Request) -> None:
    """Freeze the request's files again, which restores the damaged snapshots of unchanged ones."""
    with open_engine(request.study) as engine:
        for role, source in _sources(request).items():
            with suppress(DataError):
                if source.path:
                    make_durable(*freeze_plans(engine, [_plan(request, role, source)]))


def _plan(request: Request, role: str, source: Source) -> Plan:
    # Only the log's day folders are skipped: the last event tells how complete the events are,
    # and all of a candidate's files together are its version.
    bounds = _bounds(request) if role == "logs" or source.query else None
    folder, named = request.study_path.parent, _named_columns(request.study)
    table = role.rpartition("/")[2] if role.startswith("candidates/") else role
    return plan_source(source, folder, table, bounds, named=named)


def _bounds(request: Request) -> Bounds | None:
    """The log's window, extended by the longest time for which an event is still credited."""
    logs = request.study.logs
    if logs is None or logs.window is None:
        return None
    since, until = logs.window.bounds(request.as_of)
    return since, until + max((events.wait for events in logs.events.values()), default=timedelta())


def _shared_policies(request: Request) -> dict[str, PolicySpec]:
    """The policies that belong to no candidate. A check of the log alone needs no control."""
    policies = request.study.shared_policies()
    return {
        role: p for role, p in policies.items() if request.candidates or role != "baseline/policy"
    }


def _sources(request: Request) -> dict[str, Source]:
    """Every table that the run reads, by its role."""
    study = request.study
    sources: dict[str, object] = {"logs": study.logs, **_shared_policies(request)}
    if study.logs:
        sources["eligible"] = study.logs.eligible
        sources |= {f"events/{metric}": events for metric, events in study.logs.events.items()}
    if request.candidates:
        sources |= {"ratings": study.ratings, "training": study.training, "items": study.items}
        sources |= {f"baseline/{role}": source for role, source in study.baseline.sources().items()}
    for index, name in enumerate(request.candidates):
        own = study.candidates[name].sources()
        sources |= {f"candidates/{index}/{role}": source for role, source in own.items()}
    return {role: source for role, source in sources.items() if isinstance(source, Source)}


def _named_columns(study: Study) -> list[str]:
    """The columns that the study names. Any of them may be the path of a nested field."""
    named = [*study.log_metrics(), *study.key_columns()]
    named += [c for p in study.policies() if isinstance(p, ColumnPolicy) for c in p.columns_used()]
    if logs := study.logs:
        named += logs.features
        named += [logs.arms.column] if logs.arms else []
        named += [logs.eligible.column] if isinstance(logs.eligible, LogColumn) else []
    if isinstance(study.ratings, Ratings):
        named += study.ratings.own_columns()
    if items := study.items:
        named += filter(None, (*items.features, items.category))
    return named


def freeze_model(run: Run, owner: str, policy: PolicySpec | None) -> None:
    for part, file in model_files(policy, run.request.study_path.parent).items():
        run.snapshot.files[f"{owner}/{part}"] = [freeze_file(local(file))]
