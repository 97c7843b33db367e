import io

import pandas as pd
import polars as pl
import pytest

from tests.sources.reading import dataset, input_names, read
from vedette.errors import VedetteError
from vedette.graph import Input
from vedette.sources.tables import open_tables

# One flow in each layout: 2 seconds of TCP, 3 packets and 300 bytes out, 4 and 400 back.
NSL_KDD = "2,tcp,http,SF,300,400" + ",0" * 35 + ",{},21\n"
UNSW_RAW = "10.0.0.1,1390,10.0.0.2,80,tcp,FIN,2,300,400,31,29,0,0,-,0,0,3,4" + ",0" * 29 + ",{},1\n"
UNSW = "1,2,tcp,-,FIN,3,4,300,400" + ",0" * 34 + ",{},1\n"
CIC_2017 = (
    " Flow Duration,Protocol, Total Fwd Packets, Total Backward Packets,"
    "Total Length of Fwd Packets, Total Length of Bwd Packets,Flow Bytes/s, Flow IAT Mean, Label\n"
)
CIC_2018 = (
    "Flow Duration,Protocol,Tot Fwd Pkts,Tot Bwd Pkts,TotLen Fwd Pkts,TotLen Bwd Pkts,"
    "Flow Byts/s,Flow IAT Mean,Label\n"
)
CIC_ROW = "2000000,6,3,4,300,400,350,1,{}\n"
LAYOUTS = {
    "UNSW-NB15 raw": ("", UNSW_RAW, "attack_cat"),
    "UNSW-NB15": ("", UNSW, "attack_cat"),
    "CIC-IDS2017": (CIC_2017, CIC_ROW, "Label"),
    "CSE-CIC-IDS2018": (CIC_2018, CIC_ROW, "Label"),
    "IoTID20": (
        "Flow_ID,Src_IP," + CIC_2018.replace(" ", "_").replace("Label", "Label,Cat"),
        "f,10.0.0.1," + CIC_ROW.replace("{}", "Anomaly,{}"),
        "Cat",
    ),
    "BoT-IoT": (
        "proto,saddr,daddr,spkts,dpkts,sbytes,dbytes,dur,attack,category\n",
        "tcp,10.0.0.1,10.0.0.2,3,4,300,400,2,1,{}\n",
        "category",
    ),
    "Zeek conn log (IoT-23)": (
        "#fields\tproto\tduration\tconn_state\torig_pkts\torig_ip_bytes\tresp_pkts\t"
        "resp_ip_bytes\ttunnel_parents   label   detailed-label\n",
        "tcp\t2\tSF\t3\t300\t4\t400\t-   Malicious   {}\n",
        "detailed-label",
    ),
}
SHARED = ["duration", "src_packets", "dst_packets", "src_bytes", "dst_bytes"]


@pytest.mark.parametrize("name", LAYOUTS)
def test_each_data_set_is_known_and_gives_the_shared_columns(save, name):
    header, row, label = LAYOUTS[name]
    path = save(header + row.format("Normal") + row.format("DoS"))
    data = dataset(path, features=("shared",))
    assert (data.profile, data.label_column, data.classes) == (name, label, ("DoS", "Normal"))
    assert read(path, *SHARED, Input("protocol", ("udp", "tcp"))) == [[2, 3, 4, 300, 400, 1]] * 2


def test_a_columns_own_name_gives_its_own_unit(save):
    assert read(save(CIC_2017 + CIC_ROW), "Flow Duration", "duration") == [[2_000_000, 2]]


def test_the_states_of_zeek_and_argus_meet_in_flow_state(save):
    paths = [save(NSL_KDD, "kdd"), save(UNSW, "unsw")]
    assert read(paths, Input("flow_state", ("open", "closed"))) == [[1], [1]]


def test_nsl_kdd_attacks_are_grouped_unless_asked_not_to(save):
    path = save("".join(map(NSL_KDD.format, ["normal", "smurf", "back", "guess_passwd"])))
    assert dataset(path, keep=("duration",)).classes == ("DoS", "normal", "R2L")
    assert len(dataset(path, keep=("duration",), families=False).classes) == 4


def test_an_empty_unsw_category_is_normal_only_if_the_other_label_agrees(save):
    rows = [UNSW_RAW.replace("{},1", labels) for labels in (",0", ",1", " Backdoors ,1", ",")]
    data = dataset(save("".join(rows)), keep=("duration",))
    assert [data.classes[label] for label in data.labels] == ["Normal", "attack", "Backdoor"]
    assert (data.benign, data.unlabelled) == (("Normal",), 1)


@pytest.mark.parametrize(
    ("name", "attack"),
    [("Zeek conn log (IoT-23)", "Malicious"), ("BoT-IoT", "attack"), ("IoTID20", "Anomaly")],
)
@pytest.mark.parametrize("benign", [(), ("",)])
def test_an_attack_with_no_detailed_label_is_never_benign(save, name, attack, benign):
    header, row, _ = LAYOUTS[name]
    path = save(header + row.format("benign") + row.format("-"))
    data = dataset(path, keep=("duration",), benign=benign)
    assert (data.classes[data.labels[1]], data.benign) == (attack, ("benign",))


