"""Turns pydantic's errors into the key, the value and the fix."""

import json
from collections.abc import Collection, Iterator
from difflib import get_close_matches
from typing import Any, get_args, get_origin

from pydantic import BaseModel, SecretStr, ValidationError
from pydantic_core import ErrorDetails

from kubeup.errors import ConfigError

_SHAPES = {
    "list_type": "is not a list; write it as [a, b]",
    "tuple_type": "is not a list; write it as [a, b]",
    "dict_type": "is not a map; write it as {key: value}",
    "model_type": "is not a map; write it as {key: value}",
    "string_type": "is not text; write one value, in quotes",
    "int_parsing": "is not a whole number; write one",
    "int_from_float": "is not a whole number; write one",
    "bool_parsing": "is not a yes or no; write true or false",
}


def suggestion(word: str, choices: Collection[str]) -> str:
    lowered = {choice.lower(): choice for choice in choices}
    close = get_close_matches(word.lower().replace("_", "").replace("-", ""), lowered, n=1)
    return f"did you mean {lowered[close[0]]}?" if close else f"use one of {', '.join(choices)}"


def keys_of(model: type[BaseModel]) -> dict[str, Any]:
    """The annotation of each key, as a stack file spells it."""
    return {field.alias or name: field.annotation for name, field in model.model_fields.items()}


def leaves(annotation: Any) -> Iterator[Any]:
    """The plain types and models within unions, lists and maps."""
    if get_origin(annotation) is None:
        yield annotation
    for argument in get_args(annotation):
        yield from leaves(argument)


def _locate(model: type[BaseModel], location: tuple[int | str, ...]) -> tuple[list[str], bool]:
    """The keys known around `location`, and whether a secret lies on the way there."""
    keys, secret = keys_of(model), False
    for part in location:
        if part in keys:
            inner = list(leaves(keys[str(part)]))
            secret = secret or SecretStr in inner
            models = [leaf for leaf in inner if isinstance(leaf, type) and issubclass(leaf, BaseModel)]
            keys = {key: value for found in models for key, value in keys_of(found).items()}
    return list(keys), secret


def dotted(location: tuple[int | str, ...]) -> str:
    parts = (f"[{part}]" if isinstance(part, int) else f".{part}" for part in location if part != "[key]")
    return "".join(parts).removeprefix(".")


def _explain(model: type[BaseModel], error: ErrorDetails) -> Iterator[tuple[str, str]]:
    key, cause = dotted(error["loc"]), error.get("ctx", {}).get("error")
    if isinstance(cause, ConfigError):
        yield from ((f"{key}.{below}".strip("."), text) for below, text in cause.mistakes)
    elif error["type"] == "extra_forbidden" and error["input"] is None and ":" in str(error["loc"][-1]):
        yield key.partition(":")[0], "has no space after its colon; add one"
    elif error["type"] == "extra_forbidden":
        known, _ = _locate(model, error["loc"][:-1])
        yield key, f"unknown key; {suggestion(str(error['loc'][-1]), known)}"
    elif error["type"] == "missing":
        purpose = _purpose(model, error["loc"])
        yield key, f"is required; add it. {purpose}".strip()
    else:
        hidden = _locate(model, error["loc"])[1] or isinstance(error["input"], dict | list)
        value = "the value" if hidden else json.dumps(error["input"], default=str)[:80]
        text = str(cause) if cause else _SHAPES.get(error["type"], error["msg"].removeprefix("Input "))
        yield key, f"{value} {text}"


def _purpose(model: type[BaseModel], location: tuple[int | str, ...]) -> str:
    fields = {field.alias: field for field in model.model_fields.values()}
    field = fields.get(str(location[0])) if len(location) == 1 else None
    return (field.description or "") if field else ""


def explain(model: type[BaseModel], failure: ValidationError) -> list[tuple[str, str]]:
    return [mistake for error in failure.errors() for mistake in _explain(model, error)]
