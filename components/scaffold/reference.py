"""Every key, from the models: `python -m kubeup.scaffold.reference > docs/configuration.md`."""

import json
import re
from collections.abc import Iterator
from importlib.resources import files
from string import Template
from typing import Any

from kubeup import topologies
from kubeup.config import goyaml
from kubeup.scaffold import schema

Schema = dict[str, Any]
_TITLES = {"gce": "GCE", "talos": "Talos", "ack": "ACK"}
_KINDS = {"password": "secret", "ipv4network": "IPv4 range", "integer": "number", "boolean": "true or false"}


def _kind(field: Schema) -> str:
    if choices := field.get("enum") or ("const" in field and [field["const"]]):
        return ", ".join(f"`{choice}`" for choice in choices)
    if "anyOf" in field:
        return " or ".join(dict.fromkeys(map(_kind, field["anyOf"])))
    if field.get("type") == "array":
        return f"list of {_kind(field.get('items', {}))}"
    if not field.keys() & {"type", "$ref"}:
        return "any YAML"
    if "$ref" in field or field.get("type") == "object":
        return "map"
    kind = _KINDS.get(field.get("format", "")) or _KINDS.get(field.get("type", ""), "text")
    low, high = field.get("minimum", field.get("ge")), field.get("maximum", field.get("le"))
    return kind + (f" from {low}" if low else "") + (f" up to {high}" if high else "")


def _default(field: Schema, required: bool) -> str:
    if required:
        return "required"
    value = field.get("default")
    return (
        "" if value in (None, "", [], {}) else f"`{value if isinstance(value, str) else json.dumps(value)}`"
    )


def _nested(field: Schema, path: str) -> Iterator[tuple[str, str]]:
    """The models within a field: where they are, and their definitions' names."""
    if "$ref" in field:
        yield path, field["$ref"].rpartition("/")[2]
    for inner in field.get("anyOf", []):
        yield from _nested(inner, path)
    for key, suffix in (("items", "[]"), ("additionalProperties", ".NAME")):
        if isinstance(field.get(key), dict):
            yield from _nested(field[key], path + suffix)


def _tables(model: Schema, path: str, definitions: dict[str, Schema], shown: dict[str, str]) -> Iterator[str]:
    """A model's table, then those of the models in it. A row is printed once, and later pointed to."""
    rows, elsewhere = [], dict[str, list[str]]()
    for key, field in model["properties"].items():
        purpose = re.sub(r"\s+", " ", field.get("description", "")).replace("|", r"\|")
        default = _default(field, key in model.get("required", []))
        row = f"| `{key}` | {_kind(field)} | {default} | {purpose} |"
        if (first := shown.setdefault(row, path)) and first != path:
            elsewhere.setdefault(first, []).append(key)
        else:
            rows.append(row)
    if rows:
        yield "\n".join(["| Key | Type | Default | Meaning |", "|---|---|---|---|", *rows])
    for first, keys in elsewhere.items():
        yield f"As in `{first}`: {', '.join(f'`{key}`' for key in keys)}."
    repeated = {key for keys in elsewhere.values() for key in keys}
    for key, field in model["properties"].items():
        for below, name in _nested(field, f"{path}.{key}".lstrip(".")):
            if key not in repeated and "properties" in definitions[name]:
                yield f"### `{below}`"
                yield from _tables(definitions[name], below, definitions, shown)


def as_text() -> str:
    introduction = Template((files(__package__) / "templates/configuration.md.in").read_text("utf-8"))
    limits = {"mib": goyaml.MAX_BYTES >> 20, "values": f"{goyaml.MAX_VALUES:,}", "depth": goyaml.MAX_DEPTH}
    blocks = [introduction.substitute(limits).rstrip()]
    for topology in topologies.NAMES:
        model = schema.of_model(topology)
        blocks += [f"## {_TITLES[topology]}", f"With `kubeup:topology: {topology}`."]
        blocks += _tables(model, "", model["definitions"], {})
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    print(as_text(), end="")
