"""YAML as the Pulumi engine reads it: `no` and `10:20:30` are text, `010` is 8 and `1.30` is 1.3."""

import json
import math
import re
from collections import deque
from collections.abc import Callable, Iterator
from datetime import datetime
from decimal import Decimal
from typing import Any, ClassVar

import yaml

from kubeup.errors import ConfigError

MAX_BYTES = 8 * 2**20
MAX_VALUES = 1_000_000
MAX_DEPTH = 100

_HINTS = {
    b"\t": "use spaces, not tabs",
    "\N{NO-BREAK SPACE}".encode(): "replace the no-break space here or just above with a plain one",
    b"```": "remove the Markdown fence",
}
_TAG = "tag:yaml.org,2002:"
_INTEGER = r"[-+]?(0[xX][0-9a-fA-F]+|0[oO]?[0-7]+|0[bB][01]+|0|[1-9][0-9]{0,19})"
_DECIMAL = r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?"
_CLOCK = r"\d\d?:\d\d?:\d\d?(?:\.\d+)?"
_MOMENT = rf"(\d{{4}}-\d\d?-\d\d?)(?:[Tt]({_CLOCK})(Z|[-+]\d\d:\d\d)| +({_CLOCK}))?"


def as_text(value: Any) -> str:
    """A value as the engine hands it to the program."""
    if isinstance(value, float):
        return f"{Decimal(repr(value)):{'f' if 1e-6 <= abs(value) < 1e21 else 'e'}}"
    return "" if value is None else value if isinstance(value, str) else json.dumps(value)


def _mistake(text: str, mark: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=text, problem_mark=mark)


def _number(written: str) -> int | float | str:
    digits = written.replace("_", "")
    if re.fullmatch(_INTEGER, digits):
        whole = int(digits, 8 if re.fullmatch(r"[-+]?0[0-7]+", digits) else 0)
        if -(2**63) <= whole < 2**63:
            return whole
        if 0 < whole < 2**64 and written[0] != "+":
            raise ValueError("this number is too large for Pulumi; put it in quotes")
    if re.fullmatch(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)", written):
        raise ValueError("Pulumi cannot store infinity or NaN; put the value in quotes")
    if written[0] == "." and not re.fullmatch(r"\.\d+(_\d+)*([eE][-+]?\d+(_\d+)*)?", written, re.ASCII):
        return written
    if not re.fullmatch(_DECIMAL, digits) or math.isinf(value := float(digits)):
        return written
    return int(Decimal(repr(value))) if value.is_integer() and abs(value) < 1e21 else value


def _moment(written: str) -> str:
    """Go's way to print a time."""
    match = re.fullmatch(_MOMENT, written, re.ASCII)
    if not match:
        return written
    clock, _, fraction = (match[2] or match[4] or "0:0:0").partition(".")
    try:
        moment = datetime.strptime(f"{match[1]} {clock}", "%Y-%m-%d %H:%M:%S")
    except ValueError:
        return written
    zone = (match[3] or "Z").replace("Z", "+0000").replace(":", "")
    fraction = f".{fraction[:9]}".rstrip("0").rstrip(".")
    return f"{moment}{fraction} {zone} {'UTC' if zone == '+0000' else zone}"


class _Loader(yaml.CSafeLoader):
    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise _mistake("a key is a list or map; check the braces and colons", key.start_mark)
            if key.value in seen:
                raise _mistake(f"{key.value} is set twice; keep one", key.start_mark)
            seen.add(key.value)
        # A copy, because merging rewrites the node, and an anchor may be visited again.
        merged = yaml.MappingNode(node.tag, list(node.value))
        self.flatten_mapping(merged)
        return {self._key(key): self.construct_object(value, deep) for key, value in merged.value}

    def _key(self, node: yaml.ScalarNode) -> str:
        if (key := as_text(self.construct_object(node))) != node.value:
            raise _mistake(f"Pulumi would rename the key {node.value}; put it in quotes", node.start_mark)
        return key


