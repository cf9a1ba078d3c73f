import math
import re

import numpy as np

from evaluation.checks.observations import NO_NULLS, Observation, usable
from evaluation.checks.registry import all_checks, profiles_from_json, profiles_to_json
from evaluation.checks.weights import MEAN_WEIGHT
from tests.fixtures import ROOT


def test_every_declared_check_is_registered_under_an_id_of_its_own():
    files = [file for top in ("evaluation", "abgate") for file in (ROOT / top).rglob("*.py")]
    source = "".join(file.read_text() for file in files)
    declared = re.findall(r'\b(?:Check|Fault|Leftover|Statement)\(\s*"(\w+)"', source)
    assert sorted(declared) == sorted(all_checks())


def test_profiles_survive_json():
    profiles = {
        "log": [Observation(NO_NULLS, np.True_, "Empty.", ("row 1",), fix="Fill it.")],
        "weights": [Observation(MEAN_WEIGHT, math.inf, "Large.", noise=np.float32(0.5))],
    }
    read = profiles_from_json(profiles_to_json(profiles))
    assert read == profiles and not usable(read["log"])
