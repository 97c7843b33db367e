"""The server and a site as real processes: a SuperLink behind nginx, and a SuperNode."""

import fcntl
import logging
import os
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

import httpx

from vedette.console import listing, log
from vedette.errors import VedetteError
from vedette.federate import internals
from vedette.federate.children import LOOPBACK, Child, child, private_folder, python
from vedette.federate.client import client_app
from vedette.federate.fleet import Fleet
from vedette.federate.history import History
from vedette.federate.internals import tasks
from vedette.federate.keys import Address, Keys, write_private
from vedette.federate.learner import Learner
from vedette.federate.proxy import find_nginx, listening_address, proxy_command
from vedette.federate.server import server_app
from vedette.federate.settings import Settings
from vedette.federate.site_data import SiteData
from vedette.graph import Detector

_PAUSE_S = 0.25
_RETRY_PAUSE_S = 10
_LAST_REPLY_S = 30
_REMINDER_S = 30


def _free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def _flower(program: str, folder: Path, *options: object) -> Iterator[tuple[Child, Address, bytes]]:
    """On loopback, with no SuperExec. Gives the secret with which its tasks can be claimed."""
    logging.getLogger("flwr").setLevel(logging.CRITICAL)
    # A web proxy named in the environment is for other hosts.
    exempt = os.environ.get("no_proxy", os.environ.get("NO_PROXY", ""))
    os.environ["no_proxy"] = f"{LOOPBACK},{exempt}"
    address, secret = Address(LOOPBACK, _free_port()), os.urandom(32)
    write_private(secret_file := folder / "secret", secret)
    command = python(internals.__name__, program, "--host", LOOPBACK, "--port", address.port)
    command += ["--isolation", "process", internals.SECRET_OPTION, secret_file, *options]
    with child(f"Flower's {program}", command, folder) as running:
        yield running, address, secret


def _wait_until(running: Child, ready: Callable[[], bool]) -> None:
    while not ready():
        if running.has_ended:
            raise running.failure()
        time.sleep(_PAUSE_S)


def _is_listening(address: Address) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((address.host, address.port)) == 0


@contextmanager
def _superlink(keys: Keys, folder: Path) -> Iterator[tuple[Child, Address, bytes]]:
    options = (
        *("--ssl-certfile", keys.certificate, "--ssl-keyfile", keys.private_key),
        *("--ssl-ca-certfile", keys.authority, "--enable-supernode-auth"),
        "--disable-runtime-dependency-installation",
    )
    with _flower("superlink", folder, *options) as (superlink, address, secret):
        try:
            _wait_until(superlink, lambda: _is_listening(address))
            yield superlink, address, secret
        finally:
            superlink.process.kill()  # it keeps nothing, and takes seconds to end by itself


def _check_resumable(checkpoint: Path, settings: Settings) -> None:
    began = asdict(History.load(checkpoint).record.plan.settings) if checkpoint.exists() else {}
    changed = [f"{name} {old}" for name, old in began.items() if old != getattr(settings, name)]
    if changed:
        raise VedetteError(
            f"{checkpoint}: is of a run with {listing(changed)}; resume with the same options, "
            "or begin again with --restart"
        )


def run_server(
    keys: Keys, settings: Settings, timeout_s: float, listen: Address | None, *, restart: bool
) -> History:
    find_nginx()
    site_keys, listen = keys.site_keys(), listen or listening_address(keys.address)
    with keys.address_file.open() as lock, private_folder() as folder:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise VedetteError(f"{keys.folder}: another server is using it") from None
        if restart:
            keys.checkpoint.unlink(missing_ok=True)
        _check_resumable(keys.checkpoint, settings)
        with _superlink(keys, folder) as (superlink, address, secret):
            proxy = proxy_command(keys, listen, address.port, folder)
            try:
                with (
                    tasks.server_run(str(address), keys.authority, secret, site_keys) as run,
                    child("nginx", proxy, folder) as nginx,
                ):
                    _wait_until(nginx, (folder / "nginx.pid").exists)
                    log.info("Listening on %s", listen)
                    grid, context, names = run
                    fleet = Fleet(grid, names, timeout_s)
                    server_app(lambda _: fleet, settings, keys.checkpoint)(grid, context)
            except httpx.HTTPError:
                raise superlink.failure() from None
            except KeyboardInterrupt:
                log.info("Stopping. Run the same command again to resume; the sites will wait")
                raise
        return History.load(keys.checkpoint)


def run_site(keys: Keys, site: SiteData, wait_s: float) -> Detector:
    """Takes part until the shared model is finished, through any restarts of the server."""
    learner, refused_at = Learner(site), None
    log.info("Connecting to %s", keys.address)
    while True:
        output = _take_part(keys, learner)
        if learner.shared:
            return learner.shared
        if learner.misfit:
            raise learner.misfit
        if internals.CONNECTED in output:
            refused_at = None
            log.info("The server has gone or was restarted; connecting again")
            continue
        if "CERTIFICATE_VERIFY_FAILED" in output:
            raise VedetteError(
                f"{keys.address}: its certificate is not from {keys.authority}, or has expired"
            )
        refusal = (
            f"{keys.address}: refused the key in {keys.folder}. It is unknown there, or in use, or "
            "this machine's clock is wrong"
        )
        refused_at = refused_at or time.monotonic()
        if time.monotonic() - refused_at >= wait_s:
            raise VedetteError(refusal)
        log.warning("%s; trying again", refusal)
        time.sleep(_RETRY_PAUSE_S)


def _take_part(keys: Keys, learner: Learner) -> str:
    """For the life of one SuperNode. Gives its output."""
    options = (
        *("--superlink", keys.address, "--root-certificates", keys.authority),
        *("--auth-supernode-private-key", keys.private_key),
    )
    with private_folder() as folder, _flower("supernode", folder, *options) as started:
        supernode, address, secret = started
        reminded_at, earlier_output = time.monotonic(), ""
        for _ in tasks.serve_tasks(client_app(lambda _: learner), str(address), secret):
            if learner.shared or learner.misfit or supernode.has_ended:
                break
            if time.monotonic() - reminded_at >= _REMINDER_S:
                output = supernode.output
                if internals.CONNECTED not in output:
                    log.warning("cannot reach a server at %s; still trying", keys.address)
                elif output == earlier_output:
                    log.info("Waiting for the server at %s", keys.address)
                reminded_at, earlier_output = time.monotonic(), output
            time.sleep(_PAUSE_S)
        deadline = time.monotonic() + _LAST_REPLY_S
        while not (supernode.has_ended or internals.has_replied(supernode.output)):
            if time.monotonic() >= deadline:
                break
            time.sleep(_PAUSE_S)
        if not any(sign in supernode.output for sign in (internals.CONNECTED, internals.REFUSED)):
            raise supernode.failure()
        return supernode.output