def _scalar(read: Callable[[str], Any]) -> Callable[[_Loader, Any], Any]:
    def construct(loader: _Loader, node: yaml.ScalarNode) -> Any:
        try:
            written = loader.construct_scalar(node)
            return written and read(written)
        except ValueError as error:
            raise _mistake(str(error), node.start_mark) from None

    return construct


for _name, _pattern, _read in (
    ("merge", "<<", str),
    ("null", "~|null|Null|NULL|", None),
    ("bool", "true|True|TRUE|false|False|FALSE", lambda written: written.lower() == "true"),
    ("timestamp", _MOMENT, _moment),
    ("float", r"[-+.0-9][-+.\w]*", _number),
    ("int", None, _number),
):
    if _pattern:
        _Loader.add_implicit_resolver(_TAG + _name, re.compile(f"(?:{_pattern})$", re.ASCII), None)
    if _read:
        _Loader.add_constructor(_TAG + _name, _scalar(_read))

_KNOWN_TAGS = {None, *(_TAG + name for name in ("str", "int", "float", "bool", "null", "map", "seq"))}


def _counted(content: bytes) -> Iterator[yaml.Event]:
    """The parser's events, until the values, with anchors expanded, pass a limit."""
    total = 0
    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(content, _Loader):
        if isinstance(event, yaml.AliasEvent):
            total += sizes.get(event.anchor, 0)
        elif isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = len(event.value) // 32  # aliases multiply long text too
        elif isinstance(event, yaml.CollectionStartEvent):
            sizes[event.anchor] = MAX_VALUES  # until it ends: one that holds itself is endless
            opened.append((event.anchor, total))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = total - before
        total += 1
        if total > MAX_VALUES or len(opened) > MAX_DEPTH:
            raise ValueError(f"has more than {MAX_VALUES:,} values or {MAX_DEPTH} levels; make it smaller")
        yield event


def check_size(content: bytes) -> None:
    """For other YAML of the user's, before anything is built from it. Raises ValueError or YAMLError."""
    deque(_counted(content), maxlen=0)


def _survey(content: bytes) -> None:
    """Refuses what is too large, or would be misread."""
    documents, anchors = 0, set[str | None]()
    for event in _counted(content):
        documents += isinstance(event, yaml.DocumentStartEvent)
        if isinstance(event, yaml.AliasEvent) and event.anchor not in anchors:
            raise _mistake("no anchor of this name is above; put a leading * in quotes", event.start_mark)
        if isinstance(event, yaml.ScalarEvent | yaml.CollectionStartEvent):
            if documents > 1 and getattr(event, "value", True):
                raise _mistake("Pulumi ignores all that follows `---`; remove that line", event.start_mark)
            if event.tag not in _KNOWN_TAGS:
                raise _mistake("tags are not read; put a leading ! in quotes", event.start_mark)
            if event.anchor and event.anchor in anchors:
                raise _mistake(f"the anchor &{event.anchor} is set twice; rename one", event.start_mark)
            anchors.add(event.anchor)


def load(content: bytes, what: str = "the file") -> Any:
    """Maps with text keys, lists and scalars."""
    try:
        if len(content) > MAX_BYTES:
            raise ValueError(f"is larger than {MAX_BYTES >> 20} MiB; make it smaller")
        _survey(content)
        return next(yaml.load_all(content, _Loader), None)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        near = b"".join(content.splitlines()[max(line - 2, 0) : line])
        hints = "".join(f"; {hint}" for sign, hint in _HINTS.items() if sign in near)
        problem = f"is not valid YAML at line {line}: {error.problem}{hints}"
    except yaml.YAMLError:
        problem = "is not UTF-8 text; save it as UTF-8"
    except ValueError as error:
        problem = str(error)
    raise ConfigError([("", f"{what} {problem}")])
