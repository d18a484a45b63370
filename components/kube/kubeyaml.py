"""YAML as kubectl reads it, unlike Pulumi: `no` is false, and a date stays as it was typed."""

import json
import re
from typing import Any, ClassVar

import yaml

_MAX_VALUES, _MAX_DEPTH = 2_000_000, 200
_JSON = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*"')  # not quite YAML, whose escapes differ
_TAG = "tag:yaml.org,2002:"
_KNOWN_TAGS = {None, *(_TAG + name for name in ("str", "int", "float", "bool", "null", "map", "seq"))}


class _Loader(yaml.CSafeLoader):
    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]


def _integer(text: str) -> int:
    return int(text, 8 if re.fullmatch(r"[-+]?0[0-7]+", text) else 0)


def _decimal(text: str) -> float | int:
    return int(value) if (value := float(text)).is_integer() and abs(value) < 1e21 else value


for _name, _pattern in {
    "merge": "<<",
    "null": "~|null|Null|NULL|",
    "bool": "[yYnN]|yes|Yes|YES|no|No|NO|on|On|ON|off|Off|OFF|true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0[xX][0-9a-fA-F][0-9a-fA-F_]*|0[oO]?[0-7][0-7_]*|0[bB][01][01_]*|0|[1-9][0-9_]{0,30})",
    "float": r"[-+]?(\.\d+|\d[\d_]{0,99}(\.[\d_]*)?)([eE][-+]?[0-2]?\d{1,2})?",
}.items():
    _Loader.add_implicit_resolver(_TAG + _name, re.compile(f"(?:{_pattern})$", re.ASCII), None)
_Loader.add_constructor(_TAG + "bool", lambda _, node: node.value.lower() in ("y", "yes", "on", "true"))
_Loader.add_constructor(_TAG + "int", lambda _, node: _integer(node.value.replace("_", "")))
_Loader.add_constructor(_TAG + "float", lambda _, node: _decimal(node.value.replace("_", "")))


def _survey(content: bytes) -> None:
    """Refuses what expands without end, before anything is built."""
    weights: dict[str | None, int] = {}
    starts: list[tuple[str | None, int]] = []
    weight = 0
    for event in yaml.parse(content, _Loader):
        if getattr(event, "tag", None) not in _KNOWN_TAGS:
            where: Any = event.start_mark
            raise yaml.MarkedYAMLError(problem="put quotes around a leading !", problem_mark=where)
        match event:
            case yaml.ScalarEvent():
                weights[event.anchor] = 1 + len(event.value) // 32
                weight += weights[event.anchor]
            case yaml.AliasEvent():
                weight += weights.get(event.anchor, 0)
            case yaml.CollectionStartEvent():
                starts.append((event.anchor, weight))
                weights[event.anchor], weight = _MAX_VALUES, weight + 1  # endless, if it holds itself
            case yaml.CollectionEndEvent():
                anchor, start = starts.pop()
                weights[anchor] = weight - start
        if weight > _MAX_VALUES or len(starts) > _MAX_DEPTH:
            raise OverflowError


def documents(content: bytes) -> list[Any]:
    """Raises ValueError, which never quotes the file: it may hold secrets."""
    try:
        if _JSON.match(content):
            return [json.loads(content)]
        _survey(content)
        # JSON's keys are text, and it shares nothing between aliases.
        return list(json.loads(json.dumps(list(yaml.load_all(content, _Loader)))))
    except json.JSONDecodeError as error:
        problem = f"is not valid JSON at line {error.lineno}: {error.msg}"
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        templated = "; render templates first" * (error.problem == "found unhashable key")
        problem = f"is not valid YAML at line {line}: {error.problem}{templated}"
    except yaml.YAMLError, UnicodeError:
        problem = "is not UTF-8 text; save it as UTF-8"
    except OverflowError, RecursionError:
        problem = f"expands to over {_MAX_VALUES:,} values or {_MAX_DEPTH} levels; make it smaller"
    except ValueError, AttributeError:
        problem = "has a value that does not fit its `!!` tag; remove the tag"
    raise ValueError(problem)
