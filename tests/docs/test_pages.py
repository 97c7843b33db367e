import re

import pytest

from tests.documented import PAGES


@pytest.mark.parametrize("page", PAGES.values(), ids=list(PAGES))
def test_links_lead_to_a_page_and_a_heading(page):
    for name, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists()
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@pytest.mark.parametrize("page", PAGES.values(), ids=list(PAGES))
def test_no_command_stands_where_the_tests_would_miss_it(page):
    untested = re.sub(r"(?ms)^```(sh|text|ini)\n.*?^```", "", page.read_text())
    assert not re.findall(r"(?m)^\s*vedette .*", untested)
