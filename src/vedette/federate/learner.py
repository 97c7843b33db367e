"""A site's training in one round."""

import zlib

import numpy as np

from vedette.console import silenced
from vedette.errors import VedetteError
from vedette.federate.plan import Plan
from vedette.federate.settings import Settings
from vedette.federate.site_data import (
    DeclinedError,
    SiteData,
    lacks_most,
    matching_columns,
    misfit,
    shared_classes,
    shared_features,
)
from vedette.federate.summary import CROWD
from vedette.graph import Array, Detector
from vedette.learn.vocabulary import trim_vocabularies
from vedette.sources import Dataset
from vedette.sources.thinning import thin

_BATCH_ROWS = 64
_LEARNING_RATE = 0.05
_MOMENTUM = 0.9
_MAX_GRADIENT = 1.0
# A class that a site lacks still counts for this much of its share in the federation.
_LEAST_PRESENCE = 0.02
_JUDGED_ROWS = 5_000


def presence_offsets(presence: Array) -> Array:
    """For the logits, from how many times commoner each class is at a site than in the federation.

    With them a site has no cause to unlearn the classes that it lacks, and honest updates agree
    (Menon et al., "Long-tail learning via logit adjustment").
    """
    return np.log(presence + _LEAST_PRESENCE).astype(np.float32)


def longest_update(settings: Settings) -> float:
    """The greatest length that an honest site's update can have."""
    return settings.steps * _LEARNING_RATE * _MAX_GRADIENT / (1 - _MOMENTUM)


class Learner:
    def __init__(self, site: SiteData) -> None:
        self.site = site
        self.shared: Detector | None = None  # the finished model, once the server has sent it
        self.misfit: VedetteError | None = None  # why that model will be of no use here
        self._plan_json = ""

    def _prepare(self, plan: Plan) -> None:
        if (text := plan.model_dump_json()) == self._plan_json:
            return
        self.misfit = misfit(self.site, plan.source, plan.inputs)
        if self.misfit:
            raise DeclinedError("has none of the shared columns")
        if lacks_most(matching_columns(self.site.rows.inputs, plan.inputs)):
            raise DeclinedError(
                "lacks most of the shared columns, so it only takes the final model"
            )
        # An update shows which categories and classes were trained on, so rare ones stay here.
        self._train = self._encoded(plan, self.site.train, CROWD)
        self._validation = self._encoded(plan, thin(self.site.validation, _JUDGED_ROWS))
        if len(self._train[0]) < 2 * CROWD:
            raise DeclinedError(f"has under {2 * CROWD} training rows of the shared classes")
        self._plan_json = text

    def _encoded(self, plan: Plan, data: Dataset, crowd: int = 1) -> tuple[Array, Array, Array]:
        """A class needs `crowd` rows to be kept, and a category to be other than unseen."""
        labels = shared_classes(data, plan.classes, plan.settings.binary)[data.labels]
        _, classes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        kept = (labels >= 0) & (sizes[classes] >= crowd)
        with silenced():
            data = trim_vocabularies(data.rows(kept), min_rows=crowd)
        return plan.network.inputs(shared_features(data, plan.inputs)), labels[kept], data.weights

    def standing(self, plan: Plan, weights: Array) -> tuple[int, float | None]:
        """Its training rows, and the accuracy on its held-out ones."""
        self._prepare(plan)
        inputs, labels, counts = self._validation
        if len(labels) < CROWD:
            return len(self._train[0]), None
        is_right = plan.network.logits(weights, inputs).argmax(axis=1) == labels
        return len(self._train[0]), round(float(np.average(is_right, weights=counts)), 4)

    def random(self, plan: Plan, done: int) -> np.random.Generator:
        name = self.site.name.encode(errors="replace")
        return np.random.default_rng([plan.settings.seed, done, zlib.crc32(name)])

    def labels(self) -> Array:
        return self._train[1]

    def update(self, plan: Plan, start: Array, done: int, proximal_mu: float) -> Array:
        """SGD from the shared weights. All sites take as many steps, so updates compare."""
        self._prepare(plan)
        (inputs, _, counts), labels, settings = self._train, self.labels(), plan.settings
        odds = counts / counts.sum()
        offsets = presence_offsets(np.bincount(labels, odds, len(plan.classes)) / plan.shares)
        rate = _LEARNING_RATE * min(1, 2 * (1 - done / settings.rounds))
        weights, velocity = start.copy(), np.zeros_like(start)
        batches = self.random(plan, done).choice(len(odds), (settings.steps, _BATCH_ROWS), p=odds)
        for rows in batches:
            gradient = plan.network.gradient(weights, inputs[rows], labels[rows], offsets)
            if proximal_mu:
                gradient += proximal_mu * (weights - start)
            gradient /= max(1, np.linalg.norm(gradient) / _MAX_GRADIENT)
            velocity *= _MOMENTUM
            velocity += gradient
            weights -= rate * velocity
        return weights - start
