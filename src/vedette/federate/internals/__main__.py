"""Runs Flower's SuperLink or SuperNode, with what it would take on trust checked first."""

import hmac
import os
import signal
import sys
import time
import traceback
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import httpx

from vedette.federate.internals import MAX_PART_BYTES, SECRET_OPTION, check_parts

_SHORTEST_PAUSE_S, _SHARE_OF_SILENCE = 0.1, 0.2
_RETRY_S = 3  # at most, between tries to reach the server


class WaryClient(httpx.Client):
    """Follows no redirect, which could lead to any host, and takes no endless or packed answer."""

    def send(self, request: httpx.Request, **_: Any) -> httpx.Response:
        body = bytearray()
        with closing(super().send(request, stream=True, follow_redirects=False)) as response:
            for chunk in response.iter_raw():
                body += chunk
                if len(body) > MAX_PART_BYTES:
                    raise ValueError(f"the server sent over {MAX_PART_BYTES >> 20} MB at once")
        response.headers.pop("content-encoding", None)
        return httpx.Response(
            response.status_code, headers=response.headers, content=bytes(body), request=request
        )


def _superlink() -> None:
    from flwr.supercore.constant import TASK_TOKEN_HEADER
    from flwr.superlink import main
    from flwr.superlink.cli import flower_superlink
    from flwr.superlink.servicer.fleet import fleet_handlers
    from starlette.middleware import Middleware
    from starlette.responses import Response

    from vedette.federate.internals.replies import only_replies

    token = Path(sys.argv[sys.argv.index(SECRET_OPTION) + 1]).read_bytes().hex().encode()
    middleware = main._get_middleware()

    def locked(app: Any) -> Any:
        """Only the fleet and runtime APIs ask for credentials by themselves."""

        async def answer(scope: Any, *channels: Any) -> None:
            given = dict(scope.get("headers", ())).get(TASK_TOKEN_HEADER.encode(), b"")
            may_pass = (
                scope["type"] == "lifespan"
                or scope["path"].startswith(("/v1/fleet/", "/v1/runtime/"))
                or hmac.compare_digest(given, token)
            )
            await (app if may_pass else Response(status_code=403))(scope, *channels)

        return answer

    main._get_middleware = lambda: [Middleware(locked), *middleware]
    fleet_handlers.push_messages = only_replies(fleet_handlers.push_messages)
    flower_superlink()


def _supernode() -> None:
    from flwr.supercore.retry import http_retry
    from flwr.supernode import start_client_internal
    from flwr.supernode.cli import flower_supernode

    loop, heard_at = vars(start_client_internal), time.monotonic()
    pull_objects, handle_signals = loop["pull_objects"], loop["register_signal_handlers"]

    def pull_parts(parts: list[str], **options: Any) -> dict[str, bytes]:
        nonlocal heard_at
        heard_at = time.monotonic()
        check_parts(len(parts))
        return pull_objects(parts, initial_backoff=_SHORTEST_PAUSE_S, **options)

    def pause(most_s: float) -> None:
        """Flower asks for work every three seconds, which is many times a round's work."""
        silence_s = time.monotonic() - heard_at
        time.sleep(min(most_s, max(_SHORTEST_PAUSE_S, _SHARE_OF_SILENCE * silence_s)))

    def leave_once(**options: Any) -> None:
        """Each thread of a killed parent sends SIGTERM. A second would cut the goodbye short."""
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        handle_signals(**options)

    vars(http_retry)["MAX_RETRY_DELAY"] = _RETRY_S
    loop["register_signal_handlers"] = leave_once
    loop["pull_objects"], loop["time"] = pull_parts, SimpleNamespace(sleep=pause)
    loop["get_fused_config_from_fab"] = lambda bundle, run: {}  # it would unpack the bundle
    try:
        flower_supernode()
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(1)  # after a fault, the thread of its runtime API would keep it alive and idle


if __name__ == "__main__":
    vars(httpx)["Client"] = WaryClient
    {"superlink": _superlink, "supernode": _supernode}[sys.argv.pop(1)]()
