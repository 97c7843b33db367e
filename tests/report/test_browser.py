"""The page as Chromium lays it out, on a desktop and on a phone."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

from tests.report import cases
from vedette.report import training_report

BROWSER = next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --dump-dom"
)
VIEWS = [(page, width) for page in ("plain", "awkward") for width in (1100, 360)]
# A frame can be narrower than a window, and can be measured without a script in the page itself.
MEASURE = """
const overlap = (a, b) =>
  a.left < b.right && b.left < a.right && a.top < b.bottom - 1 && b.top < a.bottom - 1;
const within = (a, b) =>
  a.left >= b.left - 1 && a.right <= b.right + 1 && a.top >= b.top - 1 && a.bottom <= b.bottom + 1;
const box = element => element.getBoundingClientRect();

function measure({contentDocument: page}) {
  const all = selector => [...page.querySelectorAll(selector)];
  const misplaced = all(".plot").flatMap(plot => {
    const labels = [...plot.querySelectorAll("text")];
    const collides = a => labels.some(b => a !== b && overlap(box(a), box(b)));
    return labels.filter(a => collides(a) || !within(box(a), box(plot))).map(a => a.textContent);
  });
  return {
    title: page.title,
    text: page.body.innerText,
    tooltips: all("svg title").map(title => title.textContent),
    plots: all(".plot").filter(plot => box(plot).width > 300).length,
    misplaced,
    spill: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    foreign: all("script, link, img, [src], [onerror], [href]:not([href^='#'])").length,
    broken_links: all("a").filter(a => !page.getElementById(a.hash.slice(1))).length,
  };
}
onload = () => {
  const views = [...document.querySelectorAll("iframe")].map(measure);
  document.body.replaceChildren(JSON.stringify(views));
};
"""

pytestmark = pytest.mark.skipif(BROWSER is None, reason="Chromium is not installed")


@pytest.fixture(scope="module")
def views(tmp_path_factory):
    plain = cases.training(cases.small_flow_detector(), cases.flows(), cases.flows())
    pages = {
        "plain": training_report(plain, None, "m.vdt"),
        "awkward": training_report(cases.awkward_training(), None, cases.HOSTILE[2]),
    }
    frames = "".join(
        f'<iframe width="{width}" srcdoc="{html.escape(pages[page])}"></iframe>'
        for page, width in VIEWS
    )
    folder = tmp_path_factory.mktemp("browser")
    path = folder / "frames.html"
    path.write_text(f'<meta charset="utf-8"><script>{MEASURE}</script>{frames}', encoding="utf-8")
    command = [BROWSER, *FLAGS.split(), f"--user-data-dir={folder / 'profile'}", path.as_uri()]
    if os.name == "posix" and os.geteuid() == 0:
        command.append("--no-sandbox")
    dom = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()
    measured = json.loads(html.unescape(re.search("<body>(.*)</body>", dom, re.DOTALL)[1]))
    return dict(zip(VIEWS, measured, strict=True))


@pytest.mark.parametrize("view", VIEWS, ids=str)
def test_the_page_fits_its_window_and_no_labels_collide(views, view):
    assert [views[view][key] for key in ("plots", "misplaced", "spill")] == [5, [], 0]


@pytest.mark.parametrize("view", VIEWS, ids=str)
def test_the_page_is_self_contained(views, view):
    assert [views[view][key] for key in ("foreign", "broken_links")] == [0, 0]


@pytest.mark.parametrize("name", cases.HOSTILE, ids=range(len(cases.HOSTILE)))
def test_markup_in_names_stays_text(views, name):
    view = views["awkward", 1100]
    assert name in view["text"]
    assert any(tooltip.startswith(name) for tooltip in view["tooltips"])
    assert view["title"].startswith(cases.HOSTILE[2])
