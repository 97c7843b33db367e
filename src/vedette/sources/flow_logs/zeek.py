"""Zeek's conn log.

`history` has a letter for the first packet of each sort, upper case for the originator: S a SYN,
H a SYN-ACK, A a bare ACK, D data, F a FIN, R a reset, I a FIN with a reset, Q a SYN with either.
"""

import numpy as np

from vedette.compiler.native import kernel
from vedette.graph import Array
from vedette.sources.flow_logs import cells, flows
from vedette.sources.flow_logs.words import look_up, word_of, word_table
from vedette.sources.network import layout
from vedette.sources.network.layout import IN, OUT
from vedette.sources.packets.layout import TCP, Bytes, Record

# A set of letters is a bit for each, and the other side's lie eight bits higher.
_LETTERS = "SHADFRIQshadfriq"
_S, _H, _A, _D, _F, _R, _I, _Q = (1 << at for at in range(8))
_BACK = 8
_BITS = np.array([1 << _LETTERS.find(c) if c in _LETTERS else 0 for c in map(chr, range(256))])
# For a log that leaves the history out.
_USUAL_HISTORY = {
    "S0": "S",
    "REJ": "Sr",
    "S1": "ShA",
    "SF": "ShAFf",
    "S2": "ShAF",
    "S3": "ShAf",
    "RSTO": "ShAR",
    "RSTR": "ShAr",
    "RSTOS0": "SR",
    "RSTRH": "hr",
    "SH": "SF",
    "SHR": "hf",
    "OTH": "",
}
_STATES = word_table({state: row for row, state in enumerate(_USUAL_HISTORY)})
_USUAL = np.array([*_USUAL_HISTORY.values()], "S")[:, np.newaxis].view(np.uint8)


@kernel
def state_of(text: Bytes) -> int:
    return look_up(_STATES, word_of(text, 0))


@kernel
def _either(letters: int) -> int:
    return letters | letters << _BACK


@kernel
def _letters(history: Bytes) -> tuple[bool, int, int, int]:
    """Zeek makes the likely client the originator. Whether the other spoke first; and with
    whoever did in upper case, the first letter, the later ones, and those before its last FIN."""
    is_flipped, first, later, before_fin = False, 0, 0, 0
    for at in range(len(history)):
        letter = _BITS[history[at]]
        is_flipped = is_flipped if first else letter >> _BACK != 0
        if is_flipped:
            letter = letter >> _BACK | (letter & 0xFF) << _BACK
        before_fin = later if letter == _F else before_fin
        first, later = first or letter, later | letter if first else 0
    return is_flipped, first, later, before_fin


@kernel
def _tcp_traits(flow: Record, first: int, later: int, before_fin: int) -> int:
    seen, fin_or_refusal = first | later, _F | _R << _BACK
    if first == _S:
        went_on = later & _A != 0 or before_fin & _H << _BACK != 0
    else:
        only_ends = first == _F and not later & ~(fin_or_refusal | _F << _BACK)
        went_on = later & _either(_A | _F) != 0 and not only_ends
    # The history does not say if a FIN had its ACK bit. Probes have no options; most stacks do.
    is_bare = 0 < flow.packets[OUT] * flows.header_bytes(flow) == flow.ip_bytes[OUT]
    is_probe = is_bare and not seen & ~fin_or_refusal and not before_fin & _R << _BACK
    went_on = went_on or seen & _either(_D) != 0
    was_reset, has_end = seen & (_R | _I) << _BACK != 0, seen & _either(_F | _R | _I) != 0
    return (
        layout.OPENS_WITH_SYN * (first == _S)
        | layout.OPENS_AS_REPLY * (first & (_H | _R | _I) != 0)
        | layout.ODD_FLAGS * (first == _Q or is_probe)
        | flows.tcp_outcome(flow, went_on, was_reset, has_end)
    )


@kernel
def complete(flow: Record, numbers: Array, state: int, history: Bytes) -> None:
    """With its totals and traits."""
    is_flipped, first, later, before_fin = _letters(history if len(history) else _USUAL[state])
    for way in range(IN + 1):
        packets, ip_bytes = numbers[cells.PACKETS + way], numbers[cells.IP_BYTES + way]
        payload_bytes = numbers[cells.PAYLOAD_BYTES + way]
        if flow.protocol == TCP:
            # It is worked out from sequence numbers, which a stray packet can make absurd.
            room = max(ip_bytes - packets * flows.header_bytes(flow), 0)
            has_data = (first | later) & _D << _BACK * (way != is_flipped) or not len(history)
            payload_bytes = min(payload_bytes, room) if has_data else 0
        flow.packets[way], flow.ip_bytes[way] = packets, ip_bytes
        flow.wire_bytes[way] = ip_bytes + packets * flows.ETHERNET_BYTES
        flow.payload_bytes[way] = payload_bytes
    only_answers = not first and not flow.packets[OUT] and flow.packets[IN] > 0
    flows.finish(flow, is_flipped or only_answers, _tcp_traits(flow, first, later, before_fin))
