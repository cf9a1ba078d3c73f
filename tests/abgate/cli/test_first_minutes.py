import json

import jsonschema
import numpy as np
import pytest
import yaml

from abgate.cli import main
from abgate.study.schema import study_schema
from tests import shop
from tests.fixtures import ROOT


def test_from_a_log_to_a_first_verdict(work, monkeypatch, capsys):
    monkeypatch.chdir(work.folder)
    theirs = {
        "item_id": "Product ID",
        "reward": "clicked",
        "propensity": "pscore",
        "user_id": "uid",
    }
    log = shop.log().rename(columns=theirs).assign(**{'odd: "name"\n#': 1})
    (work.folder / "my log.csv").write_text("March export\n" + log.to_csv(sep=";", decimal=","))
    assert main(["init", "my log.csv", "--output", "studies/first.yaml"]) == 0
    study = yaml.safe_load((work.folder / "studies/first.yaml").read_text())
    assert theirs.items() <= study["logs"]["columns"].items()
    jsonschema.validate(study, json.loads((work.folder / "studies/study.schema.json").read_text()))
    assert [main([verb, "studies/first.yaml"]) for verb in ("validate", "evaluate")] == [0, 3]
    file = work.folder / "studies/first.yaml"
    file.write_text(file.read_text().replace("# trained_until: never", "trained_until: never"))
    assert main(["evaluate", "studies/first.yaml"]) == 0
    assert "6,000 read, 6,000 used" in capsys.readouterr().out
    assert main(["init", "my log.csv", "--output", "studies/first.yaml"]) == 2


@pytest.mark.parametrize(
    ("log", "asked"),
    [
        (shop.log(), set()),
        (shop.log().drop(columns="user_id"), {"returning_users"}),
        (shop.log().assign(reward=lambda log: log.reward * log.user_id), {"ranges"}),
        (shop.log(production=np.full(4, 0.25)), {"baseline"}),
    ],
)
def test_init_asks_for_the_statements_that_a_log_needs(work, monkeypatch, log, asked):
    monkeypatch.chdir(work.folder)
    assert main(["init", work.save("log.csv", log)]) == 0
    text = (work.folder / "study.yaml").read_text()
    keys = {"trained_until", "returning_users", "ranges", "baseline"}
    assert {key for key in keys if f"# {key}:" in text} == {"trained_until", *asked}
    assert not [key for key in keys if key in str(yaml.safe_load(text))]


def test_a_log_without_propensities_is_told_what_to_do(work, monkeypatch, capsys):
    monkeypatch.chdir(work.folder)
    main(["init", work.save("log.parquet", shop.log().drop(columns="propensity"))])
    assert main(["validate", "study.yaml"]) == 3
    printed = capsys.readouterr().out
    assert "NOT FOUND" in printed and "random eligible item" in printed


def test_the_published_schema_is_current():
    assert json.loads((ROOT / "docs/study.schema.json").read_text()) == study_schema()


@pytest.mark.parametrize(
    "file", sorted(ROOT.glob("examples/*/*.yaml")), ids=lambda f: f.parent.name
)
def test_the_schema_takes_the_examples_and_refuses_a_typo(file):
    study = json.loads(json.dumps(yaml.safe_load(file.read_text()), default=str))
    jsonschema.validate(study, study_schema())
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(study | {"gate": {"guardrail": []}}, study_schema())
