"""A report as one pull-request comment."""

import re
from collections.abc import Iterator
from itertools import accumulate

from kubeup.report import wording
from kubeup.report.model import Report, StackReport
from kubeup.report.wording import count, printable

MARKER = "<!-- kubeup-report -->"  # how a workflow finds its comment again
MAX_BYTES = 65_000  # GitHub takes 65,536 characters
_LONGEST_LINE = 500
# Lines kept of each (list, folded part), tried in turn until the comment fits.
_LIMITS = ((2000, 2000), (500, 500), (200, 100), (100, 20), (100, 0), (20, 0), (5, 0), (0, 0))
_CUT = "Shortened to fit a comment; `kubeup report --details` prints it all."
_PLAIN_WORD = re.compile(r"(?!.*www\.)[(\"']?[A-Za-z0-9]([-A-Za-z0-9./=,']*[A-Za-z0-9%])?[\"')]?[,;:.]?")


def _line(text: str) -> str:
    text = printable(text[: _LONGEST_LINE + 1])
    return text if len(text) <= _LONGEST_LINE else text[:_LONGEST_LINE] + "..."


def _ticks(text: str, fewest: int) -> str:
    return "`" * max([fewest, *(len(run) + 1 for run in re.findall("`+", text))])


def code(text: str) -> str:
    text = _line(text)
    padding = " " * (not text or "`" in text)
    return f"{_ticks(text, 1)}{padding}{text}{padding}{_ticks(text, 1)}"


def prose(text: str) -> str:
    """Any word that could be markup becomes code. Backslashes would not stop links, mentions or emoji."""
    words = re.findall(r"(`[^`]+`)([,;:.]?)(?= |$)|(\S+)", _line(text))
    line = " ".join(
        code(quoted[1:-1]) + after if quoted else word if _PLAIN_WORD.fullmatch(word) else code(word)
        for quoted, after, word in words
    )
    return re.sub(r"^(\d+)([.)])(?= |$)", r"\1\\\2", line)  # "1." would start a list


def _first(lines: list[str], most: int) -> tuple[list[str], list[str]]:
    return lines[:most], [f"and {len(lines) - most} more"] * (len(lines) > most)


def _fenced(lines: list[str], language: str, most: int) -> Iterator[str]:
    if lines and most:
        kept, rest = _first(lines, most)
        body = "\n".join([*map(_line, kept), *rest])
        yield f"{_ticks(body, 3)}{language}\n{body}\n{_ticks(body, 3)}"


def _folded(summary: str, lines: list[str], language: str, most: int) -> Iterator[str]:
    for block in _fenced(lines, language, most):
        yield f"<details><summary>{summary}</summary>\n\n{block}\n\n</details>"


def _stack(stack: StackReport, most: int, most_folded: int) -> Iterator[str]:
    yield f"### {code(stack.name)}: {prose(wording.verdict(stack))}"
    yield from _fenced(stack.problems, "text", max(most, 3))
    kept, rest = _first([f"{effect.subject}: {effect.text}" for effect in stack.effects], most)
    if kept:
        yield "\n".join(f"- {prose(line)}" for line in kept + rest)
    yield from map(prose, stack.notes)
    yield from _fenced(wording.settings(stack), "diff", most)
    yield from _folded(count(len(stack.resources), "resource"), wording.resources(stack), "text", most_folded)
    yield from _folded("What machines receive", wording.rendered(stack), "diff", most_folded)


def _top(report: Report, most: int) -> Iterator[str]:
    yield f"{MARKER}\n## kubeup: {wording.headline(report)}"
    if found := wording.hazards(report):
        lines = [
            f"**{wording.hazard_label(report, hazard)}:** {code(stack.name)}, "
            + prose(f"{hazard.subject}: {hazard.text}")
            for stack, hazard in found
        ]
        kept, rest = _first(lines, max(most, 10))
        yield "\n".join(["> [!CAUTION]", *(f"> - {line}" for line in kept + rest)])
    yield from map(prose, filter(None, [wording.how_to_allow(report), *report.notes]))


def _size(block: str) -> int:
    return len(block.encode()) + 2


def render(report: Report) -> str:
    """Drops detail until it fits: folded parts first, then lists, then whole stacks from the end."""
    room = MAX_BYTES - _size(_CUT)
    for limits in _LIMITS:
        blocks = [*_top(report, limits[0]), *(b for stack in report.stacks for b in _stack(stack, *limits))]
        if sum(map(_size, blocks)) <= room:
            break
    kept = [block for block, end in zip(blocks, accumulate(map(_size, blocks)), strict=True) if end <= room]
    return "\n\n".join(kept + [_CUT] * (limits != _LIMITS[0]))
