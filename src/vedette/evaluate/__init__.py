"""How good a model is: metrics on labelled data, audits of that data, and robustness."""

from vedette.evaluate.metrics import Metrics, Outcome, measure

__all__ = ["Metrics", "Outcome", "measure"]
