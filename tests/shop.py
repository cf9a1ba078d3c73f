"""A small simulated shop, and a folder to write studies about it in."""

import subprocess
import sys

import numpy as np
import pandas as pd
import yaml

import abgate

ABSENT = object()
CLICK_RATE = np.array([0.04, 0.06, 0.10, 0.20])
PRODUCTION = np.array([0.4, 0.3, 0.2, 0.1])
BETTER = np.array([0.1, 0.2, 0.3, 0.4])
WORSE = np.array([0.7, 0.2, 0.07, 0.03])


def log(rows=6000, seed=0, production=PRODUCTION):
    rng = np.random.default_rng(seed)
    item = rng.choice(len(production), rows, p=production)
    return pd.DataFrame(
        {
            "request_id": np.arange(rows),
            "user_id": rng.integers(rows // 3, size=rows),
            "timestamp": pd.Timestamp("2026-03-01")
            + pd.to_timedelta(np.arange(rows) / rows * 10, "D").floor("s"),
            "item_id": item,
            "propensity": production[item],
            "reward": (rng.random(rows) < CLICK_RATE[item]).astype(int),
        }
    )


def policy(probabilities):
    return pd.DataFrame({"item_id": range(len(probabilities)), "probability": probabilities})


def untrained(candidate):
    return {"trained_until": "never", **candidate} if isinstance(candidate, dict) else candidate


class Workspace:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(parents=True)

    def save(self, name, frame):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if name.endswith(".parquet"):
            frame.to_parquet(path, index=False)
        else:
            frame.to_csv(path, index=False)
        return name

    def study(self, logs=None, candidate=BETTER, file="study.yaml", **sections):
        """Write a study. Frames anywhere in it are saved as CSV files; ABSENT omits a key."""
        stem = file.removesuffix(".yaml")

        def saved(value, name):
            if isinstance(value, np.ndarray):
                value = policy(value)
            if isinstance(value, pd.DataFrame):
                return self.save(f"{name}.csv", value)
            if isinstance(value, dict):
                return {
                    key: saved(inner, f"{name}-{key if key.isidentifier() else index}")
                    for index, (key, inner) in enumerate(value.items())
                    if inner is not ABSENT
                }
            return value

        content = {
            "name": "shop",
            "logs": log() if logs is None else logs,
            "candidates": {"new": {"policy": candidate}},
            **sections,
        }
        if content["logs"] is not ABSENT:
            content["candidates"] = {n: untrained(c) for n, c in content["candidates"].items()}
        path = self.folder / file
        path.write_text(yaml.safe_dump(saved(content, stem), sort_keys=False))
        return path

    def decide(self, *args, **sections):
        return abgate.evaluate(self.study(*args, **sections)).to_dict()

    def judge(self, *args, **sections):
        """The decision on the candidate named "new", with the shared findings among its own."""
        decision = self.decide(*args, **sections)
        candidate = decision["candidates"]["new"]
        findings = decision["findings"] + candidate["findings"]
        failed = {finding["check"]: finding for finding in findings if not finding["passed"]}
        return candidate | {"failed": failed, "text": " ".join(candidate["reasons"])}


def command(*arguments, prelude="", **options):
    """Run the command line in a process of its own, after any `prelude` code."""
    code = f"{prelude}\nimport sys, abgate.cli; sys.exit(abgate.cli.main())"
    return subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=300,
        **options,
    )
