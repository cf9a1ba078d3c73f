"""Profiles the frozen inputs and has Great Expectations judge the profiles."""

from dataclasses import replace

from abgate.files import write_atomically
from abgate.gate.decision import Baseline
from abgate.gate.evidence import Checked, SharedChecks
from abgate.pipeline.accounting import (
    describe_log,
    identical_files,
    set_aside_bad_rows,
    unusable_lines,
)
from abgate.pipeline.file_accounts import cost_direction, file_accounts
from abgate.pipeline.inputs import Inputs, inputs_of, offline_question
from abgate.pipeline.run import CandidateRun, Run
from abgate.pipeline.team_suite import validate_by_team
from abgate.pipeline.tracking import step
from evaluation.settings import LogRatings, Metric
from evaluation.workflow import (
    BESIDE,
    CURVE_SUITE,
    Observation,
    Profiles,
    Thresholds,
    all_usable,
    check_trials,
    log_statements,
    profile_lists,
    profiles_from_json,
    profiles_to_json,
    training_statement,
)
from validations.findings import Finding
from validations.suites import Validated, validate


def validate_data(run: Run) -> None:
    """Check what all candidates share: the log, the logging policy, ratings and the baseline."""
    with step(run, "Validating the data"), inputs_of(run) as inputs:
        of_log: Profiles = {}
        baseline = Baseline(reason="The study has no logs.")
        if production := inputs.production:
            of_log = production.profiles()
            if "log" in of_log:
                of_log["log"] += [
                    identical_files(run, production.log),
                    *unusable_lines(run, production.log),
                    *cost_direction(run),
                    *set_aside_bad_rows(run, production.log),
                ]
            if all_usable(of_log) and (ruled := run.study.ruled_columns()):
                of_log["log"] += log_statements(production.logs, production.given, ruled)
            baseline = describe_log(run, production, all_usable(of_log))
        of_items, of_ratings = inputs.items.profiles(), {}
        if inputs.holdout:
            of_ratings = inputs.holdout.profiles(list(run.methods.metrics.values()), _ruled(run))
        others = of_items | {"files": file_accounts(run)}
        findings = _judge(run, "shared", of_log, of_ratings, others)
        if run.study.validation.suite and production and all_usable(of_log):
            findings += _kept(run, "team", validate_by_team(run, production))
        checks = SharedChecks(
            findings=findings,
            off_policy=bool(of_log) and all_usable(of_log | of_items),
            offline=bool(of_ratings) and all_usable(of_ratings | of_items),
            baseline=baseline,
        )
        run.checks.write(checks)


def observe_policies(run: Run) -> None:
    """Write what off-policy evaluation would observe of each policy, and estimate nothing."""
    with step(run, "Weighing the candidates"), inputs_of(run) as inputs:
        if not run.checks.read().off_policy:
            return
        trials = list(map(inputs.trial, run.candidates))
        for candidate, profiles in zip(run.candidates, check_trials(trials), strict=True):
            write_atomically(candidate.observations, profiles_to_json(profiles))


def validate_candidate(run: Run, index: int) -> None:
    """Judge what was observed of a candidate's policy, and check its lists."""
    candidate = run.candidate(index)
    with step(run, f"Validating {candidate.name}"), inputs_of(run) as inputs:
        shared, question = run.checks.read(), offline_question(run, candidate)
        holdout, lists = inputs.holdout if shared.offline else None, inputs.lists(candidate)
        of_lists = profile_lists(
            lists, holdout.ratings if holdout else None, question.metrics, _ruled(run)
        )
        sound_lists, of_policy = all_usable(of_lists), {}
        if holdout and sound_lists:
            of_lists["offline rules"] = holdout.profile_rules(lists, question)
        # Lists may stand in for the policy, but only sound ones.
        if shared.off_policy and (candidate.spec.policy or candidate.spec.arm or sound_lists):
            of_policy = profiles_from_json(candidate.observations.read_bytes())
        # With nothing else checked, a clean account of its files would read as a clean bill.
        others = {"files": file_accounts(run, candidate.role)} if of_policy or of_lists else {}
        if shared.off_policy and (stated := _training(run, candidate, inputs)):
            others["training"] = stated
        checks = Checked(
            findings=_judge(run, candidate.suite, of_policy, of_lists, others),
            off_policy=bool(of_policy) and all_usable(of_policy),
            offline=shared.offline and bool(lists) and sound_lists,
        )
        candidate.checks.write(checks)


def thresholds_of(run: Run) -> Thresholds:
    return Thresholds(**run.study.validation.model_dump(exclude={"max_bad_rows", "suite"}))


def _training(run: Run, candidate: CandidateRun, inputs: Inputs) -> list[Observation]:
    """Check the candidate's `trained_until`, if any rule is judged on the log."""
    study, spec, production = run.study, candidate.spec, inputs.production
    rates_by_log = isinstance(study.ratings, LogRatings) and _ruled(run)
    if not (production and (rates_by_log or study.ruled_columns())):
        return []
    rated = production.logs if rates_by_log else None
    return list(training_statement(spec, rated, spec.training_end(run.request.as_of)))


def _judge(
    run: Run, name: str, off_policy: Profiles, offline: Profiles, others: Profiles
) -> list[Finding]:
    """Profiles of evidence that decides nothing only warn."""
    profiles, advisory = off_policy | offline | others, []
    for part in profiles:
        idle = run.study.only_rates_by_log and part in off_policy and not part.endswith(" events")
        if part.startswith(BESIDE) or (not _decides_by_curve(run) if part == CURVE_SUITE else idle):
            advisory.append(part)
    findings = _kept(run, name, validate(name, profiles, thresholds_of(run), advisory))
    # With no goal, the offline metrics rank the models.
    harmless = advisory if _ruled(run) or not run.study.goal() else [*advisory, *offline]
    return [replace(each, withholds=()) if each.suite in harmless else each for each in findings]


def _ruled(run: Run) -> list[Metric]:
    """The offline metrics that a rule is on."""
    labels = (claim.metric for claim in run.study.claims())
    return [run.methods.metrics[label] for label in labels if run.study.is_offline(label)]


def _kept(run: Run, name: str, validated: Validated) -> list[Finding]:
    for file, content in validated.documents.items():
        write_atomically(run.expectations / name / file, content)
    return validated.findings


def _decides_by_curve(run: Run) -> bool:
    study, methods = run.study, run.methods
    return any(
        methods.metrics[claim.metric].kind.weighted and isinstance(study.ratings, LogRatings)
        if study.is_offline(claim.metric)
        else methods.deciding.click_model.uses_curve
        for claim in study.claims()
    )
