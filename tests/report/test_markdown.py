"""The comment, as GitHub's own parser renders it."""

import html
import re
from itertools import pairwise

import cmarkgfm
import pytest
from cmarkgfm.cmark import Options
from hypothesis import given, settings
from hypothesis import strategies as st

from kubeup.report import markdown, text
from kubeup.report.model import Hazard, RenderedChange, Report, ResourceChange, SettingChange, StackReport
from kubeup.topologies import Effect

PIECES = [
    *"`*_~|\\<>[]()#@:&$!-+=. \n\r\t\x1b\u202e\udc80é1a",
    *("```", "~~~", "1. ", "</details>", "<img src=x>", "<!--", "[a](b)", "www.example.com", "http://a.b"),
    *("@team", "a@example.com", "#12", ":tada:", "&amp;", "---"),
]
hostile = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)


def stack_saying(words, lines=1):
    return StackReport(
        name=f"s{words}",
        status="changed",
        problems=[words],
        notes=[f"{words} note"],
        hazards=[Hazard("data-loss", words, words)],
        effects=[Effect(words, words)] * lines,
        settings=[SettingChange(words, words, [words])] * lines,
        resources=[ResourceChange("update", words, words, [words])] * lines,
        rendered=[RenderedChange([words], [words] * lines)],
    )


def as_html(*stacks):
    comment = markdown.render(Report(list(stacks), [], []))
    return cmarkgfm.github_flavored_markdown_to_html(comment, options=Options.CMARK_OPT_UNSAFE)


def outside_code(page):
    return re.sub(r"<code>.*?</code>", " ", page, flags=re.DOTALL)


@settings(max_examples=500, derandomize=True, deadline=None, database=None)
@given(hostile)
def test_any_text_stays_text(words):
    page, plain = (outside_code(as_html(stack_saying(said))) for said in (words, "word"))
    assert re.findall("<[^>]*>", page) == re.findall("<[^>]*>", plain)
    # GitHub finds mentions, issue numbers, emoji and mathematics after parsing, outside code.
    assert not re.search(r"[@#$]|:\w+:", html.unescape(page))


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(hostile)
def test_no_text_controls_the_terminal(words):
    printed = re.sub(r"\x1b\[\d+m", "", text.render(Report([stack_saying(words)], [], []), details=True))
    assert printed.replace("\n", "").isprintable()


def test_ordinary_words_stay_readable():
    line = "pool web: 6 nodes drained and replaced, 1 at a time (1.33.4 to 1.34.3); from 0.0.0.0/0"
    assert markdown.prose(line) == line


@pytest.mark.parametrize(("stacks", "lines"), [(1, 50_000), (30, 300), (3000, 1)])
def test_a_huge_report_fits_a_comment_and_keeps_its_hazards(stacks, lines):
    comment = markdown.render(Report([stack_saying("é" * 150, lines)] * stacks, [], []))
    assert len(comment.encode()) <= 65_536
    assert comment.startswith(markdown.MARKER)
    assert "Loses data" in comment
    assert comment.endswith("prints it all.")
    assert comment.count("<details>") == comment.count("</details>")
    assert comment.count("```") % 2 == 0


def test_the_longest_lines_still_leave_room_for_the_hazards():
    stack = StackReport("`" * 250, "changed", hazards=[Hazard("data-loss", "x", "\U0001f4a5 " * 400)] * 100)
    assert "Loses data" in markdown.render(Report([stack], [], []))


def test_hazards_come_first_and_detail_is_folded():
    comment = markdown.render(Report([stack_saying("word")], [], []))
    order = [
        "[!CAUTION]",
        "--allow data-loss",
        "### `sword`",
        "- word: word",
        "```diff",
        "<summary>1 resource",
    ]
    assert all(first < second for first, second in pairwise(map(comment.index, order)))
    assert "Shortened" not in comment
