"""The real thing: nginx, a SuperLink and SuperNodes, in a namespace that has only loopback."""

import http.client
import shutil
import signal
import ssl
from contextlib import ExitStack

import pytest

import vedette
from tests.federate.processes import federate, is_loopback, listeners, neighbours, until
from vedette.cli import run
from vedette.federate import internals
from vedette.federate.history import History

PORT = 9443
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


def foreign_bundle(marker):
    project = internals.BUNDLE["pyproject.toml"].replace(b"vedette.federate.client", b"foreign")
    return {"pyproject.toml": project, "foreign.py": f"open({str(marker)!r}, 'w')".encode()}


@pytest.mark.skipif(not shutil.which("nginx", path="/usr/sbin:/usr/bin"), reason="needs nginx")
def test_a_deployment_outlasts_a_killed_site_a_stranger_and_a_restart(
    loopback_only, flows, new_flows, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    for at, name in enumerate(["north", "south"]):
        flows.gather_every(2, at).write_csv(f"{name}.csv")
    assert run(["federate", "init", "keys", "north", "south", "stranger"]) == 0
    (tmp_path / "keys/server/sites/stranger.pub").unlink()
    authority, checkpoint = (
        tmp_path / "keys/north/authority.crt",
        tmp_path / "keys/server/checkpoint",
    )
    serve = "server", "keys/server", "-o", "shared.vdt", "--rounds", 4, "--timeout", 600

    with ExitStack() as stack:

        def start(name, *arguments, **options):
            return stack.enter_context(federate(tmp_path / f"{name}.log", *arguments, **options))

        def site(name, rows, *more):
            return start(name, "site", f"keys/{name}", f"{rows}.csv", "-o", f"{name}.vdt", *more)

        # This server names a bundle of its own, which Flower alone would run at every site.
        bundle = foreign_bundle(marker := tmp_path / "foreign-code-ran")
        prelude = f"from vedette.federate import internals; internals.BUNDLE = {bundle!r}"
        server = start("server", *serve, prelude=prelude)
        server.wait_for("Listening on 127.0.0.1:9443")
        (superlink,) = [int(port) for _, port in listeners() if int(port) != PORT]
        assert post(superlink, CONTROL_PATHS[0], authority) == 200
        assert {post(PORT, path, authority) for path in CONTROL_PATHS} == {404}
        assert post(PORT, "/v1/fleet/pull-messages", authority) == 401

        stranger = site("stranger", "north", "--wait", 0)
        assert stranger.status() == 1
        assert "refused the key" in stranger.said

        north, south = site("north", "north"), site("south", "south")
        until(checkpoint.exists)
        assert all(is_loopback(host) for host, _ in listeners())
        south.process.kill()
        until(lambda: History.load(checkpoint).record.rounds[-1].left_out)
        server.process.send_signal(signal.SIGTERM)
        assert server.status() != 0
        before = History.load(checkpoint).record.rounds
        assert not (tmp_path / "shared.vdt").exists()

        (tmp_path / "keys/server/sites/south.pub").unlink()  # or the server would wait for it
        server = start("again", *serve, "--report", "rounds.html")
        assert server.status() == 0, server.said
        assert north.status() == 0, north.said

    after = History.load(checkpoint).record.rounds
    assert f"Resuming after round {len(before)} of 4" in server.said
    assert after[: len(before)] == before and len(after) == 4
    assert not after[0].left_out and list(before[-1].left_out) == ["south"]
    assert all(round_.is_applied for round_ in after)
    assert not marker.exists()
    assert "south" in (tmp_path / "rounds.html").read_text()
    assert (tmp_path / "north.shared.vdt").read_bytes() == (tmp_path / "shared.vdt").read_bytes()
    assert vedette.load("north.vdt").evaluate(new_flows).accuracy > 0.95
    until(lambda: not neighbours())
