"""From an Ethernet frame to an automotive model's inputs, in the loop form."""

from functools import reduce
from operator import or_

from vedette.compiler.loops import Expr, Function, Scalar, Storage, const, index, select
from vedette.compiler.target import Target
from vedette.compiler.writer import Writer
from vedette.graph import Array
from vedette.sources.avtp import layout

_BYTES_AT_ONCE = 8
_TAG_AT = layout.SOURCE.stop
_TYPE_AT = _TAG_AT + layout.TAG_BYTES
_LAST_TYPE_AT = _TAG_AT + layout.MOST_TAGS * layout.TAG_BYTES
LONGEST_FRAME_BYTES = layout.HEADER_BYTES + layout.TAG_BYTES


def as_frames(rows: Array) -> list[bytes]:
    """Frames that give these inputs, in each form in turn: one tag, two, none, and cut short."""
    frames = []
    for number, row in enumerate(rows.astype("uint8")):
        frame = row.tobytes()
        addresses, tag, rest = frame[:_TAG_AT], frame[_TAG_AT:_TYPE_AT], frame[_TYPE_AT:]
        forms = (
            frame,
            addresses + layout.TAG_TYPES[1].to_bytes(2) + b"\0\1" + tag + rest,
            frame if any(tag[2:]) else addresses + rest,
            frame.rstrip(b"\0").ljust(layout.STREAM_ID.stop, b"\0"),
        )
        frames.append(forms[number % len(forms)])
    return frames


def lower_read_frame(target: Target) -> Function:
    """`read_frame(frame, length, input, is_stream)`.

    The input has one VLAN tag, the innermost or one of zeros, and zeros past the frame's end.
    """
    code = Writer("read_frame")
    frame = code.buffer_parameter("frame", Scalar.U8, Storage.INPUT)
    length = code.index_parameter("length")
    result = code.buffer_parameter("input", Scalar.U8, Storage.OUTPUT)
    is_stream = code.buffer_parameter("is_stream", Scalar.I32, Storage.OUTPUT)
    zero = const(0, Scalar.U8)

    def copy(source: Expr, destination: int, count: int) -> None:
        lanes = _BYTES_AT_ONCE if target.lanes > 1 else 1
        if lanes > 1:
            for offset in sorted({*range(0, count - lanes, lanes), count - lanes}):
                code.store(result, destination + offset, frame.load(source + offset, lanes))
        else:
            with code.loop("byte", count) as byte_at:
                code.store(result, byte_at + destination, frame.load(source + byte_at))

    at = code.let("type_at", index(_TAG_AT))
    has_stream_id = at + (layout.STREAM_ID.stop - _TYPE_AT) <= length
    kind = code.let("type", index(0))
    goes_on = code.let("goes_on", has_stream_id)
    with code.repeat_while(goes_on):
        code.set(kind, index(frame.load(at)) * 256 + index(frame.load(at + 1)))
        is_tag = code.let("is_tag", reduce(or_, map(kind.eq, layout.TAG_TYPES)))
        code.set(at, select(is_tag, at + layout.TAG_BYTES, at))
        code.set(goes_on, is_tag & has_stream_id & (at <= _LAST_TYPE_AT))

    code.store(is_stream, 0, const(0, Scalar.I32))
    with code.when(kind.eq(layout.ETHER_TYPE)):
        copy(index(0), 0, _TAG_AT)
        for offset, byte in enumerate(layout.VLAN_TYPE.to_bytes(2)):
            code.store(result, _TAG_AT + offset, const(byte, Scalar.U8))
            code.store(result, _TAG_AT + 2 + offset, zero)
            with code.when(at > _TAG_AT):
                code.store(result, _TAG_AT + 2 + offset, frame.load(at + offset - 2))
        rest = layout.HEADER_BYTES - _TYPE_AT
        with code.when(at + rest <= length):
            copy(at, _TYPE_AT, rest)
        with code.otherwise(), code.loop("byte", rest) as byte_at:
            code.store(result, byte_at + _TYPE_AT, zero)
            with code.when(at + byte_at < length):
                code.store(result, byte_at + _TYPE_AT, frame.load(at + byte_at))
        subtype, version = result.load(layout.SUBTYPE), result.load(layout.FLAGS) & layout.VERSION
        is_plain_stream = (subtype < layout.FIRST_CONTROL) & ~subtype.eq(layout.ENCRYPTED)
        code.store(is_stream, 0, (is_plain_stream & version.eq(0)).cast(Scalar.I32))
    return code.function
