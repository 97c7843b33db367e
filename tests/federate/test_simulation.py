"""Flower's engine on Ray, in a namespace that has only loopback."""

import signal

import vedette
from tests.federate.processes import federate, is_loopback, listeners, neighbours, until
from vedette.cli import run
from vedette.simulate.network import write_home


def test_captures_are_federated_and_an_empty_site_is_named(
    loopback_only, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    for name in "north", "south":
        write_home(tmp_path / f"{name}.pcap")
    (tmp_path / "void.pcap").touch()
    command = "federate simulate north.pcap south.pcap void.pcap -o m.vdt --binary --rounds 4"
    assert run([*command.split(), "--report", "r.html"]) == 0
    assert "left out void: void.pcap" in capsys.readouterr().err
    for name in "m.vdt", "m.north.vdt", "m.south.vdt":
        assert vedette.load(name).evaluate("north.pcap").binary_accuracy > 0.9
    assert "2 sites trained one model in 4 rounds" in (tmp_path / "r.html").read_text()
    until(lambda: not neighbours())


def test_a_simulation_listens_on_loopback_and_leaves_nothing_when_stopped(
    loopback_only, flows, tmp_path
):
    flows.write_csv(rows := tmp_path / "flows.csv")
    (model := tmp_path / "m.vdt").write_text("the previous model")
    options = "--sites", 3, "--poisoned", 1, "--rounds", 10_000
    with federate(tmp_path / "log", "simulate", rows, "-o", model, *options) as simulation:
        simulation.wait_for("3 sites agreed")
        assert "Poisoned: site-3 (labels)" in simulation.said
        assert {is_loopback(host) for host, _ in listeners()} == {True}
        simulation.process.send_signal(signal.SIGTERM)
        assert simulation.status() != 0
    until(lambda: not neighbours())
    assert model.read_text() == "the previous model"
