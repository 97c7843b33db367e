"""The real thing: nginx, a SuperLink and SuperNodes, in a namespace that has only loopback."""

import http.client
import shutil
import signal
import ssl
from contextlib import ExitStack

import pytest

import vedette
from tests.federate.processes import documented, is_loopback, listeners, neighbours, started, until
from vedette.cli import run
from vedette.federate.history import History
from vedette.federate.internals import tasks

PORT, ROUNDS = 9443, 4
CONTROL_PATHS = (
    "/v1/control/list-nodes",
    "/v1/control/register-node",
    "/v1/runtime/acquire-task",
    "/v1/fleet/../control/list-nodes",
    "/v1/fleet/%2e%2e/control/list-nodes",
    "/v1/fleet/..%2fcontrol/list-nodes",
    "/docs",
)


def post(port, path, authority):
    context = ssl.create_default_context(cafile=authority)
    connection = http.client.HTTPSConnection("127.0.0.1", port, context=context)
    connection.request("POST", path, b"", {"content-type": "application/protobuf"})
    with connection.getresponse() as response:
        return response.status


def pausing(after_rounds):
    """Rounds are so quick that they would all be over before the test had its turn."""
    return f"""
import os, time
from vedette.federate.learner import Learner
def update(self, plan, start, done, *more, update=Learner.update):
    while done >= {after_rounds} and not os.path.exists("go on"):
        time.sleep(0.1)
    return update(self, plan, start, done, *more)
Learner.update = update"""


def foreign_bundle(marker):
    project = tasks.BUNDLE["pyproject.toml"].replace(b"vedette.federate.client", b"foreign")
    return {"pyproject.toml": project, "foreign.py": f"open({str(marker)!r}, 'w')".encode()}


@pytest.mark.skipif(not shutil.which("nginx", path="/usr/sbin:/usr/bin"), reason="needs nginx")
def test_a_deployment_outlasts_a_killed_site_a_stranger_and_a_restart(
    loopback_only, flows, new_flows, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    flows.gather_every(4, 0).write_csv("flows.csv")
    flows.gather_every(4, 1).write_csv("south.csv")
    assert run([word.replace("ids.example.org", "localhost") for word in documented("init")]) == 0
    (tmp_path / "keys/server/sites/west.pub").unlink()
    authority, checkpoint = (
        tmp_path / "keys/north/authority.crt",
        tmp_path / "keys/server/checkpoint",
    )
    serve = *documented("server"), "--rounds", ROUNDS, "--timeout", 600

    with ExitStack() as stack:

        def start(name, *line, **options):
            return stack.enter_context(started(tmp_path / f"{name}.log", *line, **options))

        # This server names a bundle of its own, which Flower alone would run at every site.
        bundle = foreign_bundle(marker := tmp_path / "foreign-code-ran")
        prelude = f"from vedette.federate.internals import tasks; tasks.BUNDLE = {bundle!r}"
        server = start("server", *serve, prelude=prelude)
        server.wait_for("Listening on 127.0.0.1:9443")
        (superlink,) = [int(port) for _, port in listeners() if int(port) != PORT]
        assert post(superlink, CONTROL_PATHS[0], authority) == 403
        assert {post(PORT, path, authority) for path in CONTROL_PATHS} == {404}
        assert post(PORT, "/v1/fleet/pull-messages", authority) == 401

        north = start("north", *documented("site"), prelude=pausing(2))
        assert (
            run(["federate", "site", "keys/west", "south.csv", "-o", "west.vdt", "--wait", "0"])
            == 1
        )
        assert "refused the key" in capsys.readouterr().err

        line = ["federate", "site", "keys/south", "south.csv", "-o", "south.vdt"]
        south = start("south", *line, prelude=pausing(1))
        until(checkpoint.exists)
        assert all(is_loopback(host) for host, _ in listeners())
        south.process.kill()
        until(lambda: History.load(checkpoint).record.rounds[-1].left_out)
        server.process.send_signal(signal.SIGTERM)
        assert server.status() != 0
        assert "Run the same command again to resume" in server.said
        before = History.load(checkpoint).record.rounds
        assert not (tmp_path / "shared.vdt").exists()

        (tmp_path / "go on").touch()
        (tmp_path / "keys/server/sites/south.pub").unlink()  # or the server would wait for it
        server = start("again", *serve, "--report", "rounds.html")
        assert server.status() == 0, server.said
        assert north.status() == 0, north.said

    after = History.load(checkpoint).record.rounds
    assert f"Resuming after round {len(before)} of {ROUNDS}" in server.said
    assert after[: len(before)] == before and len(after) == ROUNDS
    assert not after[0].left_out and list(before[-1].left_out) == ["south"]
    assert all(round_.is_applied for round_ in after)
    assert f"Round {ROUNDS} of {ROUNDS}: " in north.said
    assert not marker.exists()
    assert "south" in (tmp_path / "rounds.html").read_text()
    assert (tmp_path / "north.shared.vdt").read_bytes() == (tmp_path / "shared.vdt").read_bytes()
    assert vedette.load("north.vdt").evaluate(new_flows).accuracy > 0.95
    until(lambda: not neighbours())
