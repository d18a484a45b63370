"""The JSON Schema of stack files, for editors: `python -m kubeup.scaffold.schema > kubeup.schema.json`."""

import json
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from kubeup import topologies

TOPOLOGY = "Which kind of cluster this is. It cannot change later."


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])  # a key is left out, not set to null


def of_model(topology: str) -> dict[str, Any]:
    """The model's own schema: values as they are once understood."""
    schema = topologies.model(topology).model_json_schema(
        schema_generator=_Generator, ref_template=f"#/definitions/{topology}.{{model}}"
    )
    schema["definitions"] = {f"{topology}.{name}": found for name, found in schema.pop("$defs", {}).items()}
    schema["required"].remove("name")  # the stack's name stands in
    return schema


def full_key(key: str) -> str:
    return key if ":" in key else f"kubeup:{key}"


def _as_typed(schema: dict[str, Any]) -> dict[str, Any]:
    """Widens a schema to what people type. `kubeup check` is the judge; an editor must not cry wolf."""
    if schema.get("format") == "password":
        encrypted = {"type": "object", "required": ["secure"], "properties": {"secure": {"type": "string"}}}
        return {"description": schema.get("description", ""), "anyOf": [encrypted, {"type": "string"}]}
    typed = {
        key: value for key, value in schema.items() if key not in ("format", "title") and value is not None
    }
    for key in ("items", "additionalProperties"):
        if isinstance(typed.get(key), dict):
            typed[key] = _as_typed(typed[key])
    for key in typed.keys() & {"properties", "definitions"}:
        typed[key] = {name: _as_typed(inner) for name, inner in typed[key].items()}
    if "anyOf" in typed:
        typed["anyOf"] = [_as_typed(inner) for inner in typed["anyOf"]]
    if typed.get("type") == "integer":
        typed |= {"type": ["integer", "string"], "pattern": r"^\s*\d+\s*$"}
    elif typed.get("type") == "string":
        typed["type"] = ["string", "number"]
    return typed


def stack_schema() -> dict[str, Any]:
    definitions: dict[str, Any] = {}
    branches = []
    for topology in topologies.NAMES:
        model = _as_typed(of_model(topology))
        definitions |= model["definitions"]
        keys = {full_key(key): value for key, value in model["properties"].items()}
        branches.append(
            {
                "if": {
                    "properties": {"kubeup:topology": {"const": topology}},
                    "required": ["kubeup:topology"],
                },
                "then": {
                    "properties": {"kubeup:topology": {}, **keys},
                    "required": [full_key(key) for key in model["required"]],
                    "patternProperties": {"^(?!kubeup:)": {}},
                    "additionalProperties": False,
                },
            }
        )
    config = {
        "type": "object",
        "properties": {"kubeup:topology": {"enum": list(topologies.NAMES), "description": TOPOLOGY}},
        "required": ["kubeup:topology"],
        "allOf": branches,
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "kubeup stack file",
        "type": "object",
        "properties": {"config": config},
        "required": ["config"],
        "definitions": definitions,
    }


def as_text() -> str:
    return json.dumps(stack_schema(), indent=1) + "\n"


if __name__ == "__main__":
    print(as_text(), end="")
