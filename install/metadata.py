"""Gives each smaller install its version and its share of the main project's dependencies."""

import tomllib
from pathlib import Path
from typing import Any

from hatchling.metadata.plugin.interface import MetadataHookInterface

_ONLY_FOR_DAGS = ("apache-airflow", "apprise", "great-expectations", "httpx", "tenacity", "tqdm")


class Metadata(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        folder = Path(self.root).resolve()
        main = tomllib.loads((folder.parents[1] / "pyproject.toml").read_text("utf-8"))["project"]
        whole = main["dependencies"]
        needs = {
            "serving": [each for each in whole if each.startswith("numpy")],
            "notebook": [each for each in whole if not each.startswith(_ONLY_FOR_DAGS)],
            "all": whole,
        }
        extras = {
            name: each for name, each in main["optional-dependencies"].items() if name != "dev"
        }
        metadata |= {key: main[key] for key in ("description", "requires-python")}
        # With a version of its own, pip replaces one kind of install by another.
        metadata["version"] = f"{main['version']}+{folder.name}"
        metadata["dependencies"] = needs[self.config["needs"]]
        metadata["optional-dependencies"] = extras | needs
