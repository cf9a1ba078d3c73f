"""Evaluating again reuses only what is unchanged, and gives what a first evaluation would."""

from datetime import UTC, datetime

import pandas as pd
import pytest

import abgate
from abgate.pipeline import local, reuse
from abgate.pipeline.reproduce import differences
from tests import shop
from tests.pipeline import recorded_run

TWO = {"new": {"policy": shop.BETTER}, "old": {"policy": shop.WORSE}}
ALL = ["shared", "new", "old"]


@pytest.fixture
def computed(monkeypatch):
    """Call it with some work, for the parts whose evidence that work makes."""
    parts, shared, own = [], local.validate_data, local.evaluate_off_policy
    monkeypatch.setattr(local, "validate_data", lambda run: (parts.append("shared"), shared(run)))
    monkeypatch.setattr(
        local,
        "evaluate_off_policy",
        lambda run, some: (parts.extend(each.name for each in some), own(run, some)),
    )

    def by(function, *arguments):
        parts.clear()
        by.result = function(*arguments)
        return parts.copy()

    return by


def figures(decision):
    """All but what tells of the run, and of the tries before it."""
    of_run = dict.fromkeys(["id", "report", "as_of"], True)
    return decision.model_dump(exclude=of_run | {"candidates": {"__all__": {"look", "reasons"}}})


def test_only_a_changed_candidate_is_computed_again(work, computed, tmp_path, monkeypatch):
    assert computed(abgate.evaluate, study := work.study(candidates=TWO)) == ALL
    first = computed.result
    assert computed(abgate.evaluate, study) == []
    assert figures(computed.result) == figures(first)

    study = work.study(candidates=TWO | {"old": {"policy": shop.BETTER[[1, 0, 2, 3]]}})
    assert computed(abgate.evaluate, study) == ["old"]
    again = computed.result
    assert again.candidates["old"].lift.value > 0 > first.candidates["old"].lift.value
    assert "1 other try was made on these rows" in " ".join(again.candidates["new"].reasons)
    monkeypatch.setenv("ABGATE_HOME", str(tmp_path / "another"))
    assert computed(abgate.evaluate, study) == ALL
    assert figures(computed.result) == figures(again)


@pytest.mark.parametrize(
    ("change", "parts"),
    [
        ({"logs": shop.log(seed=1)}, ALL),
        ({"gate": {"goal": {"min_lift": 0.1}}}, ALL),
        ({"validation": {"min_ess": 100_000}}, ALL),
        ({"logging_policy": shop.PRODUCTION}, ALL),
        ({"candidates": TWO | {"old": TWO["old"] | {"trained_until": "2026-03-02"}}}, ALL),
        ({"candidates": TWO | {"third": {"policy": shop.BETTER}}}, ["new", "old", "third"]),
        ({"candidates": TWO | {"old": TWO["old"] | {"fallback": "production"}}}, ["old"]),
    ],
)
def test_whatever_bears_on_the_evidence_is_noticed(work, computed, change, parts):
    abgate.evaluate(work.study(candidates=TWO))
    assert computed(abgate.evaluate, work.study(**{"candidates": TWO} | change)) == parts


@pytest.mark.parametrize("window", [{"days": 4}, {"since": "2026-03-02"}])
def test_a_window_that_has_moved_is_noticed(work, computed, monkeypatch, window):
    # Each day has as many rows, so only the dates tell two windows apart.
    times = pd.date_range("2026-03-01", periods=6000, freq="144s")
    study = work.study({"path": shop.log().assign(timestamp=times), "window": window})

    def on(day):
        class Clock(datetime):
            @staticmethod
            def now(_):
                return datetime(2026, 3, day, tzinfo=UTC)

        monkeypatch.setattr(local, "datetime", Clock)
        return computed(abgate.evaluate, study)

    assert [on(7), on(7), on(8)] == [["shared", "new"], [], ["shared", "new"]]


def test_other_code_computes_everything_again(work, computed, monkeypatch):
    abgate.evaluate(study := work.study(candidates=TWO))
    monkeypatch.setattr(reuse, "_code", lambda: ["another release"])
    assert computed(abgate.evaluate, study) == ALL


def test_evidence_that_was_edited_or_removed_is_made_again(work, home, computed):
    first = abgate.evaluate(study := work.study(candidates=TWO))
    folder = home / "evaluations" / first.id
    edited = folder / "candidates/1/off_policy.json"
    edited.write_text(edited.read_text().replace('"missed"', '"met"'))
    (folder / "checks.json").unlink()
    assert computed(abgate.evaluate, study) == ["shared", "old"]
    assert computed.result.candidates["old"].verdict == "fail"


def test_a_plug_in_may_have_changed(work, computed):
    (work.folder / "own_estimators.py").write_text(
        "import abgate\n"
        "class Mean(abgate.CustomEstimator):\n"
        "    name = 'mean'\n"
        "    def terms(self, rows): return {'value': rows.weight * rows.reward}\n"
        "    def finish(self, sums): return sums['value'] / sums['n']\n"
    )
    abgate.evaluate(study := work.study(ope={"estimators": ["own_estimators:Mean"]}))
    assert computed(abgate.evaluate, study) == ["shared", "new"]


def test_a_recorded_run_and_its_reproduction_take_nothing_on_trust(work, computed):
    abgate.evaluate(study := work.study(candidates=TWO))
    assert computed(recorded_run, study) == ALL
    assert computed(differences, computed.result.request.id) == ALL
