"""Follows a guide as a reader would: saves its files, runs its code, and checks its output."""

import os
import re
import subprocess

from tests.fixtures import ROOT

_BLOCK = re.compile(
    r"(?:Save\sit\sas\s`([^`]+)`:\n\n)?^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE
)


def follow(guide, folder, programs):
    """`programs` is the folder of the `python` and `abgate` to use. Cells share one process."""
    settings = os.environ | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}
    printed, expected, cells = "", [], ""

    def run(*command):
        done = subprocess.run(command, cwd=folder, env=settings, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    for file, language, block in _BLOCK.findall((ROOT / "docs/guides" / guide).read_text()):
        if file:
            (folder / file).write_text(block)
        elif language == "sh":
            printed += run("sh", "-ec", block)
        elif language == "python":
            cells += block
        else:
            expected += block.splitlines()
    printed += run("python", "-c", cells) if cells else ""
    assert expected and not [line for line in expected if line not in printed], printed
    return printed
