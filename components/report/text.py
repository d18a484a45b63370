"""A report for the terminal."""

from collections.abc import Iterator

from click import style

from kubeup.report import wording
from kubeup.report.model import Report, StackReport
from kubeup.report.wording import printable

_COLORS = {"+": "green", "-": "red"}


def _section(title: str, lines: list[str]) -> Iterator[str]:
    if lines:
        yield f"  {title}:"
        yield from ("    " + style(printable(line), fg=_COLORS.get(line[:1])) for line in lines)


def _stack(stack: StackReport, details: bool) -> Iterator[str]:
    yield ""
    yield style(printable(f"{stack.name}: {wording.verdict(stack)}"), bold=True)
    yield from ("  " + style(printable(problem), fg="red") for problem in stack.problems)
    yield from ("  " + printable(f"{effect.subject}: {effect.text}") for effect in stack.effects)
    yield from ("  " + printable(note) for note in stack.notes)
    yield from _section("Settings", wording.settings(stack))
    if details:
        yield from _section("Resources", wording.resources(stack))
        yield from _section("What machines receive", wording.rendered(stack))


def render(report: Report, details: bool) -> str:
    lines = [style(f"kubeup: {wording.headline(report)}", bold=True)]
    for stack, hazard in wording.hazards(report):
        line = f"! {wording.hazard_label(report, hazard)}: {stack.name}, {hazard.subject}: {hazard.text}"
        lines.append(style(printable(line), fg="red", bold=True))
    lines += filter(None, [wording.how_to_allow(report), *map(printable, report.notes)])
    lines += (line for stack in report.stacks for line in _stack(stack, details))
    if not details and any(stack.resources or stack.rendered for stack in report.stacks):
        lines += ["", "Pass --details for the resources and what machines receive."]
    return "\n".join(lines)
