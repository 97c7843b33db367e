import gzip
import json
import shutil
import subprocess
import sys

import polars as pl
import pytest

from tests.flights import ulog
from tests.packets import pcap


def test_train_says_what_it_dropped_and_writes_a_model_and_a_report(vedette, tmp_path):
    shutil.copy("flows.csv", "copy.csv")
    printed = vedette("train flows.csv --test copy.csv --family tree -o t.vdt --report r.html")
    assert "warning: 100% of the test rows repeat a training row" in printed.err
    assert printed.out == ""
    assert "Dropped (address): src_ip, dst_ip" in printed.err
    assert "<h2>Size and speed</h2>" in (tmp_path / "r.html").read_text()
    facts = json.loads(vedette("inspect t.vdt --json").out)
    assert facts["size_bytes"] == (tmp_path / "t.vdt").stat().st_size
    assert facts["card"]["test"]["rows"] == 4000
    assert "SYN flood" in vedette("inspect t.vdt").out


@pytest.mark.parametrize("how", ["--benign-only", "--from m.vdt"])
def test_the_other_ways_to_train_have_a_report_too(vedette, tmp_path, how):
    vedette(f"train flows.csv {how} -o t.vdt --report r.html")
    assert "validation rows" in (tmp_path / "r.html").read_text()


def test_a_test_file_in_the_training_folder_is_not_trained_on(vedette, new_flows):
    new_flows.write_csv("new.csv")
    assert "Read 4,000 rows" in vedette("train --test new.csv . --family tree -o t.vdt").err


def test_predict_gives_the_verdicts_of_the_python_api(vedette, model, flows):
    vedette("predict flows.csv -m m.vdt -o out.csv")
    assert pl.read_csv("out.csv")["class"].to_list() == model.predict(flows).tolist()


def test_detect_writes_eve_lines_to_a_pipe_and_its_summary_apart(vedette, model, flows):
    printed = vedette("detect flows.csv -m m.vdt")
    counts = [json.loads(line)["alert"]["metadata"]["count"] for line in printed.out.splitlines()]
    assert sum(int(count) for (count,) in counts) == (model.predict(flows) != "benign").sum()
    assert printed.err.startswith("4,000 records")


def test_evaluate_prints_text_or_json_and_a_report(vedette, model, flows, tmp_path):
    accuracy = (model.predict(flows) == flows["label"].to_numpy()).mean()
    assert f"{accuracy:.2%} (95% interval" in vedette("evaluate flows.csv -m m.vdt").out
    figures = json.loads(vedette("evaluate flows.csv -m m.vdt --json --report r.html").out)
    assert figures["accuracy"] == pytest.approx(accuracy)
    assert "4,000 evaluation rows" in (tmp_path / "r.html").read_text()


def test_bench_gives_a_rate_that_fits_its_time(vedette):
    figures = json.loads(vedette("bench m.vdt --json").out)
    assert figures["rows_per_s"] * figures["batch_ns_per_row"] == pytest.approx(1e9)


def test_the_demo_finds_every_attack_that_it_generates(vedette, tmp_path):
    printed = vedette("demo -o demo")
    for attack in ("port scan", "SYN flood", "password guessing", "exfiltration"):
        assert attack in printed.out
    assert json.loads(vedette("evaluate demo/new-flows.csv -m demo/model.vdt --json").out)[
        "accuracy"
    ] == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(
    "line",
    [
        "train flows.csv -o flows.csv",
        "train flows.csv -o t.vdt --report ./flows.csv",
        "train flows.csv --from m.vdt -o m.vdt",
        "predict . -m m.vdt -o flows.csv",
        "predict flows.csv -m m.vdt -o m.vdt",
        "detect flows.csv -m m.vdt -o link.csv",
        "evaluate flows.csv -m m.vdt --report m.vdt",
        "export m.vdt --to onnx -o m.vdt",
    ],
)
def test_no_output_is_written_over_an_input(vedette, tmp_path, line):
    (tmp_path / "link.csv").symlink_to("flows.csv")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert "is also an input" in vedette(line, status=1).err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("detect -o a.pcap.gz b.pcap", "a.pcap.gz: is a capture or a flight log"),
        ("train --benign-only -o a.ulg b.pcap", "a.ulg: is a capture or a flight log"),
        ("detect --report flows.csv b.pcap", "flows.csv: is not a report"),
        ("export m.vdt --to c -o own.c", "own.h: was not written by Vedette"),
    ],
)
def test_no_output_replaces_what_could_not_be_made_again(vedette, tmp_path, line, message):
    (tmp_path / "a.pcap.gz").write_bytes(gzip.compress(pcap([])))
    (tmp_path / "b.pcap").write_bytes(pcap([]))
    (tmp_path / "a.ulg").write_bytes(ulog())
    (tmp_path / "own.h").write_text("int mine(void);")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert message in vedette(line, status=1).err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("line", ["evaluate flows.csv -m m.vdt --report", "export m.vdt --to c -o"])
def test_an_earlier_report_or_export_is_replaced(vedette, tmp_path, line):
    vedette(f"{line} out.c")
    written = (tmp_path / "out.c").read_text()
    (tmp_path / "out.c").write_text(written[:100])
    vedette(f"{line} out.c")
    assert len((tmp_path / "out.c").read_text()) > 100


