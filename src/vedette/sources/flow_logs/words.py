"""Names looked up in native code. Case and separators do not count: id.orig_h is ID_ORIG_H."""

from collections.abc import Mapping
from itertools import count
from string import ascii_lowercase, digits

import numpy as np

from vedette.compiler.native import kernel
from vedette.graph import Array
from vedette.sources.packets.layout import Bytes

NO_WORD = UNKNOWN = -1
_ALPHABET = f"{digits}{ascii_lowercase}+/"
_BASE, _SEPARATOR, _MASK = len(_ALPHABET) + 1, 0, 2**56 - 1
_CODES = np.array([_ALPHABET.find(chr(byte).lower()) + 1 or NO_WORD for byte in range(256)])
_CODES[[*b"._-:\\"]] = _SEPARATOR


@kernel
def word_of(text: Bytes, start: int) -> int:
    """A number for the text. `start` is 0, or the word of what comes before it."""
    word = start
    for at in range(len(text)):
        code = _CODES[text[at]]
        if code == NO_WORD:
            return NO_WORD
        if code != _SEPARATOR:
            word = (word * _BASE + code) & _MASK
    return word


def word(name: bytes) -> int:
    return int(word_of(np.frombuffer(name, np.uint8), 0))


def word_table(values: Mapping[str, int]) -> Array:
    """The smallest in which each word has a row of its own."""
    words = {word(name.encode()): value for name, value in values.items()}
    size = next(n for n in count(len(words)) if len({each % n for each in words}) == len(words))
    table = np.full((size, 2), UNKNOWN)
    for each, value in words.items():
        table[each % size] = each, value
    return table


@kernel
def look_up(table: Array, word: int) -> int:
    row = word % len(table)
    return table[row, 1] if table[row, 0] == word else UNKNOWN
