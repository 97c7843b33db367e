import json
import lzma

import pytest

from tests.documented import arguments, commands
from tests.federate.local import simulate_locally
from vedette.cli import run
from vedette.errors import VedetteError
from vedette.federate.settings import NETWORKS
from vedette.papers import PAPERS, fedtranskd, reproduce
from vedette.papers.fedtranskd import paper_inputs
from vedette.sources.reading import Reading
from vedette.sources.tables import open_tables

BOT_IOT = """\
proto,saddr,sport,daddr,dport,spkts,dpkts,sbytes,dbytes,state,stime,ltime,dur,attack,category
tcp,192.168.100.147,4000,192.168.100.3,80.0,3,1,180,60,RST,1528088521,1528088531,10.0,1,DoS
udp,fe80::1:ab,53,192.168.100.255,0x0303,1,0,70,0,INT,1528088600,1528088600,0.0,0,Normal
rarp,192.168.100.1,,192.168.100.2,,1,0,60,0,INT,1528088700,1528088700,0.0,0,Normal
"""


def test_the_24_inputs_have_decimal_ports_and_last_groups(tmp_path):
    (path := tmp_path / "bot_part1.csv").write_text(BOT_IOT)
    data = paper_inputs(open_tables(Reading.of(path)))
    assert data.features.shape == (2, 24)
    assert data.features[:, :4].tolist() == [[147, 4000, 3, 80], [0xAB, 53, 255, 0x0303]]
    flags = zip(data.inputs[11:], data.features[0, 11:], strict=True)
    assert [entry.name for entry, flag in flags if flag] == ["proto_tcp", "state_rst"]
    with pytest.raises(VedetteError, match="a file with `test` in its name"):
        next(reproduce("fedtranskd", tmp_path, None, 0))


def test_both_data_sets_give_the_same_inputs(shared):
    bot_iot, unsw = (
        paper_inputs(open_tables(Reading.of(shared / "tables" / name)))
        for name in ("bot-iot/bot_part1.csv.xz", "unsw-nb15/UNSW-NB15_1_head3500.csv.xz")
    )
    assert bot_iot.inputs == unsw.inputs
    assert len(bot_iot.labels) == 6_154


def test_each_node_is_judged_on_both_data_sets(shared, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(fedtranskd, "simulate", simulate_locally)
    monkeypatch.setattr(fedtranskd, "_SPLITS", {"imbalance 2": fedtranskd._SPLITS["imbalance 2"]})
    monkeypatch.setitem(NETWORKS, "cnn", ((4,), (16,)))
    (folder := tmp_path / "datasets").mkdir()
    for path in *shared.glob("tables/bot-iot/*.xz"), *shared.glob("tables/unsw-nb15/*by_class*"):
        lines = lzma.decompress(path.read_bytes()).splitlines(keepends=True)
        (folder / path.stem).write_bytes(b"".join(lines[:: len(lines) // 300]))
    line = arguments("papers.md", "vedette reproduce fedtranskd")
    assert run([*line, "--epochs", "3", "--json", "--report", "r.html"]) == 0
    bot_iot, unsw, *leak_free = json.loads(capsys.readouterr().out)
    assert [each["title"].endswith("no addresses or times") for each in leak_free] == [True] * 2
    assert "NOT COMP" not in str(bot_iot["notes"]) and "NOT COMP" in str(unsw["notes"])
    assert len(bot_iot["rows"]) == len(unsw["rows"]) == 1 + fedtranskd.NODES
    for row in bot_iot["rows"]:
        right, wrong = row["TP"] + row["TN"], row["FP"] + row["FN"]
        assert 90 < row["Accuracy"] == pytest.approx(100 * right / (right + wrong), abs=0.01)
    assert (tmp_path / "r.html").read_text().count("<h3>The shared model, round by round") == 2


def test_the_page_has_one_command_for_each_paper():
    assert [line.split()[2] for line in commands("papers.md")] == list(PAPERS)
