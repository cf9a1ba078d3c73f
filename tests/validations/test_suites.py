import math
import subprocess
import sys

import pytest

from evaluation.checks.check import Thresholds
from evaluation.checks.observations import Observation
from evaluation.checks.registry import all_checks
from validations import library, suites

LIMITS = Thresholds(min_coverage=0.95, min_ess=200, max_share=0.1)


def judged(check, value, **details):
    seen = Observation(all_checks()[check], value, "Seen.", **details)
    [finding] = suites.validate("test", {"log": [seen]}, LIMITS).findings
    assert finding.passed == seen.holds(LIMITS)
    return finding


def test_a_finding_has_the_value_the_threshold_examples_and_a_fix():
    finding = judged("effective_sample_size", 150, examples=("row 7",))
    assert (finding.observed, finding.threshold) == (150, "at least 200")
    assert finding.blocks and finding.examples == ("row 7",) and "more rows" in finding.fix


def test_a_warning_does_not_block():
    finding = judged("largest_user", 0.4)
    assert not finding.passed and not finding.blocks


@pytest.mark.parametrize("check", ["no_nulls", "supported_mass", "mean_weight"])
def test_a_value_that_is_not_a_number_fails_closed(check):
    assert judged(check, math.nan).blocks


@pytest.mark.parametrize(
    ("mean", "noise", "blocks"),
    [
        (0.9, 0.2, False),
        (0.9, 0.05, True),
        (0.96, 0.001, False),
        (1.01, 0.005, True),
        (1.01, 0.02, False),
        (1.0005, 0, False),
    ],
)
def test_the_mean_weight_blocks_only_if_beyond_chance_and_material(mean, noise, blocks):
    assert judged("mean_weight", mean, noise=noise).blocks == blocks


def test_analytics_are_off_and_a_notebook_keeps_its_own_context():
    with library.own_context() as theirs:
        assert theirs.config.analytics_enabled is False
        judged("no_nulls", 0)
        with library.own_context():
            pass
        projects = library.great_expectations().data_context.project_manager
        assert projects.get_current_project() is theirs


@pytest.mark.slow
def test_a_script_given_on_the_command_line_survives_the_import():
    script = "import validations.expectations; print('alive')"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "alive\n", done.stderr
