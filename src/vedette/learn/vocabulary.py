"""Which categories a model keeps."""

from dataclasses import replace

import numpy as np

from vedette.console import log
from vedette.graph import Input
from vedette.sources import Dataset

MAX_CATEGORIES = 2_000
_SHARE_OF_SIZE = 0.4
_BYTES_OF_QUOTES = 5  # as the file's header escapes them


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
    return replace(data, features=data.features_for(inputs), inputs=inputs)
