"""Counts how often a candidate has been tried, and gives each try its share of alpha."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import cache
from itertools import takewhile

from abgate.gate.decision import Look
from abgate.gate.evidence import Sketches
from abgate.ledger.tries import Try, record_try, recorded_tries, remember_trial, trial_tries
from abgate.pipeline.inputs import inputs_of
from abgate.pipeline.run import Run
from abgate.study.model import Study
from abgate.study.request import Request
from evaluation.settings import CallablePolicy, LogRatings, next_share
from evaluation.workflow import MinHashSketch, after_training, minhash_sketch

_LAPSE = timedelta(days=30)


def count_looks(run: Run) -> list[Look]:
    """Count each candidate's tries. Only a DAG run adds its own to the ledger."""
    request = run.request
    if not request.candidates:
        return []
    run.sketches.write(Sketches(candidates=_sketches(run)))
    present = _tries_of(run)
    if request.is_tuning:
        return [Look(number=1, tries=1, share=1, next_share=1) for _ in present]
    for tried in present if request.dag_id else ():
        record_try(tried, request.as_of)
    recorded = [each for each in recorded_tries() if each.run != request.id]
    trials = trial_tries() + ([] if request.dag_id else present)
    return [
        _look(tried, _earlier_tries(tried, request, recorded), request.study).model_copy(
            update={"rivals": _rivals(tried, present, request, recorded, trials)}
        )
        for tried in present
    ]


def remember_trials(run: Run) -> None:
    """Save the tries whose lift or metrics were shown, since a later choice may rest on them."""
    for tried, shown in zip(_tries_of(run), run.decision.read().candidates.values(), strict=True):
        figures = [shown.lift.value, *(metric.value for metric in shown.offline.values())]
        if any(figure is not None for figure in figures):
            remember_trial(tried.model_copy(update={"lacks_statement": shown.lacks_statement}))


def _tries_of(run: Run) -> list[Try]:
    tries, sketches = [], run.sketches.read().candidates
    for own, known, rows in zip(run.candidates, run.snapshot.fingerprints, sketches, strict=True):
        # A function with no fixed answers draws anew in every run, which is another chance.
        is_random = isinstance(own.spec.policy, CallablePolicy) and not known.answers
        drawn = run.snapshot.files_of(own.role).get("policy", []) if is_random else []
        tried = Try(
            run=run.request.id,
            study=run.study.name,
            candidate=own.name,
            version=own.version,
            data=f"{rows.total:016x}" + "".join(file.sha256[:8] for file in drawn),
            sample=rows.sample,
            fingerprint=known,
        )
        tries.append(tried)
    return tries


def _sketches(run: Run) -> list[MinHashSketch]:
    """Sketch the rows and values that decide on each candidate, whatever files they came in."""
    study, goal = run.study, run.study.goal()
    on_log = goal is not None and not study.is_offline(goal.metric)
    with inputs_of(run) as inputs:
        rated = MinHashSketch()
        if not (on_log or isinstance(study.ratings, LogRatings)) and inputs.holdout:
            rated = minhash_sketch(inputs.holdout.ratings, ["rating"])
        if not (study.logs and (production := inputs.production)):
            return [rated] * len(run.request.candidates)
        values = sorted({"reward", *study.logs.events, *(goal.columns if goal and on_log else ())})
        logs = production.log.sound

        @cache
        def after(until: datetime | None) -> MinHashSketch:
            if logs.missing:
                return rated
            logged = minhash_sketch(after_training(logs, until), values)
            return MinHashSketch((logged + rated).total, rated.sample or logged.sample)

        candidates = (study.candidates[name] for name in run.request.candidates)
        return [after(each.training_end(run.request.as_of)) for each in candidates]


def _earlier_tries(tried: Try, request: Request, recorded: Sequence[Try]) -> list[Try]:
    """Return the study's tries of this candidate, after those that it replaced on the same rows."""
    ours = _that_count([each for each in recorded if each.study == tried.study], tried, request)
    own = [each for each in ours if each.candidate == tried.candidate]
    if request.split:
        # Whichever candidate won the tuning, it was the study's try.
        return list({each.run: each for each in (*ours, *own)}.values())
    first, replaced = own[0] if own else tried, {}
    for each in takewhile(lambda each: each.run != first.run, ours):
        if each.candidate not in request.contenders and first.overlaps(each):
            replaced[each.run] = each.model_copy(update={"verdict": None})
    return [*replaced.values(), *own]


def _that_count(earlier: Sequence[Try], tried: Try, request: Request) -> list[Try]:
    """Leave out the tries that spend nothing.

    A blocked one could not have passed. One that only lacked a statement gives its place to the
    next try of its version. And an old one lapses, once its rows are no longer judged.
    """
    last = {each.version: each for each in (*earlier, tried)}
    return [
        each
        for each in earlier
        if each.verdict != "blocked"
        and not (each.lacks_statement and each is not last[each.version])
        and not (each.at and each.at < request.as_of - _LAPSE and not tried.overlaps(each))
    ]


def _look(tried: Try, earlier: Sequence[Try], study: Study) -> Look:
    """Number a try and find its share of alpha. The same version on the same data is one try."""
    tries: dict[tuple[str, str], bool] = {}
    for each in (*earlier, tried):
        key = each.version, each.data
        tries[key] = tries.get(key, False) or each.verdict == "pass"
    place, passed = list(tries).index((tried.version, tried.data)), list(tries.values())
    return Look(
        number=sum(version == tried.version for version, _ in list(tries)[: place + 1]),
        tries=len(tries),
        share=next_share(passed[:place], study.gate.looks, study.is_sequential),
        next_share=next_share(passed, study.gate.looks, study.is_sequential),
    )


def _rivals(
    tried: Try,
    present: Sequence[Try],
    request: Request,
    recorded: Sequence[Try],
    trials: Sequence[Try],
) -> int:
    """Count the other tries on these rows that this one may have been picked from."""
    runs, trials = ([e for e in some if tried.overlaps(e)] for some in (recorded, trials))
    ours = [each for each in runs if each.study == tried.study]
    paid = {(each.version, each.data) for each in ours if each.verdict != "blocked"}
    known = {each.version for each in present} | {version for version, _ in paid}
    waiting = set(request.contenders) - set(request.candidates)
    others = [each for each in trials if each.version not in known]
    versions = {each.version for each in others}
    # One version of a candidate that the trigger left out has its share already.
    idle = {each.candidate for each in others if each.study == tried.study} & waiting
    elsewhere = {
        (each.study, each.candidate)
        for each in runs
        if each.study != tried.study and each.version not in known | versions
    }
    own = [e for e in trials if e.version == tried.version and (e.version, e.data) not in paid]
    windows = {each.data: each.lacks_statement for each in own}
    # The evaluation that led to the run is no extra try, but each earlier window was. Adding a
    # statement may have changed its rows.
    excused = windows.pop(tried.data, None) is None or any(windows.values())
    widest = max(Counter(each.run for each in ours).values(), default=0)
    dropped = max(widest - len(request.contenders), 0)
    return len(versions) - len(idle) + len(elsewhere) + max(len(windows) - excused, 0) + dropped
