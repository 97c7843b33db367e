"""Simulated sites that send bad updates, to test the aggregators."""

import numpy as np

from vedette.federate.learner import Learner
from vedette.federate.plan import Plan
from vedette.federate.site_data import SiteData
from vedette.graph import Array

LABELS, SIGNS, SCALING, NOISE = POISONS = ("labels", "signs", "scaling", "noise")
_FACTOR = 100


class PoisonedLearner(Learner):
    def __init__(self, site: SiteData, poison: str) -> None:
        super().__init__(site)
        self.poison = poison

    def labels(self) -> Array:
        """Flipped, every attack is benign, and every benign row the first attack."""
        true = super().labels()
        return (true == 0).astype(int) if self.poison == LABELS else true

    def update(self, plan: Plan, start: Array, done: int, proximal_mu: float) -> Array:
        if self.poison == NOISE:
            return self.random(plan, done).standard_normal(len(start), np.float32)
        factor = {SIGNS: -1, SCALING: _FACTOR}.get(self.poison, 1)
        return factor * super().update(plan, start, done, proximal_mu)
