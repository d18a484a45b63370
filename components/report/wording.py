"""The lines that Markdown and terminal text share. They hold users' text, not yet escaped."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

from kubeup.report.model import Hazard, Report, SettingChange, StackReport
from kubeup.step.wait import some

_SHORT_LIST = 8
_VERDICTS = {
    "unchanged": "no change",
    "changed": "will change",
    "new": "new cluster",
    "removed": "stack file deleted",
    "refused": "`pulumi up` will refuse this edit",
    "invalid": "invalid",
    "failed": "could not be previewed",
}
HAZARDS = {"data-loss": "loses data", "exposure": "opens to the world", "orphan": "leaves a cluster behind"}


def printable(line: str) -> str:
    """Shows control characters, line breaks and direction marks as escapes."""
    return line if line.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line)


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def headline(report: Report) -> str:
    if not report.stacks:
        return "no stack is affected"
    kinds = Counter(
        "in error" if stack.broken else "unchanged" if stack.status == "unchanged" else "to change"
        for stack in report.stacks
    )
    tally = ", ".join(
        f"{kinds[kind]} {kind}" for kind in ("in error", "to change", "unchanged") if kinds[kind]
    )
    return f"{count(len(report.stacks), 'stack')}, {tally}"


def verdict(stack: StackReport) -> str:
    parts = [_VERDICTS[stack.status], *dict.fromkeys(HAZARDS[hazard.kind] for hazard in stack.hazards)]
    actions = Counter(resource.action for resource in stack.resources if not stack.broken)
    tally = ", ".join(f"{number} to {action}" for action, number in actions.items())
    return ", ".join(parts) + (f" (resources: {tally})" if tally else "")


def hazards(report: Report) -> list[tuple[StackReport, Hazard]]:
    found = [(stack, hazard) for stack in report.stacks for hazard in stack.hazards]
    return sorted(found, key=lambda pair: pair[1].kind in report.allowed)


def hazard_label(report: Report, hazard: Hazard) -> str:
    return HAZARDS[hazard.kind].capitalize() + " (allowed)" * (hazard.kind in report.allowed)


def how_to_allow(report: Report) -> str | None:
    kinds = sorted({hazard.kind for _, hazard in hazards(report)} - set(report.allowed))
    return f"If this is intended, pass `{' '.join(f'--allow {kind}' for kind in kinds)}`." if kinds else None


def _shown(value: Any) -> str:
    return value if isinstance(value, str) and value else json.dumps(value, ensure_ascii=False)


def _setting(change: SettingChange) -> Iterator[str]:
    old, new = change.old, change.new
    if isinstance(old, list) and isinstance(new, list) and max(len(old), len(new)) > _SHORT_LIST:
        was, now = Counter(map(_shown, old)), Counter(map(_shown, new))
        if was != now:
            yield from (f"- {change.key}[]: {item}" for item in was - now)
            yield from (f"+ {change.key}[]: {item}" for item in now - was)
            return
    for sign, value in (("-", old), ("+", new)):
        if value is not None:
            yield f"{sign} {change.key}: {_shown(value)}"


def settings(stack: StackReport) -> list[str]:
    return [line for change in stack.settings for line in _setting(change)]


def resources(stack: StackReport) -> list[str]:
    return [
        f"{change.action:7} {change.type.rpartition(':')[2]} {change.name}"
        + (f" ({some(change.properties)})" if change.properties else "")
        for change in stack.resources
    ]


def rendered(stack: StackReport) -> list[str]:
    return [line for change in stack.rendered for line in (f"# {some(change.titles)}", *change.diff)]
