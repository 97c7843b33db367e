"""Numbers as people write them: decimal commas, thousands marks, hexadecimal, gaps."""

import math
import re
import unicodedata
from collections.abc import Iterable

MISSING_WORDS = frozenset(
    ["", "-", "?", "nan", "na", "n/a", "null", "<na>", "(empty)"]
    + [f"#{error}" for error in ("n/a", "div/0!", "value!", "num!", "ref!", "name?", "null!")]
)
_WORDS = {"none": math.nan, "true": 1.0, "false": 0.0, "\N{INFINITY}": math.inf}
_OTHER_MARK = {".": ",", ",": "."}
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_DECIMAL = {
    # Every group of thousands has the same mark: 1 234,567 is not a million.
    mark: re.compile(
        rf"[+-]?(\d*|[1-9]\d{{0,2}}([{other} '])\d{{3}}(\2\d{{3}})*)([{mark}]\d*)?(e[+-]?\d+)?",
        re.IGNORECASE,
    )
    for mark, other in _OTHER_MARK.items()
}
_PLAIN = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_IPV4 = re.compile(r"\d{1,3}(\.\d{1,3}){3}")


class NotANumberError(ValueError):
    pass


def _clean(text: str) -> str:
    return unicodedata.normalize("NFKC", text).strip().casefold().replace("\N{MINUS SIGN}", "-")


def decimal_marks(cells: Iterable[str]) -> str:
    """The decimal marks that these cells prove to be in use: ".", ",", both or neither."""
    found = set()
    for cell in {cell for cell in cells if "." in cell or "," in cell}:
        if "." in found and "," not in cell and cell.count(".") == 1:
            continue
        cell = _clean(cell)
        fits = [mark for mark, pattern in _DECIMAL.items() if pattern.fullmatch(cell)]
        if len(fits) == 1 and not _IPV4.fullmatch(cell):
            found.update(fits)
    return "".join(sorted(found))


def parse_number(text: str, marks: str = "") -> float:
    """`marks` settles whether 1,234 is a fraction or a thousand."""
    text = _clean(text)
    if text in MISSING_WORDS or text in _WORDS:
        return _WORDS.get(text, math.nan)
    if re.fullmatch(r"0x[0-9a-f]{1,16}", text):
        return float(int(text, 16))
    if re.fullmatch(r"[+-]?inf(inity)?", text):
        return float(text)
    if either := _EITHER_WAY.fullmatch(text):
        if len(marks) == 2 or (not marks and either[1] == ","):
            raise NotANumberError(
                "could be a fraction or a thousand; save the file with decimal points and "
                "without thousands marks"
            )
        candidates = marks or "."
    else:
        candidates = "." if _IPV4.fullmatch(text) and marks != "," else ".,"
    for mark in candidates:
        if _DECIMAL[mark].fullmatch(text):
            try:
                return float(re.sub(rf"[{_OTHER_MARK[mark]} ']", "", text).replace(mark, "."))
            except ValueError:
                break
    raise NotANumberError("is not a number; correct the cell, or empty it")


def is_number(text: str) -> bool:
    """Whether it is written as a number, whichever the decimal mark. A gap is not."""
    try:
        return bool(_PLAIN.fullmatch(text)) or not math.isnan(parse_number(text, "."))
    except NotANumberError:
        return False


def is_missing(text: str) -> bool:
    return _clean(text) in MISSING_WORDS
