"""The child process of a simulation. Start it only through `simulation`, which confines Ray."""

import json
import logging
import os
import pickle
import signal
import sys
import time
from functools import cache, partial
from pathlib import Path

from flwr.app import ConfigRecord, Context, Message, RecordDict
from flwr.serverapp import Grid

from vedette.console import log
from vedette.errors import VedetteError
from vedette.federate.client import client_app
from vedette.federate.fleet import Fleet
from vedette.federate.learner import Learner
from vedette.federate.poison import PoisonedLearner
from vedette.federate.server import server_app
from vedette.federate.simulation import FAILURE, Experiment

_TIMEOUT_S = 3600
_STORE_BYTES = 100 << 20
_SITES_PER_WORKER, _MOST_WORKERS = 4, 8


def _number(context: Context) -> int:
    return int(context.node_config["partition-id"])


@cache
def _load(path: Path, poison: str | None) -> Learner:
    site = pickle.loads(path.read_bytes())
    return PoisonedLearner(site, poison) if poison else Learner(site)


def _learner(experiment: Experiment, context: Context) -> Learner:
    number = _number(context)
    return _load(experiment.site_file(number), experiment.poisons.get(experiment.names[number]))


def _say_number(message: Message, context: Context) -> Message:
    return Message(
        RecordDict({"site": ConfigRecord({"number": _number(context)})}), reply_to=message
    )


def _fleet(experiment: Experiment, grid: Grid) -> Fleet:
    """The engine does not tell the server which node is which site, so it asks them."""
    nodes = {node: str(node) for node in _all_nodes(grid, len(experiment.names))}
    answers = Fleet(grid, nodes, _TIMEOUT_S).ask(
        "query.number", RecordDict(), lambda reply: int(str(reply["site"]["number"]))
    )
    if answers.left_out:
        raise VedetteError(f"a simulated site did not start: {min(answers.left_out.values())}")
    names = {int(node): experiment.names[number] for node, number in answers.given.items()}
    return Fleet(grid, names, _TIMEOUT_S)


def _all_nodes(grid: Grid, count: int) -> list[int]:
    while len(nodes := list(grid.get_node_ids())) < count:
        time.sleep(0.05)
    return nodes


def run(experiment: Experiment) -> None:
    from flwr.simulation import run_simulation

    client = client_app(partial(_learner, experiment))
    client.query("number")(_say_number)
    sites = len(experiment.names)
    workers = max(1, min(os.process_cpu_count() or 1, sites // _SITES_PER_WORKER, _MOST_WORKERS))
    ray = {
        "address": "local",  # never a cluster that is running already
        "num_cpus": workers,
        "num_gpus": 0,
        "resources": {"TPU": 0},  # where Ray finds one, it asks a metadata server about it
        "object_store_memory": _STORE_BYTES,
        "log_to_driver": False,
    }
    run_simulation(
        server_app(partial(_fleet, experiment), experiment.settings, experiment.checkpoint),
        client,
        sites,
        backend_config={"init_args": ray, "client_resources": {"num_cpus": 1, "num_gpus": 0}},  # type: ignore[dict-item]
    )


def main() -> None:
    """Vedette's notes go to the parent, a line of JSON each. All other output goes to the log."""
    notes = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    def tell(level: int, message: str) -> None:
        print(json.dumps([level, message]), file=notes, flush=True)

    class Relay(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            tell(record.levelno, record.getMessage())

    log.addHandler(Relay())
    log.setLevel(logging.INFO)
    # Flower's threads would outlive a plain exit, and Ray's processes are in this group.
    signal.signal(signal.SIGTERM, lambda *_: os.killpg(os.getpid(), signal.SIGKILL))
    try:
        run(pickle.loads(Path(sys.argv[1]).read_bytes()))
    except VedetteError as error:
        tell(FAILURE, str(error))


if __name__ == "__main__":
    # Under its own name, so that workers import these functions and keep their cache.
    from vedette.federate import engine

    engine.main()
