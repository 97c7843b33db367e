"""Learns from ordinary traffic what each device does, and how much. It runs on the base install.

The model holds, for each habit, a limit on a few measures. A look scores a half at its limit. A
new service of a device that keeps to its habits scores above that, however little it moves.

`survey` reads the traffic, `choice` picks the habits to keep, `measures` sets their limits, and
`run` fits the model to its budget.
"""

from vedette.learn.baselines.run import train_baselines

__all__ = ["train_baselines"]
