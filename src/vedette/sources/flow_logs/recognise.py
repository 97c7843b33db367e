"""Tells a flow log by its start."""

import re

import webencodings

from vedette.sources.inputs import Stream

_HEAD_BYTES = 8192
_EVE_TIME = r'"timestamp":\s*"\d{4}-\d\d-\d\dT[\d:.]+[+-]\d{4}"'
# An EVE log may start with any type of event, and a copied log may start in mid-line.
_SIGNS = [
    re.compile(sign, re.MULTILINE)
    for sign in (
        r"^#fields(?=.*orig_h\b).*\bconn_state\b",
        r'^[ \t]*\{(?=.*orig_h":).*"conn_state":',
        rf'^[ \t]*\{{(?=.*{_EVE_TIME}).*"event_type":',
    )
]
_UNDECIDED = re.compile(r"(?:\s|#.*+)*+(?:\{.*)?")  # comments, or half of a first object


def is_flow_log(stream: Stream) -> bool:
    """Of a pipe, it waits for no more than the header or the first line."""
    size = 1
    while True:
        size = min(_HEAD_BYTES, max(size, len(stream.pipe.start))) if stream.pipe else _HEAD_BYTES
        head = stream.head(size)
        text = webencodings.decode(head, "utf-8")[0]
        if any(sign.search(text) for sign in _SIGNS):
            return True
        if len(head) < size or size == _HEAD_BYTES or not _UNDECIDED.fullmatch(text):
            return False
        size += 1
