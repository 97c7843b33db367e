"""Sizes, times and rates as people type and read them."""

import math
import re

from vedette.errors import UsageError

_BYTES = {"": 1, "b": 1} | {
    prefix + suffix: 1024**power
    for power, prefix in enumerate("kmg", start=1)
    for suffix in ("", "b", "ib")
}
_SECONDS = {"ns": 1e-9, "us": 1e-6, "\N{GREEK SMALL LETTER MU}s": 1e-6, "ms": 1e-3, "s": 1.0}


def _parse(value: str | float, units: dict[str, float], what: str, example: str) -> float:
    amount = value
    if isinstance(value, str):
        found = re.fullmatch(r"\s*(\d+\.?\d*(?:e-?\d+)?|\.\d+)\s*(\S*)\s*", value.casefold())
        amount = float(found[1]) * units[found[2]] if found and found[2] in units else -1
    if not 0 <= float(amount) < float("inf"):
        raise UsageError(f"{value!r} is not a {what}; write it like {example}")
    return float(amount)


def parse_size(value: str | int) -> int:
    """Bytes. A KB is 1,024 bytes, as on a microcontroller's data sheet."""
    return int(_parse(value, dict(_BYTES), "size", "64KB"))


def parse_seconds(value: str | float) -> float:
    return _parse(value, _SECONDS, "time", "500ns or 1us")


def parse_share(value: str | float) -> float:
    share = _parse(value, {"": 1.0, "%": 0.01}, "rate", "1% or 0.01")
    if share >= 1:
        raise UsageError(f"a rate must be below 100%, not {value!r}; write it like 1% or 0.01")
    return share


def format_size(size_bytes: int) -> str:
    """Kilobytes round up, so that a budget of the size shown is enough."""
    if size_bytes < 1024**2:
        return f"{math.ceil(size_bytes / 102.4) / 10:.1f} KB"
    return f"{size_bytes / 1024**2:.1f} MB"


def format_seconds(seconds: float) -> str:
    for unit in ("s", "ms", "us"):
        if seconds >= _SECONDS[unit]:
            return f"{seconds / _SECONDS[unit]:,.2f} {unit}"
    return f"{seconds * 1e9:.1f} ns"
