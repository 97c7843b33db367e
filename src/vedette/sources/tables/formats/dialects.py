"""The delimited formats that declare their columns: ARFF, and Zeek logs."""

import re

from vedette.errors import VedetteError
from vedette.sources.tables.formats.delimited import Dialect
from vedette.sources.tables.formats.text import Text

_ZEEK_HEADER_LINES = 60
_ARFF_ATTRIBUTE = re.compile(r"""\s*@attribute\s+(?:'([^']*)'|"([^"]*)"|(\S+))""", re.IGNORECASE)
# IoT-23 added its two label fields with three spaces in place of a tab.
_IOT23_SEPARATOR = "   "


def _without_comments(data: bytes, mark: bytes) -> bytes:
    if mark not in data:
        return data
    return re.sub(b"\n" + mark + b".*", b"\n", b"\n" + data)[1:]


def is_arff(text: Text) -> bool:
    lines = (line.strip() for line in text.head)
    first = next((line for line in lines if line and not line.startswith("%")), "")
    return first.lower().startswith("@relation")


def arff_dialect(text: Text) -> Dialect:
    marks = (n for n, line in enumerate(text.head, 1) if line.strip().lower() == "@data")
    start = next(marks, 0)
    matches = map(_ARFF_ATTRIBUTE.match, text.head[:start])
    names = tuple(found[1] or found[2] or found[3] or "" for found in matches if found)
    if not names:
        raise VedetteError(
            f"{text.stream.name}: the ARFF header has no @attribute or no @data line"
        )
    body = [line for line in text.head[start:] if not line.startswith("%")]
    if any(line.startswith("{") for line in body):
        raise VedetteError(f"{text.stream.name}: is sparse ARFF; save it as plain ARFF or CSV")
    quote = '"' if any('"' in line for line in body) else "'"
    separator = "," if any("," in line for line in body) else "\t"
    return Dialect(
        separator, start, names, len(names), quote, lambda data: _without_comments(data, b"%")
    )


def is_zeek(text: Text) -> bool:
    return any(line.startswith("#fields") for line in text.head[:_ZEEK_HEADER_LINES])


def zeek_dialect(text: Text) -> Dialect:
    line, fields = next(
        entry for entry in enumerate(text.head, 1) if entry[1].startswith("#fields")
    )
    separator = fields.removeprefix("#fields")[:1] or "\t"
    spaced = _IOT23_SEPARATOR in fields
    names = tuple(fields.replace(_IOT23_SEPARATOR, separator).split(separator)[1:])

    def prepare(data: bytes) -> bytes:
        headers = re.findall(rb"(?m)^#fields[^\r\n]*", data) if b"#" in data else []
        if any(header != fields.encode() for header in headers):
            raise VedetteError(f"{text.stream.name}: joins Zeek logs with different #fields")
        data = _without_comments(data, b"#")
        return data.replace(_IOT23_SEPARATOR.encode(), separator.encode()) if spaced else data

    return Dialect(separator, line, names, len(names), None, prepare)
