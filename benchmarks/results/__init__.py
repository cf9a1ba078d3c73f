"""Runs a benchmark, and saves what it prints in benchmarks/results/NAME.md.

    python -m benchmarks.results NAME [the benchmark's options]

Each command has a section of that file, which its next run replaces. The method above them stays.
"""

import re
import shlex
import subprocess
import sys
import tomllib
from collections.abc import Sequence
from pathlib import Path

FOLDER = Path(__file__).parent
_ROOT = FOLDER.parents[1]


def record(name: str, options: Sequence[str], folder: Path = FOLDER) -> None:
    """Run the benchmark and save its section. One that fails leaves the file as it was."""
    arguments = ["-m", f"benchmarks.{name}", *options]
    printed = ""
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE, text=True) as run:
        for line in run.stdout or ():
            print(line, end="", flush=True)
            printed += line
    if run.returncode:
        raise SystemExit(run.returncode)

    release = tomllib.loads((_ROOT / "pyproject.toml").read_text())["project"]["version"]
    command = f"python {shlex.join(arguments)}"
    heading = f"## `` {command} ``\n" if "`" in command else f"## `{command}`\n"
    printed = printed.strip("\n")
    results = printed if "\n|" in printed else f"```text\n{printed}\n```"
    file = folder / f"{name}.md"
    before = file.read_text() if file.exists() else f"# {name}\n"
    sections = {part.partition("\n")[0]: part for part in re.split("(?m)^(?=## )", before)}
    sections[heading.strip()] = f"{heading}\nRelease {release}.\n\n{results}"
    file.write_text("\n\n".join(part.strip() for part in sections.values()) + "\n")
