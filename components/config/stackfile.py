"""Reads a stack file into the strings that the Pulumi engine hands to the program.

The engine's YAML is Go's: `no` and `10:20:30` are text, `010` is 8 and `1.30` is 1.3.
"""

import json
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, ClassVar

import yaml

from kubeup.config.fields import ENCRYPTED
from kubeup.errors import ConfigError

MAX_BYTES = 8 * 2**20
MAX_VALUES = 1_000_000
MAX_DEPTH = 100


@dataclass(frozen=True)
class RawConfig:
    """A stack's config, by full key (`kubeup:pools`); maps and lists are JSON text."""

    stack: str
    values: dict[str, str]
    secret_keys: frozenset[str]
    root: Path  # the Pulumi project, which relative paths start from


class _GoLoader(yaml.CSafeLoader):
    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value in seen:
                raise yaml.MarkedYAMLError(None, None, f"{key.value} is set twice; keep one", key.start_mark)
            seen.add(str(key.value))
        # A copy, because merging rewrites the node, and an anchor may be visited again.
        return super().construct_mapping(yaml.MappingNode(node.tag, list(node.value)), deep)


def _number(loader: _GoLoader, node: yaml.ScalarNode) -> int | float:
    text = node.value.replace("_", "")
    if re.fullmatch(r"[-+]?0[0-7]+", text):
        return int(text, 8)
    if re.fullmatch(r"[-+]?(0[xob].*|[1-9]\d*)", text, re.IGNORECASE):
        return int(text, 0)
    value = float(text)
    return int(value) if value.is_integer() else value


def _time(loader: _GoLoader, node: yaml.ScalarNode) -> str:
    try:
        moment = datetime.fromisoformat(node.value)
    except ValueError:
        return str(node.value)
    return moment.replace(tzinfo=moment.tzinfo or UTC).strftime("%Y-%m-%d %H:%M:%S %z UTC")


for _tag, _pattern in {
    "merge": "<<",
    "null": "~|null|Null|NULL|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "timestamp": r"\d{4}-\d\d-\d\d(T\d\d:\d\d:\d\dZ| \d\d:\d\d:\d\d)?",
    "float": r"[-+]?(0[xX][0-9a-fA-F][0-9a-fA-F_]*|0[oO][0-7][0-7_]*|0[bB][01][01_]*"
    r"|(\.\d[\d_]*|\d[\d_]*(\.[\d_]*)?)([eE][-+]?[0-2]?\d{1,2})?)",
}.items():
    _GoLoader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_pattern})$"), None)
_GoLoader.add_constructor("tag:yaml.org,2002:float", _number)
_GoLoader.add_constructor("tag:yaml.org,2002:timestamp", _time)


def _check_size(content: bytes) -> None:
    """Counts values with anchors expanded, before anything is built from them."""
    total = 0
    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(content, _GoLoader):
        if isinstance(event, yaml.AliasEvent):
            total += sizes.get(event.anchor, MAX_VALUES if event.anchor in dict(opened) else 1)
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, total))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = total - before
        total += 1
        if total > MAX_VALUES or len(opened) > MAX_DEPTH:
            raise ValueError(f"has more than {MAX_VALUES:,} values or {MAX_DEPTH} levels; make it smaller")


def _text(value: Any) -> str:
    return "" if value is None else value if isinstance(value, str) else json.dumps(value, default=str)


def _masked(value: Any) -> Any:
    if isinstance(value, dict):
        if value.keys() == {"secure"}:
            return ENCRYPTED
        return dict(sorted({_text(key): _masked(item) for key, item in value.items()}.items()))
    return [_masked(item) for item in value] if isinstance(value, list) else value


def parse(content: bytes, stack: str, root: Path) -> RawConfig:
    try:
        if len(content) > MAX_BYTES:
            raise ValueError(f"is larger than {MAX_BYTES >> 20} MiB; make it smaller")
        _check_size(content)
        document = next(yaml.load_all(content, _GoLoader), None)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ConfigError([("", f"line {line} is not valid YAML: {error.problem}")]) from None
    except yaml.YAMLError:
        raise ConfigError([("", "the file is not UTF-8 text; save it as UTF-8")]) from None
    except ValueError as error:
        raise ConfigError([("", f"the file {error}")]) from None
    config = document.get("config") if isinstance(document, dict) else None
    if not isinstance(config, dict):
        raise ConfigError([("", "the file has no `config:` map; put the kubeup: keys below one, indented")])
    values = {
        str(key).replace(":config:", ":") if ":" in str(key) else f"kubeup:{key}": _text(_masked(value))
        for key, value in config.items()
    }
    return RawConfig(stack, values, frozenset(key for key in values if ENCRYPTED in values[key]), root)


def project_root(start: Path) -> Path:
    """The nearest folder with a Pulumi.yaml, or `start` if there is none."""
    start = start.absolute()
    return next((folder for folder in (start, *start.parents) if (folder / "Pulumi.yaml").is_file()), start)


def read(path: Path) -> RawConfig:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError([("", f"the file cannot be read: {error.strerror}")]) from None
    named = re.fullmatch(r"Pulumi\.(.+)\.ya?ml", path.name)
    return parse(content, named[1] if named else "stack", project_root(path.parent))
