"""Captures of imagined networks, with attacks and labels. They hold headers only; none is sent.

A capture is a run of scenes. Each mixes a few of the activities in `benign/` with up to three of
the `attacks/`, and is seen from a `vantage` that may lose or double packets.
"""

from vedette.simulate.network.home import write_home
from vedette.simulate.network.programme import write

__all__ = ["write", "write_home"]
