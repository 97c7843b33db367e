"""Names full of markup, quotes, comment marks, escape codes and formulas stay text."""

import csv
import html
import json
from pathlib import Path

import numpy as np
import polars as pl

from vedette.cli import run

NAMES = [
    '=cmd|"/c calc"!A1',
    "<img src=x onerror='run()'>",
    "[red]*/ -->[/]",
    "\x1b[2J\x9b\u202e\a",
]
CONTROLS = set("\x1b\x9b\u202e\a")


def test_names_stay_text_from_training_to_alerts(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    kinds = np.arange(500) % 5
    values = np.random.default_rng(0).random((500, 4)) + 9 * np.eye(5, 4)[kinds]
    labels = np.array([*NAMES, "benign"])[kinds]
    table = pl.DataFrame(values, NAMES).with_columns(label=labels, **{f"{NAMES[3]} id": 1})
    table.write_csv("t.csv")
    for command in (
        "train t.csv --family tree -o m.vdt --report train.html",
        "evaluate t.csv -m m.vdt --report evaluate.html",
        "inspect m.vdt",
        "predict t.csv -m m.vdt -o verdicts.csv",
        "detect t.csv -m m.vdt -o alerts.json",
    ):
        assert run(command.split()) == 0

    shown = "".join(capfd.readouterr())
    assert not CONTROLS & set(shown)
    assert all(name in shown for name in (*NAMES[:3], r"\x1b[2J\x9b\u202e\x07"))
    for name in ("train.html", "evaluate.html"):
        page = Path(name).read_text()
        assert not CONTROLS & set(page)
        assert "<img" not in page
        assert "*/ -->" not in page
        assert all(name in html.unescape(page) for name in NAMES[:3])
    with Path("verdicts.csv").open(newline="") as file:
        verdicts = [row["class"] for row in csv.DictReader(file)]
    assert verdicts[:5] == ["'" + NAMES[0], *NAMES[1:], "benign"]
    events = map(json.loads, Path("alerts.json").read_text().splitlines())
    assert {event["alert"]["metadata"]["class"][0] for event in events} == set(NAMES)
