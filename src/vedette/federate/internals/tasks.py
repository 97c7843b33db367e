"""What takes the place of Flower's SuperExec, which installs and runs any bundle that a run names.

These claim only ServerApp or ClientApp tasks, and call the app that is installed here.
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx
from flwr.app import Array, Context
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
from flwr.supercore.inflatable.inflatable_object import get_object_body
from flwr.supercore.inflatable.inflatable_utils import inflatable_class_registry
from flwr.supercore.interceptors import RuntimeTokenHttpInterceptor, SuperExecAuthHttpInterceptor
from flwr.supercore.runtime import RuntimeHttpClient

from vedette.federate.internals import check_parts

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


class _BoundedArray(Array):
    """An array may name one piece any number of times, and Flower would join them all."""

    @classmethod
    def inflate(cls, object_content: bytes, children: Any = None) -> Array:
        check_parts(len(json.loads(get_object_body(object_content, Array))["arraychunk_ids"]))
        return Array.inflate(object_content, children)


inflatable_class_registry["Array"] = _BoundedArray


def _connect(kind: Any, address: str, authority: Path | None, *interceptors: Any) -> Any:
    trusted = authority.read_bytes() if authority else None
    return kind.from_server_address(address, trusted is None, trusted, interceptors)


def _executor(address: str, authority: Path | None, secret: bytes) -> RuntimeHttpClient:
    methods = ["/flwr.proto.Runtime/AcquireTask"]
    signer = SuperExecAuthHttpInterceptor(master_secret=secret, protected_methods=methods)
    return _connect(RuntimeHttpClient, address, authority, signer)


@contextmanager
def _task(address: str, authority: Path | None, token: str) -> Iterator[RuntimeHttpClient]:
    signer = RuntimeTokenHttpInterceptor(token)
    with _connect(RuntimeHttpClient, address, authority, signer) as client:

        def beat() -> bool:
            """Flower's own heartbeat interrupts the whole process if the task has expired."""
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

    from vedette.federate.internals.grid import WaryGrid

    unlock = RuntimeTokenHttpInterceptor(secret.hex())
    with _connect(ControlHttpClient, address, authority, unlock) as control:
        names = {
            control.RegisterNode(RegisterNodeRequest(public_key=key)).node_id: name
            for name, key in public_keys.items()
        }
        control.StartRun(StartRunRequest(fab=Fab(content=build_fab_from_files(BUNDLE)[0])))
    with _executor(address, authority, secret) as executor:
        request = AcquireTaskRequest(supported_task_types=[TaskType.SERVER_APP])
        token = executor.AcquireTask(request).token
    with _task(address, authority, token) as client:
        given = client.PullTaskInput(PullTaskInputRequest())
        TaskIdentity.task_id, TaskIdentity.run_id = given.task_id, given.run.run_id
        TaskIdentity.node_id = given.context.node_id
        grid = WaryGrid(client, token, run_from_proto(given.run))
        yield grid, context_from_proto(given.context), names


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