def test_with_no_attacks_only_false_alarms_are_given(vedette, flows):
    flows.filter(label="benign").write_csv("calm.csv")
    said = vedette("train calm.csv --benign-only -o b.vdt").err
    assert "False-positive rate" in said
    assert "Accuracy" not in said


def test_a_label_past_the_limit_of_classes_is_named_as_such(vedette, flows):
    many = pl.format("attack {}", pl.int_range(pl.len()) % 300)
    label = pl.when(pl.col("label") == "benign").then("label").otherwise(many)
    flows.with_columns(label=label).write_csv("many.csv")
    assert "over 256 classes" in vedette("train many.csv -o t.vdt", status=1).err
    assert "over 256 classes" in vedette("evaluate many.csv -m m.vdt", status=1).err
    vedette("train many.csv --binary --family tree -o t.vdt")
    many, few = (vedette(f"evaluate {name}.csv -m t.vdt --json").out for name in ("many", "flows"))
    assert json.loads(many)["accuracy"] == json.loads(few)["accuracy"]


def test_a_column_lost_to_another_encoding_is_explained(vedette, flows, tmp_path):
    text = flows.rename({"src_bytes": "Größe"}).write_csv()
    (tmp_path / "excel.csv").write_text(text, "cp1252")
    (tmp_path / "clean.csv").write_text(text, "utf-8")
    vedette("train clean.csv --benign-only -o b.vdt")
    assert "save both as CSV UTF-8" in vedette("predict excel.csv -m b.vdt -o -", status=1).err
    assert "it is not UTF-8" in vedette("train excel.csv --benign-only -o b.vdt").err


def test_a_memory_cards_other_files_are_passed_over_and_each_log_is_named(
    vedette, tmp_path, monkeypatch
):
    (tmp_path / "sd").mkdir()
    (tmp_path / "sd/dataman").write_bytes(bytes(1000))
    vedette("simulate uav -o sd/07.ulg --records 2000 --seed 1")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    printed = vedette("detect sd")
    assert "not read: sd/dataman" in printed.err
    assert "sd/07.ulg" in printed.out


def test_a_failure_leaves_the_earlier_output_as_it_was(vedette, tmp_path):
    (tmp_path / "out.csv").write_text("earlier")
    with (tmp_path / "flows.csv").open("a") as file:
        file.write("1,2,3\n")
    printed = vedette("predict flows.csv -m m.vdt -o out.csv", status=1)
    assert "flows.csv, line 4,002: has 3 fields" in printed.err
    assert (tmp_path / "out.csv").read_text() == "earlier"
    assert len(list(tmp_path.iterdir())) == 3


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("predict absent.csv -m m.vdt -o out.csv", 1, "absent.csv: no such file"),
        ("predict flows.csv -m flows.csv -o out.csv", 1, "flows.csv: is not a Vedette model"),
        ("detect m.vdt", 1, "m.vdt: is a Vedette model, not data; put -m before it"),
        ("inspect builtin:car", 1, "there are builtin:network, builtin:avtp, builtin:uav"),
        ("train flows.csv -o nowhere/t.vdt", 1, "the folder nowhere does not exist"),
        ("train flows.csv -o t.vdt --max-size big", 2, "write it like 64KB"),
        ("train flows.csv", 2, "--output"),
        ("train flows.csv --test ./flows.csv -o t.vdt", 2, "both training and test data"),
        ("train flows.csv --test a.csv b.csv -o t.vdt", 2, "is b.csv for training or for the test"),
        ("train flows.csv -o t.vdt --report m.vdt", 1, "m.vdt: is a Vedette model"),
        ("export m.vdt --to rust -o x", 2, "the formats are c, onnx"),
        ("reproduce lenet --data .", 2, "there are kd-ids, liteshield"),
        ("reproduce kd-ids --data .", 1, "none of the paper's data sets"),
    ],
)
def test_an_error_has_a_message_and_an_exit_status(vedette, line, status, message):
    assert message in vedette(line, status).err


def test_a_label_cannot_drive_the_terminal(vedette, flows, monkeypatch):
    flows.with_columns(pl.col("label").replace("port scan", "\x1b[2J[red]scan")).write_csv(
        "odd.csv"
    )
    printed = [*vedette("train odd.csv --family tree -o t.vdt"), *vedette("inspect t.vdt")]
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    printed += vedette("predict odd.csv -m t.vdt -o -")
    assert len(printed[4].splitlines()) == 1 + len(flows)
    assert "\x1b" not in "".join(printed)
    assert r"\x1b[2J[red]scan" in printed[2]


def on_the_base_install(line, **options):
    extras = ["torch", "lightgbm", "sklearn", "threadpoolctl", "scipy", "pandas", "onnx"]
    script = f"import sys; sys.modules.update(dict.fromkeys({extras}))"
    script += "; from vedette.__main__ import main; main()"
    command = [sys.executable, "-c", script, *line.split()]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def test_the_base_install_trains_on_benign_rows_and_detects(vedette, flows):
    assert on_the_base_install("train flows.csv --benign-only -o b.vdt").returncode == 0
    detected = on_the_base_install("detect - -m b.vdt", input=flows.write_csv())
    assert json.loads(detected.stdout.splitlines()[0])["alert"]["metadata"]["class"] == ["anomaly"]


def test_a_missing_extra_gets_the_install_command(vedette):
    refused = on_the_base_install("train flows.csv -o t.vdt")
    assert refused.returncode == 1
    assert refused.stderr.splitlines()[-1].endswith("pip install 'vedette[train]'")
