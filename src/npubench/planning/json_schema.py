"""A JSON Schema of the study file, for editors."""

from collections.abc import Iterable
from typing import Any

from npubench.analysis.columns import AFTER_PARAMETERS
from npubench.backends.catalog import BACKENDS, CHIPS
from npubench.config.scenarios import KINDS, parse
from npubench.config.schema import Config
from npubench.models.decoder.known import ARCHITECTURES
from npubench.models.rewrites.catalog import NONE, REWRITES
from npubench.models.schemes.catalog import SCHEMES, WORDS
from npubench.models.workloads.catalog import WORKLOADS
from npubench.planning import report_settings

# Offered, not enforced: a study may spell them in any letter case.
_WORDS: dict[str, Iterable[str]] = {
    "workload": WORKLOADS,
    "llm": ARCHITECTURES,
    "scheme": SCHEMES,
    "schemes": SCHEMES,
    "base": SCHEMES,
    **WORDS,
    "rewrites": [NONE, *REWRITES],
    "backend": BACKENDS,
    "chip": CHIPS,
    "theme": report_settings.THEMES,
    "formats": report_settings.FORMATS,
    **dict.fromkeys(("x", "y", "hue", "facets"), ("workload", *AFTER_PARAMETERS)),
    "scenarios": [parse(kind).name for kind in KINDS],
}
_NUMBER_AS_TEXT = r"^\s*[-+]?[0-9_.]+([eE][-+]?[0-9]+)?\s*$"
_SWITCH = {
    "anyOf": [{"type": "boolean"}, {"enum": ["true", "false", "yes", "no", "on", "off", 0, 1]}]
}


def schema() -> dict[str, Any]:
    strict = Config.model_json_schema()
    head = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "npubench study"}
    sections = {name: _lenient(section) for name, section in strict.pop("$defs").items()}
    # A file with no sweeps of its own overrides config.yaml.
    del strict["required"]
    root = _lenient(strict)
    for name in ("energy", "parts", "advice"):
        root["properties"][name]["anyOf"].append(_SWITCH)
    return head | root | {"$defs": sections}


def _lenient(node: dict[str, Any], key: str = "") -> dict[str, Any]:
    """Take what the reader takes: a scalar for a list, and a number as text or for text."""
    notes = {name: node[name] for name in ("description", "default") if node.get(name) is not None}
    rest = {
        name: value
        for name, value in node.items()
        if name not in ("title", "default", "description")
    }
    match node.get("type"):
        case "array":
            item = _lenient(node["items"], key)
            return notes | {"anyOf": [item, rest | {"items": item}]}
        case "string":
            words = [{"enum": list(_WORDS[key])}] if key in _WORDS else []
            return notes | {"anyOf": [*words, rest | {"type": ["string", "number", "boolean"]}]}
        case "integer" | "number":
            return notes | rest | {"type": [node["type"], "string"], "pattern": _NUMBER_AS_TEXT}
        case "boolean":
            return notes | _SWITCH
    if "anyOf" in rest:
        rest["anyOf"] = [_lenient(option, key) for option in rest["anyOf"]]
    if "properties" in rest:
        rest["properties"] = {
            name: _lenient(item, name) for name, item in rest["properties"].items()
        }
    if isinstance(rest.get("additionalProperties"), dict):
        rest["additionalProperties"] = _lenient(rest["additionalProperties"])
    return notes | rest
