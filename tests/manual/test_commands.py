"""The manual's `lab` blocks, run as a reader would. Pages that boot a GCE cluster are drills."""

import pytest

from tests.manual.pages import PAGES, blocks, write_files
from tests.report.repository import Repository


def to_run(page):
    return [block for block in blocks(page) if "lab" in block.options]


def boots_vms(page):
    return to_run(page)[0].example.startswith("gce") and any("pulumi up" in b.text for b in to_run(page))


def follow(lab, page):
    example = to_run(page)[0].example
    lab.use(example, **{"boot": boots_vms(page)} if example.startswith("gce") else {})
    write_files(page, lab.project)
    Repository(lab)
    lab.env["PULUMI_SKIP_CONFIRMATIONS"] = "true"
    for block in to_run(page):
        if block.language == "yaml":
            lab.configure(block.config)
        else:
            lab.run("bash", "-euxo", "pipefail", "-c", block.text)
    assert lab.state() == [], "the page must end with `pulumi destroy`"


@pytest.mark.parametrize("page", [p for p in PAGES if to_run(p) and not boots_vms(p)], ids=lambda p: p.name)
def test_the_page_works(lab, page):
    follow(lab, page)
