"""The commands and examples in the manual, as it prints them."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", PAGES[page].read_text())


def commands(page, start=""):
    """The lines of the page's `sh` blocks that begin with `start`, without their comments."""
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    bare = (" ".join(re.sub(r"(^|\s)# .*", "", line).split()) for line in lines)
    return [line for line in bare if line and line.startswith(start)]


def arguments(page, start):
    """What follows `vedette` in the one command that begins with `start`."""
    (line,) = commands(page, start)
    return shlex.split(line)[1:]
