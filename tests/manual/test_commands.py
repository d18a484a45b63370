"""The manual's `lab` blocks, run as a reader would. Pages that boot a GCE cluster are drills."""

import re

import pytest

from tests.manual.pages import PAGES, blocks, write_files
from tests.report.repository import Repository


def to_run(page):
    return [block for block in blocks(page) if "lab" in block.options]


def boots_vms(page):
    return to_run(page)[0].example.startswith("gce") and any("pulumi up" in b.text for b in to_run(page))


def any_commit(text):
    return re.sub(r"commit \w{7}", "commit", text)


def follow(lab, page):
    example = to_run(page)[0].example
    lab.use(example, **{"boot": boots_vms(page)} if example.startswith("gce") else {})
    write_files(page, lab.project)
    Repository(lab)
    lab.env["PULUMI_SKIP_CONFIRMATIONS"] = "true"
    printed = ""
    for block in to_run(page):
        if block.language == "yaml":
            lab.configure(block.config)
        elif block.language == "text":
            assert any_commit(printed) == any_commit(block.text)
        else:
            printed = lab.run("bash", "-euxo", "pipefail", "-c", block.text).stdout
    assert lab.state(show_secrets=True) == [], "the page must end with `pulumi destroy`"


@pytest.mark.parametrize("page", [p for p in PAGES if to_run(p) and not boots_vms(p)], ids=lambda p: p.name)
def test_the_page_works(lab, page):
    follow(lab, page)