@pytest.mark.parametrize("spelling", ["Benign", "0"])
def test_the_benign_classes_of_two_data_sets_are_one(save, spelling):
    (bot_header, bot, _), (cic_header, cic, _) = LAYOUTS["BoT-IoT"], LAYOUTS["CIC-IDS2017"]
    paths = [
        save(bot_header + bot.format("Normal") * 2 + bot.format("DoS"), "bot"),
        save(cic_header + cic.format(spelling), "cic"),
    ]
    data = dataset(paths, features=("shared",))
    assert (data.classes, data.benign) == (("DoS", "Normal"), ("Normal",))
    assert data.labels.tolist() == [1, 1, 0, 1]


@pytest.mark.parametrize(
    ("others", "option"),
    [([], "--features duration,src_bytes,dst_bytes"), (["hot"], "--drop src_packets,dst_packets")],
)
def test_a_set_that_lacks_shared_columns_says_how_to_train_for_it(save, others, option):
    with pytest.raises(VedetteError, match=f"train with {option}$"):
        read(save(NSL_KDD.format("normal")), *SHARED, *others)


def test_a_known_sets_columns_still_answer_to_the_numbers_pandas_gave_them():
    text = io.StringIO(NSL_KDD.format("normal") + NSL_KDD.format("smurf"))
    data = dataset(pd.read_csv(text, header=None), label=41, keep=(0,))
    assert (data.label_column, input_names(data)) == ("label", ["duration"])


RESAVED = {
    "pandas": lambda text: pd.read_csv(text, header=None),
    "Polars": lambda text: pl.read_csv(text, has_header=False),
    "index and numbers": lambda text: pd.read_csv(text, header=None).to_csv(),
    "numbers": lambda text: pd.read_csv(text, header=None).to_csv(index=False),
    "index": lambda text: pd.read_csv(text, header=None).to_csv(header=False),
    "no labels": lambda text: text.read().replace(",normal,21", ""),
    "trailing commas": lambda text: text.read().replace("\n", ",\n"),
    "odd first row": lambda text: text.read().replace("tcp", "sctp", 1),
}


@pytest.mark.parametrize("way", RESAVED)
def test_a_data_set_without_a_header_is_still_known_after_other_tools(save, way):
    data = RESAVED[way](io.StringIO(NSL_KDD.format("normal") * 3))
    assert read(save(data) if isinstance(data, str) else data, "dst_bytes") == [[400]] * 3


def test_a_label_added_to_a_known_data_set_is_dropped(save):
    rows = (CIC_ROW.format("BENIGN,good") + CIC_ROW.format("Bot,bad")) * 20
    data = dataset(save(CIC_2017.replace("Label", "Label,group") + rows), keep=("duration",))
    assert ("group", "gives the label away") in data.dropped


def test_a_file_cut_to_a_models_columns_takes_the_models_profile(save):
    (table,) = open_tables(save("Flow Duration,a\n1,2\n"), "CIC-IDS2017")
    assert table.find("duration").scale == 1e-6


def test_a_training_file_of_the_test_sets_size_is_pointed_out(save, notes):
    read(save(UNSW * 82_332, "UNSW_NB15_testing-set.csv"), "duration")
    assert not notes.text
    read(save(UNSW * 82_332, "UNSW_NB15_training-set.csv"), "duration")
    assert "has 82,332 rows, so it is UNSW-NB15's test set" in notes.text


# The counts are those that come with each file.
@pytest.mark.parametrize(
    ("pattern", "profile", "rows", "benign_rows", "left_out"),
    [
        ("nsl-kdd/KDDTest+*", "NSL-KDD", 22_544, 9711, "difficulty"),
        ("nsl-kdd/*.arff.xz", "NSL-KDD", 11_850, 2152, "num_outbound_cmds"),
        ("unsw-nb15/*testing*", "UNSW-NB15", 82_332, 37_000, "id sttl label"),
        ("bot-iot/bot_part1*", "BoT-IoT", 6154, 1407, "saddr sport stime attack"),
        ("cic-ids2017/day_heads*", "CIC-IDS2017", 7000, 6993, ""),
        ("cic-ids2017-improved/*.xz", "CIC-IDS2017", 43_419, 5000, "id Timestamp"),
        ("cse-cic-ids2018/*.xz", "CSE-CIC-IDS2018", 180, 40, "(unnamed) timestamp"),
        ("iotid20/*.xz", "IoTID20", 6252, 361, "Flow_ID Src_IP Src_Port Timestamp"),
        ("iot-23/*.xz", "Zeek conn log (IoT-23)", 23_145, 1923, "ts uid id.orig_h label"),
    ],
)
def test_the_real_files_load(shared, pattern, profile, rows, benign_rows, left_out):
    data = dataset(list((shared / "tables").glob(pattern)))
    assert (data.profile, len(data.labels)) == (profile, rows)
    assert (~data.is_attack[data.labels]).sum() == benign_rows
    assert set(left_out.split()) <= set(dict(data.dropped))
    assert "src_bytes" in input_names(data)
