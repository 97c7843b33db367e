"""The values in a log, from text. What cannot be read is null."""

import re
from contextlib import suppress

import polars as pl

from vedette.sources.packets.layout import ICMP, ICMPV6, IPV4_MAPPED, TCP
from vedette.sources.places import address_words, protocol_number
from vedette.sources.tables.cells import map_distinct
from vedette.sources.tables.times import dates_of, from_dates

_LATEST_S = 10**10  # the year 2286. Larger numbers are milliseconds, which Zeek can write.
_MOST = 1 << 53
_UNNAMED_PROTOCOL = 255
_PROTOCOL_NAME = re.compile(r"[\w+/-]+(\.\d+)?", re.ASCII)  # as IANA's are: PIM, A/N, AX.25
_IPV4_HEADER, _IPV6_HEADER, _TCP_HEADER, _UDP_OR_ICMP_HEADER = 20, 40, 20, 8


def within(number: pl.Expr, most: float) -> pl.Expr:
    return pl.when(number.is_between(0, most)).then(number)


def count(name: str) -> pl.Expr:
    """Zero where it is unset."""
    return within(pl.col(name).fill_null("0").cast(pl.Int64, strict=False), _MOST)


def port(name: str) -> pl.Expr:
    return pl.col(name).fill_null("0").cast(pl.UInt16, strict=False).cast(pl.Int32)


def microseconds(seconds: pl.Expr) -> pl.Expr:
    return (within(seconds, _LATEST_S) * 1e6).round().cast(pl.Int64)


def times_us(texts: pl.Series) -> pl.Series:
    number = pl.first().cast(pl.Float64, strict=False)
    epoch = pl.coalesce(microseconds(number), microseconds(number / 1000))
    found = texts.to_frame().select(epoch).to_series()
    if found.has_nulls():
        iso = texts.str.to_datetime("%Y-%m-%dT%H:%M:%S%.f%#z", time_unit="us", strict=False)
        found = found.fill_null(iso.dt.epoch("us"))
    if found.has_nulls():
        rest = texts.set(found.is_not_null(), None)
        found = found.fill_null(from_dates(rest, dates_of(rest), None))
    return found.to_frame().select(within(pl.first(), _LATEST_S * 10**6)).to_series()


def addresses(texts: pl.Series, end: str) -> list[pl.Series]:
    """The columns `end`_high and `end`_low."""
    octets = texts.str.splitn(".", 4).struct.unnest().cast(pl.UInt8, strict=False).cast(pl.Int64)
    low = octets.fold(lambda number, octet: number * 256 + octet) + IPV4_MAPPED
    high = low * 0
    if low.has_nulls():
        highs, lows = {}, {}
        for text in texts.filter(low.is_null()).drop_nulls().unique():
            with suppress(ValueError):
                highs[text], lows[text] = address_words(text)
        high = high.fill_null(texts.replace_strict(highs, default=None, return_dtype=pl.Int64))
        low = low.fill_null(texts.replace_strict(lows, default=None, return_dtype=pl.Int64))
    return [high.alias(f"{end}_high"), low.alias(f"{end}_low")]


def protocols(texts: pl.Series) -> pl.Series:
    def number(text: str) -> int | None:
        with suppress(ValueError):
            return min(protocol_number(text.strip()), _UNNAMED_PROTOCOL)
        return _UNNAMED_PROTOCOL if _PROTOCOL_NAME.fullmatch(text) else None

    return map_distinct(texts, number, pl.Int32)


IS_TCP = pl.col("protocol") == TCP
IS_ICMP = pl.col("protocol").is_in([ICMP, ICMPV6])
IS_IPV4 = (pl.col("src_high") == 0) & (pl.col("src_low") // 2**32 == IPV4_MAPPED >> 32)
_IP_BYTES = pl.when(IS_IPV4).then(_IPV4_HEADER).otherwise(_IPV6_HEADER)
_TRANSPORT_BYTES = pl.when(IS_TCP).then(_TCP_HEADER).otherwise(_UDP_OR_ICMP_HEADER)
HEADER_BYTES = _IP_BYTES + _TRANSPORT_BYTES  # of a packet with no options
