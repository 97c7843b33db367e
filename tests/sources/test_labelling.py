import gzip

import pytest

from tests.sources.flows import SERVER, START, capture, connection, flows_of, scan
from vedette import VedetteError

INTRUDER = "10.9.0.7"
FRAMES = [*connection(0), *scan(10, [21, 22], 1, src=INTRUDER), *connection(20, ports=(40_001, 22))]


@pytest.fixture
def labelled(tmp_path):
    def labels(text, name="day.pcap", **settings):
        (path := tmp_path / "rules.csv").write_bytes(text if type(text) is bytes else text.encode())
        flows = flows_of(capture(tmp_path / name, FRAMES), labels=path, labelled=True, **settings)
        return flows["label"].to_list()

    return labels


@pytest.mark.parametrize(
    "rules",
    [
        f"src_ip,label\n{INTRUDER},scan",
        f'# from the lab, "day one\nsrc_ip,label,note\n{INTRUDER},scan,"two\nlines"',
        "dst_ip,label\n10.9.0.0/16,scan\n",  # either way round
        f"start,end,label\n{START + 10},{START + 11},scan",
        "Start;End;Label\r\n2023-11-14T22:13:30Z;2023-11-14 23:13:31+01:00;scan\r\n;;\r\n",
        f"\ufeff#\nFile, Src IP, Dst Port, Proto, Class\nday.pcap, {INTRUDER}, 1-22, TCP, scan",
        f"file,src_ip,dst_ip,label,comment\nother.pcap,,,flood,\nd*,{INTRUDER},any,scan,nmap",
        f"src_ip\tlabel\n{INTRUDER}\tscan\n".encode("utf-16"),
        gzip.compress(f"src_ip,label\n{INTRUDER},scan".encode(), mtime=0),
        "src_port,label\n40000-40001,Benign\n55555.0,scan\n,benign\n",
    ],
)
def test_rules_as_people_write_them_pick_the_same_flows(labelled, rules):
    assert [label.lower() for label in labelled(rules)] == ["benign", "scan", "scan", "benign"]


def test_the_first_rule_that_matches_wins(labelled):
    rules = f"src_ip,dst_port,label\n{INTRUDER},22,guess\n{INTRUDER},,scan\n{SERVER},,normal"
    assert labelled(rules) == ["normal", "scan", "guess", "normal"]


MARKS = [0] * 9 + [1, 1] + [0] * 4 + [1] + [0] * 4


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(map(str, MARKS)),
        "label\n" + "\n".join(map(str, MARKS)),
        "".join(f"{number};{mark}\r\n" for number, mark in enumerate(MARKS, 1)),
        "frame.number,Label\n" + "".join(f"{n},{mark}.0\n" for n, mark in enumerate(MARKS)),
    ],
)
def test_one_attack_packet_labels_its_flow(labelled, text):
    assert labelled(text) == ["0", "1", "1", "1"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        pytest.param("0\n" + "0" * 70_000, "line 2: is over the limit of 65,536", id="long line"),
        pytest.param("\n".join(map(str, range(70_000))), "classes", id="no two alike"),
        ("0\n1\n", r"has 2 labels, and .*day\.pcap has 20 packets"),
        ("1;0\n3;1\n", "line 2: expected packet number 2"),
        ("src_ip,label\n10.0.0.300,scan", "line 2, column src_ip: '10.0.0.300' is not an address"),
        ("src_ip,ttl,label\n,1,scan", "has a column 'ttl'"),
        ("start,label\n02/03/2024,scan", "column start: '02/03/2024' is not a time"),
        ("start,end,label\n5,4,scan", "line 2: the rule ends before it starts"),
        ("dst_port,label\n70000,scan", "is not a port"),
        ("src_ip,label\n10.0.0.1,", "line 2: the rule has no label"),
        ("src_ip,label\n10.0.0.1,10.0.0.2,scan", "line 2: has a value under no column"),
        ("file,label\nnight.pcap,scan", r"line 2: no input is named night\.pcap"),
    ],
)
def test_a_fault_in_the_labels_is_named(labelled, text, message):
    with pytest.raises(VedetteError, match=r"rules\.csv.*" + message):
        labelled(text)


def test_folders_name_classes_and_a_file_beside_a_capture_overrides_them(tmp_path):
    for name in ("Normal/cam/a.pcap", "attacks/scan/b.pcap", "attacks/scan/c.pcap"):
        capture(tmp_path / name, connection(0))
    (tmp_path / "attacks/scan/c.pcap.labels.csv").write_text("dst_port,label\n80,probe")
    assert flows_of(tmp_path, labelled=True)["label"].to_list() == ["Normal", "scan", "probe"]


def test_one_folder_with_no_telling_name_is_no_label(tmp_path):
    with pytest.raises(VedetteError, match=r"a\.pcap: has no labels.*--benign-only"):
        flows_of(capture(tmp_path / "data/a.pcap", FRAMES).parent, labelled=True)
