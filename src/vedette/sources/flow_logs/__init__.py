"""Zeek conn logs and Suricata flow events, as the looks that packets would have given.

    lines -> parse (cells, values; zeek, suricata; flows) -> looks -> order -> reader

As with packets, native code does the work for each line, and checks its bounds by hand.
"""

from vedette.sources.flow_logs.recognise import is_flow_log

__all__ = ["is_flow_log"]
