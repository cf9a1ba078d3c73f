import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

SCRIPT = """
import multiprocessing, os, sys
from validations.background import call_library, library_in_background
from validations.batch import Expected, run_suite

rows = [Expected("no_nulls", "Fill them.", value, {"max_value": 0}) for value in (0.0, 2.0)]
if __name__ == "__main__":
    with library_in_background():
        assert call_library(run_suite, "log", rows)[0] == [True, False]
        assert call_library(os.getpid) != os.getpid() and "great_expectations" not in sys.modules
        [helper] = multiprocessing.active_children()
        if sys.argv[1] == "killed":
            helper.kill()
            helper.join()
            assert call_library(run_suite, "log", rows)[0] == [True, False]
    assert not multiprocessing.active_children()
"""


def python(*arguments, cwd=None):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, cwd=cwd)


@pytest.mark.parametrize("fate", ["lives", "killed"])
def test_another_process_runs_the_suites_and_its_loss_changes_nothing(fate, tmp_path):
    (script := tmp_path / "command.py").write_text(SCRIPT)
    (project := tmp_path / "project").mkdir()
    for name in ("random", "signal", "pickle"):
        (project / f"{name}.py").write_text("raise SystemExit('A file of the user was run.')")
    done = python(script, fate, cwd=project)
    assert (done.returncode, done.stderr) == (0, "")


def test_what_the_import_put_off_still_works():
    script = """
import sys
import validations.expectations
assert not {"scipy.stats", "altair"} & sys.modules.keys()
from great_expectations.expectations.core import expect_column_kl_divergence_to_be_less_than as kl
print(kl.stats.entropy([1, 0]), kl.alt.Chart.__name__)
"""
    done = python("-c", script)
    assert done.stdout == "0.0 Chart\n", done.stderr
