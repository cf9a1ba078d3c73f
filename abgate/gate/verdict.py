"""The gate. It fails closed: only evidence that is present, valid and sufficient gives a pass."""

from collections.abc import Sequence

from abgate.decision import Baseline, Verdict
from abgate.gate import next_step, wording
from abgate.study.model import Study
from evaluation.ranking.metrics import names_a_metric
from evaluation.results import Comparison
from validations.findings import Finding

_NO_GOAL = "The study has no goal, so it only reports."


def verdict_of(study: Study, rules: Sequence[Comparison], findings: Sequence[Finding]) -> Verdict:
    if [rule.claim for rule in rules] != study.claims() or not findings:
        raise RuntimeError("The evidence does not answer the study's rules.")
    outcomes = {rule.outcome for rule in rules}
    if any(finding.blocks for finding in findings) or "no evidence" in outcomes:
        return "blocked"
    if "missed" in outcomes:
        return "fail"
    return "pass" if outcomes == {"met"} and study.goal() else "inconclusive"


def explain(
    verdict: Verdict,
    study: Study,
    rules: Sequence[Comparison],
    findings: Sequence[Finding],
    baseline: Baseline,
) -> tuple[list[str], next_step.Plan]:
    """The reasons, most important first and the next step last, and that step's figures."""
    goal = rules[0] if study.goal() else None

    def sentences(*outcomes: str) -> list[str]:
        return [
            wording.rule_sentence(rule, study.metric_title(rule.claim.metric), rule is goal)
            for outcome in outcomes
            for rule in rules
            if rule.outcome == outcome
        ]

    if verdict == "blocked":
        if blocking := [finding for finding in findings if finding.blocks]:
            # Checks run from cause to symptom, so the first fix often settles the rest.
            others = " The report has a fix for each finding." * (len(blocking) > 1)
            return [*map(_blocking_reason, blocking), f"{blocking[0].fix}{others}"], {}
        return [*sentences("no evidence"), "Supply what is missing, and run the study again."], {}
    reasons = sentences("missed", "unsettled", "met")
    if verdict == "fail":
        gaps = [
            f"{study.metric_title(rule.claim.metric)} misses its threshold by about "
            + wording.shortfall(rule)
            for rule in rules
            if rule.outcome == "missed"
        ]
        return [*reasons, f"Do not test it as it is: {'; '.join(gaps)}."], {}
    if goal is None:
        return [_NO_GOAL, *reasons, "Name an offline metric in `gate.goal`, or add `logs`."], {}
    if verdict == "pass":
        if names_a_metric(goal.claim.metric):
            reasons.append(
                "This pass is exposure-biased: production chose which items were rated, so "
                "offline metrics favour what resembles it."
            )
        step, plan = next_step.after_pass(goal, baseline, study.launch.traffic_share)
        return [*reasons, step], plan
    unsettled = [rule for rule in rules if rule.outcome == "unsettled"]
    reasons += [_needs_a_bound(rule, study) for rule in unsettled if _unbounded(rule, study)]
    step, plan = next_step.after_inconclusive(unsettled, baseline)
    return [*reasons, step], plan


def _blocking_reason(finding: Finding) -> str:
    if finding.check in ("mean_weight", "effective_sample_size"):
        return f"{finding.message} It must be {finding.threshold}."
    shown = finding.examples[:2] if finding.threshold == "0" else ()
    return finding.message + (f" For example: {'; '.join(shown)}." if shown else "")


def _unbounded(rule: Comparison, study: Study) -> bool:
    claim = rule.claim
    known = study.logging_policy or claim.unlogged_bound is not None
    return not (claim.higher_is_better or known or names_a_metric(claim.metric) or rule.reason)


def _needs_a_bound(rule: Comparison, study: Study) -> str:
    return (
        f"Items that the log never shows are assumed to have the worst possible "
        f"{study.metric_title(rule.claim.metric)}, which makes this rule hard to meet. Give the "
        "study a `logging_policy`, or the rule an `unlogged_bound`."
    )


def caveats_of(study: Study, baseline: Baseline) -> list[str]:
    """What the verdict takes on trust."""
    if not study.logs:
        return ["The ratings were not used to train or tune the candidate."]
    caveats = ["These rows were not used to train or tune the candidate."]
    if not study.logging_policy:
        caveats.append(
            "The logged propensities are right. Without `logging_policy`, only gross errors show."
        )
    if baseline.independent_unit:
        caveats.append(f"Each {baseline.independent_unit} is independent of the others.")
    return caveats
