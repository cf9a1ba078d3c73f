"""Turns a candidate that stands for a folder of variants into one candidate for each."""

import glob
from collections import Counter
from pathlib import Path
from typing import Any

from evaluation.settings import DataError

_TABLES = ("policy", "recommendations", "retrieved", "predictions")
_WHOLE = {"path", "query", "column", "builtin", "artifact"}


def with_variants(content: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Expand each candidate with `variants`. Malformed content is left for validation."""
    if not isinstance(given := content.get("candidates"), dict):
        return content
    named: list[tuple[str, Any]] = []
    for name, spec in given.items():
        if isinstance(spec, dict) and isinstance(spec.get("variants"), str):
            default = "policy" if content.get("logs") else "recommendations"
            for path in _found(name, spec["variants"], folder):
                named.append(_variant(name, spec, path, _label(path, folder), default))
        else:
            named.append((name, spec))
    for name, count in Counter(name for name, _ in named).items():
        if count > 1:
            raise DataError(f"candidates: {count} variants would be named {name!r}. Rename one.")
    return content | {"candidates": dict(named)}


def _found(name: str, pattern: str, folder: Path) -> list[str]:
    """List a folder's entries or a glob's matches, without markers such as _SUCCESS."""
    if "://" in pattern:
        raise DataError(f"candidates.{name}.variants must be on disk. Name each candidate instead.")
    wanted = str(Path(pattern).expanduser())
    inside = f"{glob.escape(wanted)}/*" if (folder / wanted).is_dir() else wanted
    matches = glob.glob(inside, root_dir=folder)  # noqa: PTH207
    if found := sorted(each for each in matches if not Path(each).name.startswith(("_", "~$"))):
        return found
    raise DataError(
        f"candidates.{name}.variants: nothing is in {folder / wanted}. Give a folder or a glob."
    )


def _label(path: str, folder: Path) -> str:
    file = folder / path
    if file.is_dir():
        return file.name
    return Path(file.stem).stem if file.suffix in (".gz", ".bz2", ".zst") else file.stem


def _variant(
    name: str, spec: dict[str, Any], path: str, label: str, default: str
) -> tuple[str, Any]:
    """Return one variant's name and settings, with `path` as its missing table or artifact."""
    lacking = [
        key for key in _TABLES if isinstance(spec.get(key), dict) and not _WHOLE & spec[key].keys()
    ]
    if len(lacking) > 1 or (not lacking and spec.get(default)):
        raise DataError(
            f"candidates.{name}: leave out the `path` of just one table, for `variants` to fill in."
        )
    [key] = lacking or [default]
    table = spec.get(key) or {}
    own = {key: table | {"artifact" if "callable" in table else "path": path}, "variants": None}
    if spec.get("version"):
        own["version"] = f"{spec['version']}/{label}"
    return f"{name}/{label}", spec | own
