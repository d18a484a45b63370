"""Converts between Pulumi's properties and Terraform's objects, by the provider's own schema."""

import json
import re
from dataclasses import dataclass
from typing import Any

from tests.lab.plugins.wire import UNKNOWN, FailedError

EMPTY = {"list": [], "set": [], "map": {}}


@dataclass(frozen=True)
class Field:
    name: str  # Terraform's
    kind: str  # string, number, bool, list, set or map
    computed: bool = False
    of_objects: bool = False
    block: Shape | None = None
    single: bool = False  # a block that Pulumi shows as one object
    minimum: int = 0


class Shape:
    def __init__(self, block: Any) -> None:
        self.fields: dict[str, Field] = {}  # by Pulumi's name
        self._hidden = {
            nested.type_name: None for nested in block.block_types if nested.type_name == "timeouts"
        }
        for attribute in block.attributes:
            kind = json.loads(attribute.type)
            kind = kind if isinstance(kind, str) else kind[0]
            field = Field(attribute.name, kind, attribute.computed, b"object" in attribute.type)
            self.fields[_pulumi_name(field.name, kind in ("list", "set"))] = field
        for nested in block.block_types:
            if nested.type_name not in self._hidden:
                kind, single = "set" if nested.nesting == nested.SET else "list", nested.max_items == 1
                field = Field(
                    nested.type_name, kind, False, False, Shape(nested.block), single, nested.min_items
                )
                self.fields[_pulumi_name(field.name, not single)] = field

    def to_terraform(self, properties: Any, state: bool = False) -> Any:
        """A complete object, from inputs (with the checks that Terraform core makes) or from saved state."""
        if properties == UNKNOWN:
            return properties
        if not state and (extra := properties.keys() - self.fields.keys()):
            raise FailedError(f"not in the provider's schema: {', '.join(sorted(extra))}")
        converted: dict[str, Any] = dict(self._hidden)
        for name, field in self.fields.items():
            value = properties.get(name)
            if value == UNKNOWN:
                pass
            elif field.block:
                items = [] if value is None else [value] if field.single else value
                if len(items) < field.minimum and not state:
                    raise FailedError(f"{name}: at least {field.minimum} required")
                value = [field.block.to_terraform(item, state) for item in items]
            elif value is None and state:
                value = EMPTY.get(field.kind)
            elif field.kind in ("list", "set") and isinstance(value, str):
                value = [value]  # a one-item list that Pulumi flattens, such as healthChecks
            elif field.kind == "string" and isinstance(value, dict) and "path" in value:
                value = value["path"]  # a FileAsset
            converted[field.name] = value
        return converted

    def to_pulumi(self, state: Any) -> Any:
        if state == UNKNOWN:
            return state
        converted = {}
        for name, field in self.fields.items():
            value = state[field.name]
            if field.block and isinstance(value, list):
                value = [field.block.to_pulumi(item) for item in value]
                value = next(iter(value), None) if field.single else value
            elif name == "healthChecks" and isinstance(value, list):
                value = next(iter(value), None)
            # The schema does not say which empty lists and lists of objects Pulumi flattens to one value.
            if value not in (None, [], {}) and not field.of_objects:
                converted[name] = value
        return converted

    def propose(self, prior: Any, config: Any) -> Any:
        """Terraform core's merge before a plan: a computed value left unset keeps its prior value."""
        if prior is None or config == UNKNOWN:
            return config
        proposed = dict(config)
        for field in self.fields.values():
            old, new = prior[field.name], config[field.name]
            if field.computed and new is None:
                proposed[field.name] = old
            elif field.block and old and isinstance(new, list):
                merge = field.block.propose
                if field.kind == "set":
                    old = [next((o for o in old if same(merge(o, item), o)), None) for item in new]
                proposed[field.name] = list(map(merge, old + [None] * len(new), new, strict=False))
        return proposed


def same(left: Any, right: Any) -> bool:
    """To this provider null, "", 0, false and empty collections are one value."""

    def blank(value: Any) -> Any:
        if isinstance(value, dict):
            value = {key: kept for key, item in value.items() if (kept := blank(item))}
        return ([blank(item) for item in value] if isinstance(value, list) else value) or None

    return bool(blank(left) == blank(right))


def terraform_type(token: str) -> str:
    """gcp:compute/instanceTemplate:InstanceTemplate is google_compute_instance_template."""
    _, path, name = token.split(":")
    module = path.partition("/")[0]
    module = {
        "projects": "project",
        "serviceaccount": "service_account",
        "secretmanager": "secret_manager",
    }.get(module, module)
    words = re.sub("IAM|[A-Z]", lambda match: f"_{match[0].lower()}", name)
    return f"google_{module}{words}".replace("account_account", "account")


def _pulumi_name(name: str, many: bool) -> str:
    name = re.sub("_(.)", lambda match: match[1].upper(), name)
    if not many or re.search("[^s]s$", name):
        return name
    return re.sub("(?<=[^aeiou])y$", "ie", name) + ("es" if name.endswith("s") else "s")
