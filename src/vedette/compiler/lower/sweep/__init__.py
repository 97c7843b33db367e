"""The schedules for shallow trees: test every split, with no branches and no dependent loads.

Leaves are numbered from the left, and every record starts at leaf 0. Splits are swept from left to
right: a record that is under a split and fails its test moves to the first leaf on the right. The
leaf at which it ends is its *exit*.
"""

from vedette.compiler.lower.sweep.batch import sweep
from vedette.compiler.lower.sweep.row import row_sweep_pays, sweep_row
from vedette.compiler.lower.sweep.splits import can_sweep

__all__ = ["can_sweep", "row_sweep_pays", "sweep", "sweep_row"]
