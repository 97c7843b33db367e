"""Numbers as a reader wants them. Rounding never makes a share look like all or nothing."""

import math

MISSING = "\N{EN DASH}"
TIMES = "\N{MULTIPLICATION SIGN}"


def significant(value: float, digits: int = 2) -> str:
    """With no exponent and no trailing zeros. Whole digits are all kept."""
    places = max(0, digits - 1 - math.floor(math.log10(abs(value)))) if value else 0
    text = f"{value:,.{places}f}"
    return text.rstrip("0").rstrip(".") if places else text


def percent(share: float | None, places: int = 1) -> str:
    if share is None or math.isnan(share):
        return MISSING
    from_end = 100 * min(share, 1 - share)
    if from_end < 1e-7:
        return f"{share:.0%}"
    return f"{share:.{max(places, -math.floor(math.log10(from_end)))}%}"


def round_percent(share: float) -> str:
    """For a share that was chosen rather than measured, such as a tick or a ceiling."""
    return significant(100 * share, 8) + "%"


def percent_range(interval: tuple[float, float], places: int = 1) -> str:
    return " to ".join(percent(end, places) for end in interval)


def points(difference: float) -> str:
    amount = significant(100 * abs(difference))
    return f"{amount} point" + ("" if amount == "1" else "s")


def round_count_for(share: float) -> int:
    """A number of records in which this share is at least one record."""
    return 10 ** max(3, math.ceil(-math.log10(share)))
