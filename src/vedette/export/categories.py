"""From a category's text to its index, in the loop form. It reads text as the table reader does."""

import numpy as np

from vedette.compiler.loops import (
    Buffer,
    Comment,
    Expr,
    Function,
    Scalar,
    Storage,
    const,
    index,
    select,
)
from vedette.compiler.writer import Writer
from vedette.graph import Detector
from vedette.sources.tables.meanings import describe_inputs
from vedette.sources.tables.numbers import MISSING_WORDS

_UNSEEN = -1


def _between(character: Expr, first: str, last: str) -> Expr:
    return (character >= ord(first)) & (character <= ord(last))


def _is_space(character: Expr) -> Expr:
    return character.eq(ord(" ")) | _between(character, "\t", "\r")


def _trimmed(code: Writer, text: Buffer) -> tuple[Expr, Expr]:
    """Where the text starts and ends, less outer spaces and the zeros that end a decimal."""

    def after_digits(name: str, first: Expr) -> Expr:
        at = code.let(name, first)
        with code.repeat_while(_between(text.load(at), "0", "9")):
            code.set(at, at + 1)
        return at

    start = code.let("start", index(0))
    with code.repeat_while(_is_space(text.load(start))):
        code.set(start, start + 1)
    end, at = code.let("end", start), code.let("at", start)
    with code.repeat_while(~text.load(at).eq(0)):
        code.set(end, select(_is_space(text.load(at)), end, at + 1))
        code.set(at, at + 1)
    digits = code.let("digits", start + index(text.load(start).eq(ord("-"))))
    point = after_digits("point", digits)
    with (
        code.when((point > digits) & text.load(point).eq(ord("."))),
        code.when(after_digits("rest", point + 1).eq(end)),
    ):
        with code.repeat_while(text.load(end - 1).eq(ord("0"))):
            code.set(end, end - 1)
        code.set(end, end - index(text.load(end - 1).eq(ord("."))))
    return start, end


def lower_category(detector: Detector) -> Function:
    """`category_of(input, text, value)`. The text ends with a NUL."""
    inputs = describe_inputs(detector)
    every_input, has_categories = len(inputs), any(e.vocabulary is not None for e in inputs)
    # The last match counts, since a model may know a word for a missing value as a category.
    entries = [(every_input, w, np.nan) for w in sorted(MISSING_WORDS) if has_categories or not w]
    for position, entry in enumerate(inputs):
        known = entry.aliases | {text: at for at, text in enumerate(entry.vocabulary or ())}
        entries += [(position, text, at) for text, at in known.items()]
    encoded = [text.encode() for _, text, _ in entries]

    code = Writer("category_of")
    wanted = code.index_parameter("input")
    text = code.buffer_parameter("text", Scalar.U8, Storage.INPUT)
    result = code.buffer_parameter("value", Scalar.F32, Storage.OUTPUT)
    owners = code.indices("category_inputs", np.array([owner for owner, _, _ in entries]))
    values = code.constant("category_values", np.array([at for *_, at in entries], np.float32))
    starts = code.indices("category_starts", np.cumsum([0, *map(len, encoded)]))
    letters = code.constant("category_letters", np.frombuffer(b"".join(encoded) + b"\0", np.uint8))

    code.emit(Comment("leave out outer spaces, and the zeros that end a decimal"))
    start, end = _trimmed(code, text)
    code.store(result, 0, const(_UNSEEN, Scalar.F32))
    with code.loop("entry", len(entries)) as number:
        owner = code.let("owner", index(owners.load(number)))
        first = code.let("first", index(starts.load(number)))
        length = code.let("length", index(starts.load(number + 1)) - first)
        with code.when((owner.eq(wanted) | owner.eq(every_input)) & length.eq(end - start)):
            matches = code.let("matches", index(0))
            with code.loop("at", length) as at:
                given = code.let("given", index(text.load(start + at)))
                lower = select(_between(given, "A", "Z"), given + (ord("a") - ord("A")), given)
                code.set(matches, matches + index(lower.eq(index(letters.load(first + at)))))
            with code.when(matches.eq(length)):
                code.store(result, 0, values.load(number))
    return code.function
