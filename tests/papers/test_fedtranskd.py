import pytest

from vedette.errors import VedetteError
from vedette.papers import reproduce
from vedette.papers.fedtranskd import RoundsSection, paper_inputs
from vedette.report.paper import paper_report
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


def test_the_report_plots_the_rounds():
    section = RoundsSection("BoT-IoT", [], [{"Model": "Node 0"}], [[0.9, 0.8], [], [0.99, 1.0]])
    assert "The shared model, round by round" in paper_report("fedtranskd", [section])
