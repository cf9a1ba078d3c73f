"""A model is asked about every request on every run."""

import json

import numpy as np
import pytest

import abgate
from tests import shop

pytestmark = pytest.mark.slow

LOG = shop.log()
MODEL = """
import json, pathlib
def policy(requests):
    sold_out = json.loads((pathlib.Path(__file__).parent / "sold_out.json").read_text())
    return requests.assign(item_id=requests.request_id.astype(int).isin(sold_out).astype(int))
"""


def test_a_model_whose_outside_input_changed_is_judged_on_its_new_answers(work):
    (work.folder / "model.py").write_text(MODEL)
    study = work.study(candidates={"new": {"policy": {"callable": "model:policy"}}})
    few = LOG.query("item_id == 1 and reward == 1").request_id[:3].tolist()
    for sold_out in ([], few):
        (work.folder / "sold_out.json").write_text(json.dumps(sold_out))
        agrees = LOG.item_id == np.where(LOG.request_id.isin(sold_out), 1, 0)
        found = abgate.evaluate(study).candidates["new"].ope["ips"].value
        assert found == pytest.approx((agrees * LOG.reward / LOG.propensity).mean(), rel=1e-9)
