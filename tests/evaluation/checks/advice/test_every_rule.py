from importlib import import_module
from pathlib import Path

from evaluation.checks.registry import all_checks

NOTHING_TO_FOLLOW = {
    "accounted_for": "It counts files and lines, and never fails.",
    "within_range": "It reports what the study's own cap did.",
    "fallback_share": "It reports what the study's own fallback did.",
    "padded_scores": "It reports rows that the model itself marked as absent.",
    "curve_tested": "It says which further curves the verdict was tried under.",
}


def test_a_test_follows_the_advice_of_every_rule():
    files = Path(__file__).parent.glob("test_*.py")
    modules = (import_module(f"tests.evaluation.checks.advice.{file.stem}") for file in files)
    tests = (each for m in modules for name, each in vars(m).items() if name.startswith("test_"))
    followed = {check for test in tests for check in getattr(test, "checks", ())}
    assert set(all_checks()) - followed == set(NOTHING_TO_FOLLOW)
