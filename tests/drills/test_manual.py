"""The pages of the manual that boot a GCE cluster; tests/manual runs the others."""

import pytest

from tests.manual.pages import PAGES
from tests.manual.test_commands import boots_vms, follow, to_run


@pytest.mark.parametrize("page", [p for p in PAGES if to_run(p) and boots_vms(p)], ids=lambda p: p.name)
def test_the_page_works(lab, page):
    follow(lab, page)
