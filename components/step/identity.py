"""What the program saves about a stack as a whole."""

from collections.abc import Iterator
from typing import Any

RULES = "kubeup.step.identity:refusals"
APPLIED = "settings"  # the name of the step that holds the last applied settings


def refusals(old: dict[str, Any], new: dict[str, Any]) -> Iterator[tuple[str, str]]:
    if old["topology"] != new["topology"]:
        yield "topology", f"would delete the {old['topology']} cluster; use a new stack, or destroy first"
