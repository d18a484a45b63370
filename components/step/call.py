"""What a step is given, and how that travels through a Command's inputs."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

PREFIX = "kubeup."


@dataclass(frozen=True)
class Call:
    settings: dict[str, Any]
    secrets: dict[str, Any] = field(default_factory=dict, repr=False)
    previous: dict[str, Any] | None = field(default=None, repr=False)  # needs `remember=True`


def spread(settings: Mapping[str, Any]) -> dict[str, Any]:
    """One variable for each setting, and for each entry of a map.

    A preview then names what changed, and no variable nears Linux's 128 KiB. Maps arrive sorted.
    """
    variables: dict[str, Any] = {}
    for key, value in settings.items():
        if isinstance(value, dict) and value and not any("=" in entry for entry in value):
            variables |= {f"{PREFIX}{key}.{entry}": item for entry, item in value.items()}
        else:
            variables[PREFIX + key] = value
    return variables


def gather(environment: Mapping[str, str]) -> dict[str, Any]:
    """The settings in a Command's environment."""
    settings: dict[str, Any] = {}
    for name in sorted(environment):
        if name.startswith(PREFIX):
            key, dot, entry = name.removeprefix(PREFIX).partition(".")
            target = settings.setdefault(key, {}) if dot else settings
            target[entry if dot else key] = json.loads(environment[name])
    return settings
