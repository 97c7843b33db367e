"""Thrift's compact protocol, as far as a Parquet footer uses it."""

from typing import IO, Any

_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _SET, _MAP, _STRUCT = range(1, 13)
_FIXED_BYTES = {_TRUE: 0, _FALSE: 0, _BYTE: 1, _DOUBLE: 8}  # a boolean field's type is its value
_LONG_LIST = 15  # in place of a count: the real one follows


def read_struct(data: IO[bytes]) -> dict[int, Any]:
    """Its fields by number. Damage raises TypeError, KeyError or RecursionError."""
    fields, number = {}, 0
    while header := ord(data.read(1)):
        step, kind = divmod(header, 16)
        number = number + step if step else _read_value(data, _I16)
        fields[number] = _read_value(data, kind)
    return fields


def _read_value(data: IO[bytes], kind: int) -> Any:
    if kind == _STRUCT:
        return read_struct(data)
    if kind in (_I16, _I32, _I64):
        return _read_varint(data) >> 1  # drops the sign: sizes and counts have none
    if kind in (_LIST, _SET):
        count, item_kind = divmod(ord(data.read(1)), 16)
        if count == _LONG_LIST:
            count = _read_varint(data)
        # In a list, a boolean takes a byte.
        return [_read_value(data, max(item_kind, _BYTE)) for _ in range(count)]
    return data.read(_read_varint(data) if kind == _BINARY else _FIXED_BYTES[kind])


def _read_varint(data: IO[bytes]) -> int:
    more, low = divmod(ord(data.read(1)), 128)
    return low + (_read_varint(data) << 7 if more else 0)
