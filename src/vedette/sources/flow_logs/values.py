"""The numbers, times and addresses in a log, from their text."""

import math

import numpy as np

from vedette.compiler.native import kernel
from vedette.sources.network.layout import SECOND_US
from vedette.sources.packets.layout import IPV4_MAPPED, Bytes

UNREADABLE = -1
_MOST = 2**53
_LATEST_S = 10**10  # the year 2286. Larger numbers are milliseconds, which Zeek can write.
_DOT, _COLON, _PLUS, _MINUS, _LOWER_E, _UPPER_E, _UTC = b".:+-eEZ"
_DIGITS = np.array(["0123456789abcdef".find(chr(byte).lower()) % 256 for byte in range(256)])
_MONTHS = np.arange("1970-01", "2287-01", dtype="datetime64[M]")
_FIRST_DAYS = _MONTHS.astype("datetime64[D]").astype(np.int32)
_DATE_BYTES = len("2026-01-02T03:04:05")
_IPV6_GROUPS = 8


@kernel
def integer(text: Bytes, base: int) -> int:
    number = 0 if len(text) else UNREADABLE
    for at in range(len(text)):
        number = number * base + _DIGITS[text[at]]
        if _DIGITS[text[at]] >= base or number > _MOST:
            return UNREADABLE
    return number


@kernel
def _signed(text: Bytes) -> tuple[int, Bytes]:
    has_sign = len(text) > 0 and text[0] in (_PLUS, _MINUS)
    return -1 if has_sign and text[0] == _MINUS else 1, text[int(has_sign) :]


@kernel
def decimal(text: Bytes) -> float:
    """NaN if it is none."""
    sign, text = _signed(text)
    at, number, digits, whole_digits = 0, 0.0, 0, -1
    while at < len(text) and (_DIGITS[text[at]] < 10 or (text[at] == _DOT and whole_digits < 0)):
        if text[at] == _DOT:
            whole_digits = digits
        else:
            number, digits = number * 10 + _DIGITS[text[at]], digits + 1
        at += 1
    power = 0 if whole_digits < 0 else whole_digits - digits
    if at < len(text):
        exponent_sign, exponent_text = _signed(text[at + 1 :])
        exponent = integer(exponent_text, 10)
        if text[at] not in (_LOWER_E, _UPPER_E) or exponent == UNREADABLE:
            return math.nan
        power += exponent_sign * exponent
    scale = 1.0
    for _ in range(min(abs(power), 400)):  # past this it is infinite
        scale *= 10
    return sign * (number * scale if power > 0 else number / scale) if digits else math.nan


@kernel
def microseconds(seconds: float) -> int:
    return int(seconds * SECOND_US + 0.5) if 0 <= seconds <= _LATEST_S else UNREADABLE


@kernel
def _two_digits(text: Bytes, at: int, most: int) -> float:
    number = integer(text[at : at + 2], 10)
    return number if 0 <= number <= most and at + 2 <= len(text) else math.nan


@kernel
def _zone_s(zone: Bytes) -> float:
    """Nothing, Z, +01, +0100 or +01:00."""
    if not len(zone) or (len(zone) == 1 and zone[0] == _UTC):
        return 0
    sign, digits = _signed(zone)
    if len(digits) == len(zone) or len(digits) not in (2, 4, 5):
        return math.nan
    minutes = _two_digits(digits, len(digits) - 2, 59) if len(digits) > 2 else 0
    return sign * 60 * (60 * _two_digits(digits, 0, 23) + minutes)


@kernel
def _iso_time_us(text: Bytes) -> int:
    month = (integer(text[:4], 10) - 1970) * 12 + integer(text[5:7], 10) - 1
    if not (0 <= month < len(_FIRST_DAYS) - 1 and _two_digits(text, 5, 12) > 0):
        return UNREADABLE
    day = _two_digits(text, 8, _FIRST_DAYS[month + 1] - _FIRST_DAYS[month])
    hours = 24 * (_FIRST_DAYS[month] + day - 1) + _two_digits(text, 11, 23)
    seconds = 60 * (60 * hours + _two_digits(text, 14, 59)) + _two_digits(text, 17, 60)
    at, fraction_us, digit_us = _DATE_BYTES, 0, SECOND_US
    if at < len(text) and text[at] == _DOT:
        at += 1
        while at < len(text) and _DIGITS[text[at]] < 10:
            digit_us //= 10
            at, fraction_us = at + 1, fraction_us + digit_us * _DIGITS[text[at]]
    seconds -= _zone_s(text[at:])
    return int(seconds) * SECOND_US + fraction_us if day > 0 and seconds >= 0 else UNREADABLE


@kernel
def time_us(text: Bytes) -> int:
    """From seconds or milliseconds since 1970, or ISO 8601."""
    if len(text) >= _DATE_BYTES and text[4] == text[7] == _MINUS:
        return _iso_time_us(text)
    number = decimal(text)
    return microseconds(number if number <= _LATEST_S else number / 1000)


@kernel
def _ipv4(text: Bytes) -> int:
    address = octets = start = 0
    for end in range(len(text) + 1):
        if end == len(text) or text[end] == _DOT:
            octet = integer(text[start:end], 10)
            if not 0 <= octet <= 0xFF:
                return UNREADABLE
            address, octets, start = address << 8 | octet, octets + 1, end + 1
    return address if octets == 4 else UNREADABLE


@kernel
def _ipv6(text: Bytes) -> tuple[bool, int, int]:
    """Groups are shifted in from the right. A :: stands for those that are missing."""
    missing, is_dotted = _IPV6_GROUPS, False  # the last two groups may be written as IPv4
    for at in range(len(text)):
        missing -= text[at] != _COLON and (at == 0 or text[at - 1] == _COLON)
        is_dotted |= text[at] == _DOT
    missing -= is_dotted
    high = low = start = 0
    for end in range(len(text) + 1):
        if end < len(text) and text[end] != _COLON:
            continue
        value, groups = UNREADABLE, 0
        if is_dotted and end == len(text):
            value, groups = _ipv4(text[start:end]), 2
        elif 0 < end - start <= 4:
            value, groups = integer(text[start:end], 16), 1
        elif 0 < start == end < len(text) and missing > 0:
            value, groups, missing = 0, missing, 0
        elif start == end and len(text) > 1 and end in (0, len(text)):
            value = 0 if text[end - 2 if end else 1] == _COLON else UNREADABLE  # half of a ::
        if value == UNREADABLE:
            return False, 0, 0
        for _ in range(groups):
            high, low = high << 16 | low >> 48 & 0xFFFF, low << 16
        low, start = low | value, end + 1
    return missing == 0, high, low


@kernel
def address(text: Bytes) -> tuple[bool, int, int]:
    """Whether it is one, and its two words."""
    ipv4 = _ipv4(text)
    return _ipv6(text) if ipv4 == UNREADABLE else (True, 0, IPV4_MAPPED | ipv4)
