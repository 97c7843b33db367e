"""The columns that say where and when a flow was seen."""

import re

import polars as pl

from vedette.sources.tables.cells import as_text, category_key, map_distinct
from vedette.sources.tables.numbers import NotANumberError, parse_number
from vedette.sources.tables.table import Column, Table, column_key

_SOURCE = r"(ipv[46]_|l4_|ip_|tcp_|udp_)?(s|src|source|orig|client)_?"
_DESTINATION = r"(ipv[46]_|l4_|ip_|tcp_|udp_)?(d|ds|dst|dest|destination|resp|server)_?"
_ADDRESS = r"(ip|addr|address|ip_?addr|ip_?address|host)"
NAMES = {
    "time_us": r"ts|s?time|(flow_)?start(_?time)?|time_?stamp|date_?time|frame_time(_epoch)?",
    "src_ip": rf"{_SOURCE}{_ADDRESS}|id_orig_h|ip_src|src|source",
    "src_port": rf"{_SOURCE}port|id_orig_p",
    "dst_ip": rf"{_DESTINATION}{_ADDRESS}|id_resp_h|ip_dst|dst|destination",
    "dst_port": rf"{_DESTINATION}port",
    "protocol": r"proto|protocol",
}
IP_ADDRESS = (
    r"^(\d{1,3}(\.\d{1,3}){3}|[0-9a-fA-F:]*::[0-9a-fA-F:.]*"
    r"|([0-9a-fA-F]{1,4}:){7}[0-9a-fA-F]{1,4})$"
)
_ISO_FORMATS = ("%Y-%m-%d %H:%M:%S%.f%#z", "%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%d %H:%M", "%Y-%m-%d")
_DAY_FIRST_FORMATS = ("%d-%m-%Y %I:%M:%S %p", "%d-%m-%Y %H:%M:%S%.f", "%d-%m-%Y %H:%M")
# A number is a time only if it falls in these years, in seconds or a thousandth, millionth or
# billionth of one. Smaller numbers count from a start that the file does not give.
EPOCH_SECONDS = (6e8, 4e9)
EPOCH_UNITS = (1, 1e3, 1e6, 1e9)


def context_columns(table: Table) -> dict[str, Column]:
    return {
        field: column
        for field, pattern in NAMES.items()
        for column in reversed(table.columns)
        if re.fullmatch(pattern, column_key(column.name))
    }


def parse_context(table: Table, cells: dict[str, pl.Series], rows: int) -> pl.DataFrame:
    """Context only describes an alert, so a value that cannot be read is left empty."""
    empty = pl.repeat(None, rows, dtype=pl.String, eager=True)
    texts = {field: as_text(cells.get(field, empty)).str.strip_chars() for field in NAMES}
    columns = context_columns(table)
    protocols = columns["protocol"].recode if "protocol" in columns else {}
    return pl.DataFrame(
        {
            "time_us": _times(texts["time_us"], bool(table.profile and table.profile.day_first)),
            "src_ip": _addresses(texts["src_ip"]),
            "src_port": _ports(texts["src_port"]),
            "dst_ip": _addresses(texts["dst_ip"]),
            "dst_port": _ports(texts["dst_port"]),
            "protocol": map_distinct(
                texts["protocol"], lambda text: category_key(text, protocols), pl.String
            ),
        }
    )


def _addresses(texts: pl.Series) -> pl.Series:
    return texts.str.extract(IP_ADDRESS).str.to_lowercase()


def _ports(texts: pl.Series) -> pl.Series:
    def parse(text: str) -> float | None:
        try:
            return parse_number(text)
        except NotANumberError:
            return None

    numbers = texts.cast(pl.Float64, strict=False)
    numbers = numbers.fill_null(
        map_distinct(texts.set(numbers.is_not_null(), None), parse, pl.Float64)
    )
    return numbers.cast(pl.UInt16, strict=False)


def _times(texts: pl.Series, day_first: bool) -> pl.Series:
    """A time with no zone is taken as UTC. 01/02/2024 is read only where the order is known."""
    number = pl.first().str.replace(",", ".").cast(pl.Float64, strict=False)
    epochs = [
        pl.when((number / unit).is_between(*EPOCH_SECONDS)).then(number * (1e6 / unit))
        for unit in EPOCH_UNITS
    ]
    times = texts.to_frame().select(pl.coalesce(epochs).round().cast(pl.Int64)).to_series()
    if times.null_count() > texts.null_count():
        dashed = texts.str.replace_all("/", "-").str.replace(r"(\d)T(\d)", "$1 $2")
        year_first = dashed.str.contains(r"^\d{4}-")
        for format_ in _ISO_FORMATS + _DAY_FIRST_FORMATS * day_first:
            candidates = dashed.set(year_first != format_.startswith("%Y"), None)
            times = times.fill_null(
                candidates.str.to_datetime(format_, strict=False).dt.epoch("us")
            )
    return times
