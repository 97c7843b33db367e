"""When two labels are one class, and which classes are harmless."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache

from vedette.console import listing
from vedette.errors import VedetteError
from vedette.graph import Detector
from vedette.graph.detector import MAX_CLASSES

BENIGN, ATTACK = "benign", "attack"
_BENIGN_WORDS = re.compile(
    r"(benign|normal|legit|legitimate|harmless|clean|background|genuine)"
    r" ?(traffic|flows?|operation|activity|behaviou?r|data|state)?"
    r"|(no|non|not) ?(attack|malicious|anomaly|intrusion)|safe|good|ok|none"
)
_ASKS_IF_BENIGN = re.compile(r"(is ?)?(benign|normal|legit|legitimate|clean|safe)( flag)?")
# Labels that answer "is it an attack?", harmless one first.
_NO_AND_YES = (("0", "1"), ("false", "true"), ("no", "yes"), ("f", "t"), ("n", "y"))
# The dash in CIC-IDS2017's labels turns up as U+FFFD, as a control character, or not at all.
_WORD_BREAK = re.compile(r"(?<=\w)[\s_\-\x96\u2010-\u2015\ufffd]+(?=\w)")


def plain_text(text: str) -> str:
    """One spelling for text that reads the same; 80, 80.0 and 8e1 are one value too."""
    text = unicodedata.normalize("NFKC", text).strip().strip("\0\ufeff")
    if re.fullmatch(r"[+-]?\d+\.\d*(e[+-]?\d+)?|[+-]?\d+e[+-]\d+", text, re.IGNORECASE):
        number = float(text)
        if math.isfinite(number):
            return str(int(number)) if number.is_integer() else repr(number)
    return text


@lru_cache(4096)
def class_key(label: str) -> str:
    return _WORD_BREAK.sub(" ", plain_text(label).casefold()).rstrip(".")


def is_benign_word(label: str) -> bool:
    return bool(_BENIGN_WORDS.fullmatch(class_key(label)))


def guess_benign(classes: Sequence[str], column: str = "") -> tuple[str, ...]:
    """The classes whose names say they are harmless. With 0, 1, 2, nothing says so.

    Yes and no answer "is it an attack?", unless the `column` asks the opposite, as is_benign does.
    """
    if named := tuple(filter(is_benign_word, classes)):
        return named
    keys = {class_key(name): name for name in classes}
    for no, yes in _NO_AND_YES:
        harmless = yes if _ASKS_IF_BENIGN.fullmatch(class_key(column)) else no
        if harmless in keys and set(keys) <= {no, yes}:
            return (keys[harmless],)
    return ()


def may_be_benign(label: str, asked: Iterable[str], column: str = "") -> bool:
    return class_key(label) in map(class_key, asked) or bool(guess_benign([label], column))


def choose_benign(
    classes: Sequence[str], asked: Iterable[str], column: str = ""
) -> tuple[str, ...]:
    keys = {class_key(name): name for name in classes}
    if unknown := [name for name in asked if class_key(name) not in keys]:
        raise VedetteError(f"there is no class {unknown[0]!r}; the classes are {listing(classes)}")
    chosen = tuple(dict.fromkeys(keys[class_key(name)] for name in asked))
    return chosen or guess_benign(classes, column)


def too_many_classes(where: str, names: Iterable[str]) -> VedetteError:
    return VedetteError(
        f"{where}: the label has over {MAX_CLASSES} classes, such as {listing(names, 5)}; "
        "name the right column with --label, or merge some in the file"
    )


def require_benign_class(model: Detector) -> None:
    if not model.benign:
        raise VedetteError("the model has no benign class; convert it again with benign=...")


def benign_labels(model: Detector) -> list[str]:
    """The labels that were benign in the model's training data, merged ones included."""
    stored = model.card.get("benign_labels")
    return [*model.benign, *map(str, stored if isinstance(stored, list) else ())]
