"""Times as exporters and spreadsheets write them, as microseconds since 1970 in UTC."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date
from enum import Enum, auto

import polars as pl

from vedette.sources.tables.cells import map_distinct

# A number is a time only if it falls in these years, in seconds or a thousandth, millionth or
# billionth of one. Smaller numbers count from a start that the file does not give.
EPOCH_SECONDS = (6e8, 4e9)
EPOCH_UNITS = (1, 1e3, 1e6, 1e9)
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_MONTH = rf"({_MONTHS})[a-z]*\.?"
# Lower-case text that starts with a date or a clock time, whether or not it can be read.
LOOKS_LIKE_TIME = (
    r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?[-/]\d\d?[-/]\d\d"
    r"|\d\d\.\d\d\.\d\d)([ t,]|$)|^(\d{4} )?\d\d?:\d\d:\d\d"
    rf"|^(\w+,? )?(\d\d?[ -]{_MONTH}|{_MONTH} +\d\d?)\b"
)
# 17/07/03 could start with the year too, so a date all in digits needs four for its year.
DATE = (
    r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}"
    rf"|(?:[a-z]+,? )?(?:\d\d?[ -]{_MONTH}[ -]\d\d(?:\d\d)?|{_MONTH} +\d\d?,? \d{{4}}))"
)
_CLOCKS = (
    *(f"{clock}{zone}" for zone in ("", "%#z") for clock in ("%H:%M:%S%.f", "%H:%M")),
    *(f"{clock}%p" for clock in ("%I:%M:%S%.f", "%I:%M")),
)
_CENTURY = 2000
_HALF_DAY_US = 12 * 3600 * 10**6


class Order(Enum):
    DAY_FIRST = auto()
    MONTH_FIRST = auto()


def _readings(text: str) -> dict[Order, date]:
    """The date under each order that makes it a real one."""
    numbers = [int(digits) for digits in re.findall(r"\d+", text)]
    if named := re.search(_MONTHS, text):
        day, year = numbers
        month = _MONTHS.split("|").index(named[0]) + 1
        parts = dict.fromkeys(Order, (year if year > 99 else _CENTURY + year, month, day))
    elif text[:4].isdecimal():
        parts = dict.fromkeys(Order, (numbers[0], numbers[1], numbers[2]))
    else:
        first, second, year = numbers
        parts = {Order.DAY_FIRST: (year, second, first), Order.MONTH_FIRST: (year, first, second)}
    readings = {}
    for order, year_month_day in parts.items():
        with suppress(ValueError):
            readings[order] = date(*year_month_day)
    return readings


def dates_of(texts: pl.Series) -> pl.Series:
    return texts.str.to_lowercase().str.extract(DATE)


def depends_on_order(text: str) -> bool:
    readings = _readings(text)
    return readings.get(Order.DAY_FIRST) != readings.get(Order.MONTH_FIRST)


def proven_order(dates: Iterable[str], recorded: tuple[date, date] | None) -> Order | None:
    """By a day past the 12th. Failing that, by the days of recording, or by dots."""
    hinted = None
    for text in filter(depends_on_order, dates):
        readings = _readings(text)
        if len(readings) == 1:
            return next(iter(readings))
        inside = [
            o for o, day in readings.items() if recorded and recorded[0] <= day <= recorded[1]
        ]
        if len(inside) == 1:
            hinted = hinted or inside[0]
        elif "." in text:  # no country writes the month first with dots
            hinted = hinted or Order.DAY_FIRST
    return hinted


def from_numbers(texts: pl.Series) -> pl.Series:
    number = pl.first().str.replace(",", ".").cast(pl.Float64, strict=False)
    epochs = [
        pl.when((number / unit).is_between(*EPOCH_SECONDS)).then(number * (1e6 / unit))
        for unit in EPOCH_UNITS
    ]
    return texts.to_frame().select(pl.coalesce(epochs).round().cast(pl.Int64)).to_series()


def from_dates(texts: pl.Series, dates: pl.Series, order: Order | None) -> pl.Series:
    """With no `order`, a date that needs one is null. A time with no zone is taken as UTC."""

    def iso(text: str) -> str | None:
        day = _readings(text).get(order or Order.DAY_FIRST)
        return f"{day} " if day and (order or not depends_on_order(text)) else None

    clocks = (
        texts.str.to_lowercase()
        .str.strip_prefix(dates)
        .str.strip_chars_start("t, ")
        .str.replace_many([" ", "utc", "gmt", "z", ","], ["", "", "", "", "."])
        .replace("", "00:00")
    )
    stamps = map_distinct(dates, iso, pl.String) + clocks

    def read(some: pl.Series, clock: str) -> pl.Series:
        return some.str.to_datetime(f"%Y-%m-%d {clock}", strict=False).dt.epoch("us")

    times = pl.repeat(None, len(texts), dtype=pl.Int64, eager=True)
    # A format that fails costs as much as one that fits, so the first row's goes first.
    for clock in sorted(_CLOCKS, key=lambda clock: read(stamps.head(1), clock).null_count()):
        if times.null_count() > stamps.null_count():
            times = times.fill_null(read(stamps, clock))
    return times


def in_working_hours(times: pl.Series, texts: pl.Series, first: date, last: date) -> pl.Series:
    """CIC's sets were recorded by day, and write 15:30 as `7/7/2017 3:30`, with no PM."""
    is_early = texts.str.contains(r"^\d\d?/\d\d?/\d{4} 0?[1-7]:[\d:]+$")
    is_theirs = times.cast(pl.Datetime("us")).dt.date().is_between(first, last)
    return times + (is_early & is_theirs).fill_null(False).cast(pl.Int64) * _HALF_DAY_US
