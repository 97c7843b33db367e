import math
import re
from importlib import import_module

import numpy as np
import pytest

from benchmarks.__main__ import PAGE, main
from benchmarks.harness import report
from benchmarks.harness.bench import Bench, require_agreement
from benchmarks.harness.results import Results, Row
from benchmarks.harness.suites import ROOT, SUITES
from benchmarks.harness.timing import Cost


def taking(*seconds):
    left = list(seconds)
    return lambda: Cost(left.pop(0) if len(left) > 1 else left[0], 0)


def test_every_suite_imports_and_has_a_place_on_the_page():
    assert set(SUITES) == {path.stem for path in ROOT.glob("benchmarks/[a-z]*.py")}
    for suite in SUITES:
        assert callable(import_module(f"benchmarks.{suite}").run)
        assert f"<!-- {suite} -->" in PAGE.read_text()


def test_a_suite_runs_from_the_command_and_leaves_nothing_behind(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["streaming", "--only", "ultra", "--work", "work"]) is None
    line = "| Ultra-light | Python | 64 frames | .* | ONNX Runtime .*, LiteRT .* | .*x | 8x"
    assert re.search(line.replace("|", r"\|"), capsys.readouterr().out)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_a_missing_peer_or_data_set_is_named(tmp_path):
    bench = Bench(tmp_path, 0)
    assert not bench.has("Peer", modules="numpy absent") and not bench.public("set.csv")
    shown = report.section(Results("one", "From here.", "", skipped=bench.skipped), in_full=True)
    assert shown == "From here. Skipped: Peer (needs absent); set.csv (needs --data)."


def test_the_lead_is_over_the_fastest_run_of_the_fastest_peer_at_its_best_setting(tmp_path):
    peers = [("A", taking(5, 3)), ("A", taking(4)), ("B", taking(3.5)), ("C", taking(math.inf))]
    row = Bench(tmp_path, 0).contest("Work", "", (1, "row"), taking(20, 2), peers, least_lead=2)
    assert (row.ours, row.best_peer, row.lead, row.margin) == (2, "A", 1.5, 0.75)


def test_a_peer_with_other_answers_is_refused():
    require_agreement("A", np.array([0.3, 0.9]), np.array([[0.7, 0.3], [0.1, 0.9]]))
    with pytest.raises(AssertionError, match=r"A agrees on only 50\.00%"):
        require_agreement("A", np.array([0.3, 0.9]), np.array([0.3, 0.8]))


def test_saved_results_replace_their_own_part_of_a_page_and_mark_a_miss(tmp_path):
    rows = [Row("Work", "C", n, "rows", n / 100, {"A": 3}, least_lead=2) for n in (100, 200)]
    Results("one", "From here.", "A machine.", rows).save(tmp_path)
    parts = "".join(
        f"<!-- {name} -->\nold {name}\n<!-- end -->\n" for name in ("machine", "one", "two")
    )
    (page := tmp_path / "page.md").write_text(parts)
    report.write_page(page, [Results.load(tmp_path / "one.json")])
    text = page.read_text()
    assert "| Work | C | 100 / 200 rows | 1 / 2 s | A | 3x / 1.5x | 2x, **missed** |" in text
    assert "A machine." in text and "old one" not in text and "old two" in text
