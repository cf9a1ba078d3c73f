"""A study's trigger form. An empty field means the study's own value, as it is when a run starts.

Thresholds are typed as text, since Airflow's number field drops a minus sign or a percent sign.
Each pattern opens with a comment, which refusals.py shows to one whose value breaks it.
"""

from airflow.sdk import Param

from abgate.study.model import Study
from abgate.study.overrides import Threshold, thresholds

_NUMBER, _BELOW_ONE = r"(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", r"(0(\.\d*)?|\.\d+)"
_DAY = r"(?#Write a day such as 2026-03-01)^(\d{4}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01]).*)?$"
_ALPHA = (
    r"(?#Write a rate below 50% such as 0.05 or 5%)"
    r"^\s*(0?\.[0-4]\d*|[0-4]?\d(\.\d+)?\s*%)?\s*$"
)


def trigger_form(study: Study) -> dict[str, Param]:
    form = {
        "candidates": Param(
            None,
            type=["null", "array"],
            items={"type": "string", "enum": list(study.candidates)},
            examples=list(study.candidates),
            title="Candidates",
            description="Empty means all of them.",
        ),
        "request_review": Param(
            False,
            type="boolean",
            title="Ask for a review",
            description="Also lets a named reviewer override an inconclusive or a fail.",
        ),
    }
    if study.logs:
        form |= {"since": _day("First day"), "until": _day("Day after the last")}
    return form | {threshold.field: _threshold(threshold) for threshold in thresholds(study)}


def _day(title: str) -> Param:
    return Param(
        None,
        type=["null", "string"],
        pattern=_DAY,
        title=title,
        description="Such as 2026-03-01, in UTC. Empty keeps the study's window. "
        "Any other needs a review.",
        section="Window of the log",
    )


def _threshold(threshold: Threshold) -> Param:
    looser = "higher" if threshold.looser > 0 else "lower"
    written = " Write a share as 0.02 or 2%." if threshold.is_share else ""
    return Param(
        None,
        # With a `type` that allows numbers, the form would parse the text at each keystroke.
        anyOf=[{"type": kind} for kind in ("null", "string", "number")],
        pattern=_pattern(threshold),
        title=threshold.title,
        description=f"The study says {threshold.value:g}. A {looser} value needs a review."
        + written,
        section="Thresholds",
    )


def _pattern(threshold: Threshold) -> str:
    if threshold.field == "alpha":
        return _ALPHA
    may_be_negative = threshold.path[-1] in ("min_lift", "min_value", "max_value")
    sign = "[-+]?" if may_be_negative else r"\+?"
    if threshold.is_share:
        advice, forms = "a share such as 0.02 or 2%", rf"({_BELOW_ONE}|{_NUMBER}\s*%)"
    else:
        advice, forms = f"a number such as {threshold.value:g}", f"{_NUMBER}%?"
    return rf"(?#Write {advice})^\s*({sign}{forms})?\s*$"
