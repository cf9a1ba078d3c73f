"""Reads and validates a study file."""

from pathlib import Path
from typing import Any

import yaml

from abgate.study.methods import Methods
from abgate.study.model import Study
from abgate.study.variants import with_variants
from evaluation.settings import DataError, parse_section, prefixed

MAX_BYTES, MAX_DEPTH, MAX_VALUES = 1_000_000, 20, 100_000
_KEPT_TAGS = ("tag:yaml.org,2002:null", "tag:yaml.org,2002:merge")


class _Loader(yaml.SafeLoader):
    """A YAML loader that keeps scalars as text, so that `version: 1.10` stays as written."""

    yaml_implicit_resolvers: Any = {  # noqa: RUF012
        first: [resolver for resolver in resolvers if resolver[0] in _KEPT_TAGS]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError, AttributeError):
            problem = f"the value is no {node.tag.rpartition(':')[2]}, as its tag says"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark) from None

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            # YAML would keep the last and so could drop a guardrail without a word.
            if isinstance(key, yaml.ScalarNode) and key.value in seen:
                problem = f"the key {key.value!r} is given twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(key.value if isinstance(key, yaml.ScalarNode) else None)
        return super().construct_mapping(node, deep)


def load_study(path: Path) -> Study:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise DataError(f"{path} is over 1 MB. Is it data? Give the study's YAML file.")
        written = path.read_bytes()
        _check_size(written, path)
        content = yaml.load(written, _Loader)
    except OSError as error:
        raise DataError(f"Cannot read the study {path}: {error.strerror}.") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise DataError(f"{path}{line}: not valid YAML: {error.problem}.") from None
    except yaml.YAMLError as error:
        raise DataError(f"{path} is not a YAML study saved as UTF-8: {error}") from None
    if not isinstance(content, dict):
        raise DataError(f"{path} must be YAML with the keys `name`, `logs` and `candidates`.")
    return parse_study(content, str(path), path.absolute().parent)


def _check_size(written: bytes, path: Path) -> None:
    """Refuse YAML that would be too deep or too large once its aliases are expanded."""
    total, sizes = 0, dict[str | None, int]()
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(written, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, total))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = total - before
        total += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(opened) > MAX_DEPTH or total > MAX_VALUES:
            limits = f"{MAX_DEPTH} levels and {MAX_VALUES:,} values"
            raise DataError(f"{path} is beyond a study's limits of {limits}.")


def parse_study(content: dict[str, Any], origin: str, folder: Path) -> Study:
    """Validate a study's content. Variants and plug-ins are looked for in `folder`."""
    with prefixed(origin):
        content = with_variants(content, folder)
    study = parse_section(Study, content, origin)
    with prefixed(origin):
        return Methods.of(study, folder).checked_study()
