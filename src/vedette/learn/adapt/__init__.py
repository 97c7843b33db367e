"""Adapts a model to new labelled rows without the rows it was trained on.

The model is kept whole, and gets local corrections. Away from them, its probabilities stay.
"""

from vedette.learn.adapt.run import adapt

__all__ = ["adapt"]
