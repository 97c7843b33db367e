import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_python_examples_run(flows, new_flows, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    flows.write_csv("flows.csv")
    new_flows.write_csv("new-flows.csv")
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    exec("".join(examples), {})
    assert "port scan" in capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_page_and_a_heading(page):
    for name, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
        text = (page.parent / name if name else page).read_text()
        headings = [h.lower().replace(" ", "-") for h in re.findall(r"(?m)^#+ (.*)", text)]
        assert not anchor or anchor in headings
