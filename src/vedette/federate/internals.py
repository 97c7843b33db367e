"""Everything that goes beyond Flower's public API. It is checked against the pinned version.

Flower's SuperExec installs and runs whatever bundle a run names. None is started: the SuperLink
and the SuperNodes use `--isolation process`, and these functions take its place. They claim only
ServerApp or ClientApp tasks, ignore the bundle, and call the app that is installed here.
"""

import logging
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import httpx
from flwr.app import Context, Message
from flwr.clientapp import ClientApp
from flwr.proto.control_pb2 import RegisterNodeRequest, StartRunRequest
from flwr.proto.fab_pb2 import Fab
from flwr.proto.runtime_pb2 import (
    AcquireTaskRequest,
    PullTaskInputRequest,
    SendTaskHeartbeatRequest,
)
from flwr.serverapp import Grid
from flwr.supercore.constant import TaskType
from flwr.supercore.heartbeat import HeartbeatSender
from flwr.supercore.interceptors import RuntimeTokenHttpInterceptor, SuperExecAuthHttpInterceptor
from flwr.supercore.runtime import RuntimeHttpClient

# A run must have a bundle. This one names the installed apps, and holds no code.
BUNDLE = {
    "pyproject.toml": b"""
[project]
name = "vedette"
version = "1.0.0"
[tool.flwr.app]
publisher = "vedette"
[tool.flwr.app.components]
serverapp = "vedette.federate.server:server_app"
clientapp = "vedette.federate.client:client_app"
"""
}
# In a SuperNode's output.
CONNECTED, REFUSED = "SuperNode ID:", "Failed to initialize the connection"
# A site that died keeps its place for two heartbeats, and its key is refused until then.
RECONNECT_S = 75
_UPLOAD_S = 30


def quieten() -> None:
    logging.getLogger("flwr").setLevel(logging.CRITICAL)


def has_replied(supernode_output: str) -> bool:
    return supernode_output.rfind("Sent successfully") > supernode_output.rfind("Receiving:")


def _connect(kind: Any, address: str, authority: Path | None, *interceptors: Any) -> Any:
    trusted = authority.read_bytes() if authority else None
    return kind.from_server_address(address, trusted is None, trusted, interceptors)


def _executor(address: str, authority: Path | None, secret: bytes) -> RuntimeHttpClient:
    methods = ["/flwr.proto.Runtime/AcquireTask"]
    signer = SuperExecAuthHttpInterceptor(master_secret=secret, protected_methods=methods)
    return _connect(RuntimeHttpClient, address, authority, signer)


@contextmanager
def _task(address: str, authority: Path | None, token: str) -> Iterator[RuntimeHttpClient]:
    with _connect(
        RuntimeHttpClient, address, authority, RuntimeTokenHttpInterceptor(token)
    ) as client:

        def beat() -> bool:
            """Flower's own interrupts the whole process if the task has expired."""
            with suppress(httpx.HTTPError):
                client.SendTaskHeartbeat(SendTaskHeartbeatRequest())
            return True

        heartbeat = HeartbeatSender(beat)
        heartbeat.start()
        try:
            yield client
        finally:
            heartbeat.stop()


@contextmanager
def server_run(
    address: str, authority: Path, secret: bytes, public_keys: Mapping[str, bytes]
) -> Iterator[tuple[Grid, Context, dict[int, str]]]:
    """Registers the sites and starts a run. Gives its grid and context, and each node's name."""
    from flwr.cli.build import build_fab_from_files
    from flwr.common.serde import context_from_proto, run_from_proto
    from flwr.supercore.control.control_http_client import ControlHttpClient
    from flwr.supercore.task_identity import TaskIdentity

    with _connect(ControlHttpClient, address, authority) as control:
        names = {
            control.RegisterNode(RegisterNodeRequest(public_key=key)).node_id: name
            for name, key in public_keys.items()
        }
        control.StartRun(StartRunRequest(fab=Fab(content=build_fab_from_files(BUNDLE)[0])))
    with _executor(address, authority, secret) as executor:
        token = executor.AcquireTask(
            AcquireTaskRequest(supported_task_types=[TaskType.SERVER_APP])
        ).token
    with _task(address, authority, token) as client:
        given = client.PullTaskInput(PullTaskInputRequest())
        TaskIdentity.task_id, TaskIdentity.run_id = given.task_id, given.run.run_id
        TaskIdentity.node_id = given.context.node_id
        grid = _wary_grid(client, token)
        grid.set_run(run_from_proto(given.run))
        yield grid, context_from_proto(given.context), names


def _wary_grid(client: RuntimeHttpClient, token: str) -> Grid:
    """Flower's own waits for hours on a reply that is half uploaded, and fails on a garbled one."""
    from flwr.supercore.inflatable.inflatable_utils import pull_objects
    from flwr.superlink.grid import http_grid

    class WaryGrid(http_grid.HttpGrid):
        def pull_messages(self, message_ids: Iterable[str]) -> Iterator[Message]:
            for message_id in message_ids:
                with suppress(Exception):  # to the caller, that site is silent
                    yield from super().pull_messages([message_id])

    vars(http_grid)["pull_objects"] = partial(pull_objects, max_time=_UPLOAD_S, initial_backoff=0.1)
    grid = WaryGrid(token=token)
    grid._client = client  # this one does not retry for ever if the SuperLink is gone
    return grid


def serve_tasks(app: ClientApp, address: str, secret: bytes) -> Iterator[None]:
    """Each step answers the SuperNode's next message, if it has one."""
    from flwr.common.constant import SubStatus
    from flwr.supernode.runtime.run_clientapp import pull_task_input, push_message, push_task_output

    request = AcquireTaskRequest(supported_task_types=[TaskType.CLIENT_APP])
    with _executor(address, None, secret) as executor:
        while True:
            # The SuperNode may be starting or gone, which the caller sees. A message that has
            # expired or is garbled gets no answer.
            with suppress(Exception):
                if token := executor.AcquireTask(request).token:
                    with _task(address, None, token) as client:
                        message, context, _, _ = pull_task_input(client)
                        push_message(client, app(message, context), context)
                        push_task_output(client, context, SubStatus.COMPLETED, "")
            yield


def _run(program: str) -> None:
    if program == "superlink":
        from flwr.superlink.cli import flower_superlink as main
    else:
        from flwr.supernode.cli import flower_supernode as main

    # Or the server could send a site's requests on to any host.
    httpx.Client.follow_redirects = property(lambda self: False, lambda self, value: None)  # type: ignore[assignment]
    main()


if __name__ == "__main__":
    _run(sys.argv.pop(1))
