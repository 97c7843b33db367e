"""Training from labelled rows.

`search` trains and judges candidates, some on the features that `selection` picks. `unseen` decides
how many false alarms to spend on new kinds of attack. `run` leads through these steps.
"""

from vedette.learn.supervised.run import train_supervised

__all__ = ["train_supervised"]
