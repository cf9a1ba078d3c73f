import json

import jsonschema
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
    assert [main([verb, "studies/first.yaml"]) for verb in ("validate", "evaluate")] == [0, 0]
    assert "6,000 read, 6,000 used" in capsys.readouterr().out
    assert main(["init", "my log.csv", "--output", "studies/first.yaml"]) == 2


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
