"""Which categories a model keeps."""

import numpy as np

from vedette.console import log
from vedette.graph import Input
from vedette.sources import Dataset

MAX_CATEGORIES = 2_000
_SHARE_OF_SIZE = 0.4
_BYTES_OF_QUOTES = 5  # as the file's header escapes them
_MOST_PARTED_ONE_BY_ONE = 150
_ROWS_OF_DOUBT = 5  # so that a category of a few rows stays near the middle


def trim_vocabularies(data: Dataset, size_bytes: int | None = None, min_rows: int = 2) -> Dataset:
    """Very rare categories become unseen, which gives a model something to learn that from. So do
    the rarest of the rest, if there is no room for their names.

    They run from rare to common, so a tree also takes an unseen one (-1) as the rarest.
    """
    found = []
    for column, entry in enumerate(data.inputs):
        if entry.vocabulary is not None:
            codes = data.features[:, column]
            counts = np.bincount(codes[codes >= 0].astype(int), minlength=len(entry.vocabulary))
            each = zip(counts.tolist(), entry.vocabulary, strict=True)
            found += [(count, text, column) for count, text in each if count >= min_rows]
    found.sort(reverse=True)
    kept = found[:MAX_CATEGORIES]
    if size_bytes is not None:
        sizes = np.cumsum([len(ascii(text)) + _BYTES_OF_QUOTES - 2 for _, text, _ in kept])
        kept = kept[: np.searchsorted(sizes, _SHARE_OF_SIZE * size_bytes)]
    if len(kept) < len(found):
        log.info("Kept the %s commonest of %s categories", f"{len(kept):,}", f"{len(found):,}")
    inputs = tuple(
        entry
        if entry.vocabulary is None
        else Input(entry.name, tuple(text for _, text, of in reversed(kept) if of == column))
        for column, entry in enumerate(data.inputs)
    )
    return data.with_inputs(inputs)


def grouped_by_class(train: Dataset) -> tuple[Input, ...]:
    """A tree cuts a vocabulary at a few places, and cannot part hundreds of categories one by one.
    So a long one is grouped by the attack that each one's training rows hold, benign ones first.

    Each group starts with those that say the least, so an unseen one (-1) lies beside such.
    """
    inputs, classes, is_attack = list(train.inputs), len(train.classes), train.is_attack
    usual = np.bincount(train.labels, minlength=classes) / len(train.labels)
    for column, entry in enumerate(train.inputs):
        if entry.vocabulary is None or len(entry.vocabulary) <= _MOST_PARTED_ONE_BY_ONE:
            continue
        codes = train.features[:, column]
        counts = np.tile(_ROWS_OF_DOUBT * usual, (len(entry.vocabulary), 1))
        np.add.at(counts, (codes[codes >= 0].astype(int), train.labels[codes >= 0]), 1)
        excess = (counts / counts.sum(axis=1, keepdims=True) - usual)[:, is_attack]
        hostility = excess.sum(axis=1)
        order = np.lexsort((abs(hostility), np.where(hostility > 0, excess.argmax(axis=1), -1)))
        inputs[column] = Input(entry.name, tuple(entry.vocabulary[code] for code in order))
    return tuple(inputs)
