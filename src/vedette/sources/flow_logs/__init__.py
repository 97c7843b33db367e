"""Zeek conn logs and Suricata flow events, as the looks that packets would have given.

    lines -> parse (zeek, suricata) -> flows -> looks -> in order -> reader

Recognising a log does not import Polars; reading one does, from `reader`.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from threading import Event

from vedette.graph import Array
from vedette.sources.flow_logs.recognise import is_flow_log
from vedette.sources.inputs import Stream

__all__ = ["is_flow_log", "read_looks"]


def read_looks(
    streams: Sequence[Stream], follow: bool, stop: Event, counts: Counter[str]
) -> Iterator[tuple[str, Array]]:
    """Batches of FLOW, the caller's to keep, each with the name of its log.

    Streams that are not flow logs are passed over. Quiet live input gives empty batches.
    """
    from vedette.sources.flow_logs.reader import Reader

    return Reader(stop, counts).read(streams, follow)
