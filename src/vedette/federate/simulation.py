"""A whole federation on one machine. Flower's engine runs in a child, with Ray confined."""

import json
import os
import pickle
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from vedette.console import log
from vedette.errors import UsageError, VedetteError, needs_extra
from vedette.federate.children import child, private_folder, python
from vedette.federate.history import History
from vedette.federate.poison import POISONS
from vedette.federate.settings import Settings, require_one_of
from vedette.federate.site_data import SiteData

MIXED = "mixed"
FAILURE = -1  # in place of a log level, on a line from the child


@dataclass(frozen=True)
class Experiment:
    """What the child is told. Each site's rows are in a file of their own."""

    folder: Path
    settings: Settings
    names: Sequence[str]
    poisons: Mapping[str, str]

    @property
    def checkpoint(self) -> Path:
        return self.folder / "checkpoint"

    def site_file(self, number: int) -> Path:
        return self.folder / f"site-{number}.pickle"


def poisons_for(sites: Sequence[SiteData], count: int, poison: str) -> dict[str, str]:
    """The last sites get it. A mix takes each kind in turn."""
    require_one_of((MIXED, *POISONS), poison, "--poison")
    if count > len(sites):
        raise UsageError(f"--poisoned {count} is more than the {len(sites)} sites")
    kinds = POISONS if poison == MIXED else (poison,)
    return {
        site.name: kinds[at % len(kinds)] for at, site in enumerate(sites[len(sites) - count :])
    }


def confined_ray(folder: Path) -> dict[str, str]:
    """By default, Ray listens on the routable address and queries cloud metadata servers."""
    # With this file in HOME, Ray does not ask the metadata servers which cloud it is in.
    (folder / "ray_bootstrap_config.yaml").write_text("{}")
    return {
        "HOME": str(folder),
        "PYTHONUSERBASE": os.environ.get("PYTHONUSERBASE", str(Path.home() / ".local")),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this keeps Ray on loopback
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_AUTH_MODE": "token",  # or the machine's other users could run code through it
        "RAY_AUTH_TOKEN": os.urandom(32).hex(),
        "RAY_TMPDIR": str(folder),
        "no_proxy": "*",
        "OMP_NUM_THREADS": "1",
        "OPENBLAS_NUM_THREADS": "1",
    }


def simulate(
    sites: Sequence[SiteData], settings: Settings, poisons: Mapping[str, str] = {}
) -> History:
    with needs_extra("federate"):
        if not find_spec("ray"):
            raise ModuleNotFoundError(name="ray")
    with private_folder() as folder:
        experiment = Experiment(folder, settings, [site.name for site in sites], dict(poisons))
        for number, site in enumerate(sites):
            experiment.site_file(number).write_bytes(pickle.dumps(site))
        (orders := folder / "experiment.pickle").write_bytes(pickle.dumps(experiment))
        command = python("vedette.federate.engine", orders)
        with child("the simulation", command, folder, confined_ray(folder), piped=True) as engine:
            for line in engine.process.stdout or ():
                level, message = json.loads(line)
                if level == FAILURE:
                    raise VedetteError(message)
                log.log(level, "%s", message)
            if engine.process.wait():
                raise engine.failure()
        return History.load(experiment.checkpoint)
