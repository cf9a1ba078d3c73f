"""Meets a finding as a user would, and runs the study again after doing what its fix says."""

import re

import numpy as np
import yaml

from tests import shop


def follows(*checks):
    """Marks a test. The `user` fixture fails it unless it meets and then clears these findings."""

    def marked(test):
        test.checks = set(checks)
        return test

    return marked


class User:
    def __init__(self, work):
        self.work, self.met, self.cleared = work, set(), set()

    def _judge(self, *args, **sections):
        return self.work.judge(*args, **{"ope": {"estimators": []}, **sections})

    def meets(self, advice, *args, **sections):
        """`advice` has, by check, the words of its fix that the test goes on to follow."""
        failed = self._judge(*args, **sections)["failed"]
        for check, words in advice.items():
            assert check in failed, list(failed)
            assert words in failed[check]["fix"]
        self.met |= set(advice)
        return failed[next(iter(advice))]

    def retries(self, *args, stays=(), **sections):
        """The candidate, now neither blocked nor given the same findings but what `stays`."""
        candidate = self._judge(*args, **sections)
        assert candidate["verdict"] != "blocked", candidate["text"]
        assert self.met & set(candidate["failed"]) == set(stays)
        self.cleared |= self.met
        return candidate

    def lift(self, *args, **sections):
        return self.retries(*args, **sections)["lift"]["value"]


def setting_in(text):
    """The first setting that a message gives, as a study would read it."""
    return yaml.safe_load(re.search(r"`([\w.]+: [^`]+)`", text)[1])


def ips_lift(log, policy=shop.BETTER, metric="reward"):
    weights = np.asarray(policy)[log.item_id] / log.propensity
    return (weights * log[metric]).mean() / log[metric].mean() - 1
