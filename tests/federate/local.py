"""The real apps, joined by a grid that calls them directly."""

from dataclasses import asdict
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from flwr.app import Context, RecordDict
from flwr.supercore.task_identity import TaskIdentity

from vedette.federate.client import client_app
from vedette.federate.fleet import Fleet
from vedette.federate.history import History
from vedette.federate.learner import Learner
from vedette.federate.poison import PoisonedLearner
from vedette.federate.server import server_app
from vedette.federate.settings import Settings

FIRST_NODE = 10


def context(node):
    return Context(1, node, {}, RecordDict(), {})


class LocalGrid:
    """`tamper(name, reply)` gives what arrives in place of a reply; None if nothing does."""

    def __init__(self, learners, tamper):
        self.learners, self.tamper = dict(enumerate(learners, FIRST_NODE)), tamper
        self.app = client_app(lambda context: self.learners[context.node_id])
        self.replies, self.numbers = [], count()

    def get_node_ids(self):
        return list(self.learners)

    def push_messages(self, messages):
        for message in messages:
            vars(message.metadata)["_message_id"] = str(next(self.numbers))
            node = message.metadata.dst_node_id
            reply = self.app(message, context(node))
            self.replies.append(self.tamper(self.learners[node].site.name, reply))

    def pull_messages(self, _):
        replies, self.replies = self.replies, []
        return filter(None, replies)


def run_locally(learners, checkpoint, tamper=lambda name, reply: reply, **settings):
    TaskIdentity.task_id = TaskIdentity.run_id = TaskIdentity.node_id = 1
    grid = LocalGrid(learners, tamper)
    fleet = Fleet(grid, {node: each.site.name for node, each in grid.learners.items()}, 0.01)
    settings = Settings(**{"rounds": 6, "steps": 25} | settings)
    server_app(lambda _: fleet, settings, checkpoint)(grid, context(1))
    return History.load(checkpoint)


def simulate_locally(sites, settings, poisons=None):
    """In place of `simulation.simulate`, without the seconds that Ray takes to start."""
    learners = [
        PoisonedLearner(site, poisons[site.name]) if site.name in (poisons or {}) else Learner(site)
        for site in sites
    ]
    with TemporaryDirectory() as folder:
        return run_locally(learners, Path(folder, "checkpoint"), **asdict(settings))
