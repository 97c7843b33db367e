"""Flower's engine on Ray, in a namespace that has only loopback."""

import signal

import pytest

import vedette
from tests.documented import commands
from tests.federate.local import simulate_locally
from tests.federate.processes import documented, is_loopback, listeners, neighbours, started, until
from vedette.cli import run
from vedette.federate import simulation
from vedette.simulate.network import write_home


def test_a_simulation_gives_every_model_and_a_report(
    loopback_only, flows, new_flows, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    for at, name in enumerate(["north", "south", "west"]):
        flows.gather_every(6, at).write_csv(f"{name}.csv")
    assert run([*documented("simulate north.csv"), "--rounds", "4"]) == 0
    for name in "shared", "shared.north", "shared.south", "shared.west":
        assert vedette.load(f"{name}.vdt").evaluate(new_flows).accuracy > 0.95
    assert "3 sites trained one model in 4 rounds" in (tmp_path / "rounds.html").read_text()
    until(lambda: not neighbours())


def test_a_simulation_listens_on_loopback_and_leaves_nothing_when_stopped(
    loopback_only, flows, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    flows.write_csv("flows.csv")
    (model := tmp_path / "shared.vdt").write_text("the previous model")
    line = *documented("simulate flows.csv --poisoned"), "--rounds", 10_000
    with started(tmp_path / "log", *line) as running:
        running.wait_for("5 sites agreed")
        assert "Poisoned: site-4 (labels), site-5 (labels)" in running.said
        assert {is_loopback(host) for host, _ in listeners()} == {True}
        running.process.send_signal(signal.SIGTERM)
        assert running.status() != 0
    until(lambda: not neighbours())
    assert model.read_text() == "the previous model"


def test_captures_are_federated_and_an_empty_site_is_named(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(simulation, "simulate", simulate_locally)
    for name in "north", "south":
        write_home(tmp_path / f"{name}.pcap")
    (tmp_path / "void.pcap").touch()
    command = "federate simulate north.pcap south.pcap void.pcap -o m.vdt --binary --rounds 4"
    assert run(command.split()) == 0
    assert "left out void: void.pcap" in capsys.readouterr().err
    for name in "m.vdt", "m.north.vdt", "m.south.vdt":
        assert vedette.load(name).evaluate("north.pcap").binary_accuracy > 0.9


def test_a_site_with_a_column_of_its_own_is_named_and_kept_out_of_the_mean(
    flows, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(simulation, "simulate", simulate_locally)
    flows.gather_every(12, 0).write_csv("north.csv")
    flows.gather_every(12, 1).write_csv("south.csv")
    flows.gather_every(12, 2).rename({"duration": "Dauer"}).write_csv("west.csv")
    assert run([*documented("simulate north.csv"), "--rounds", "2", "--steps", "20"]) == 0
    note, page = "Not judged on all sites", (tmp_path / "rounds.html").read_text()
    for text in capsys.readouterr().err, page:
        assert "west (Dauer)" in text.partition(note)[2]
    assert "of 2 sites" in page


def test_one_table_is_dealt_out_unevenly(flows, new_flows, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(simulation, "simulate", simulate_locally)
    flows.gather_every(4).write_csv("flows.csv")
    assert run([*documented("simulate flows.csv --sites"), "--rounds", "4", "--steps", "40"]) == 0
    assert vedette.load("shared.vdt").evaluate(new_flows).accuracy > 0.9
    assert len(list(tmp_path.glob("shared.site-*.vdt"))) == 4


def test_the_page_has_no_command_that_these_tests_do_not_run():
    kinds = [line.split()[2] for line in commands("federation.md")]
    assert kinds == [*["simulate"] * 3, "init", "server", "site", "transfer"]


@pytest.mark.parametrize("option", ["--dirichlet nan", "--dirichlet inf", "--sites 1001"])
def test_a_split_that_makes_no_sense_is_refused(option):
    assert run(f"federate simulate flows.csv -o m.vdt {option}".split()) == 2
