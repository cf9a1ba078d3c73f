"""The study's JSON Schema, for editors."""

from typing import Any

from abgate.study.model import Study

# Sections that may be written as one word or path.
_SHORT = ("Source", "Logs", "Ratings", "Items", "EstimatorChoice", "Schedule", "Arms")
_ONE_OR_MORE = {
    "Alerts": ("to", "verdict", "review", "blocked", "failure"),
    "Review": ("reviewers",),
}


def study_schema() -> dict[str, Any]:
    schema: dict[str, Any] = _loosened(Study.model_json_schema())
    sections = schema["$defs"]
    for section, keys in _ONE_OR_MORE.items():
        for key in keys:
            sections[section]["properties"][key] = _or_text(sections[section]["properties"][key])
    for section in sections.values():
        if "where" in section["properties"]:
            section["properties"]["where"] = {"type": "object"}
    sections["Candidate"]["properties"]["version"] = {"type": ["string", "number"]}
    sections |= {name: _or_text(sections[name]) for name in _SHORT}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


def _or_text(schema: dict[str, Any]) -> dict[str, Any]:
    return {"anyOf": [{"type": "string"}, schema]}


def _loosened(node: Any) -> Any:
    """Adapt a schema for editors: drop docstrings and date formats, and turn oneOf into anyOf."""
    if isinstance(node, list):
        return list(map(_loosened, node))
    if not isinstance(node, dict):
        return node
    notes = [key for key in ("title", "description", "format") if isinstance(node.get(key), str)]
    if node.get("default") is None or isinstance(node["default"], dict):
        notes.append("default")
    return {
        "anyOf" if key == "oneOf" else key: _loosened(value)
        for key, value in node.items()
        if key not in notes
    }
