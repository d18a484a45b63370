"""Refuses harmful edits. The program cannot see old state, but a Command sees its last output."""

from pkgutil import resolve_name
from typing import Any

from kubeup.errors import ConfigError, KubeupError
from kubeup.step.call import Call


def check(call: Call) -> dict[str, Any]:
    facts: dict[str, Any] = call.settings["facts"]
    if call.previous and (refused := list(resolve_name(call.settings["rules"])(call.previous, facts))):
        raise KubeupError(f"This edit is refused, and nothing was changed:\n{ConfigError(refused)}")
    return facts
