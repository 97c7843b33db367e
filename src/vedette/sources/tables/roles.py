"""Which column is the label, and which columns a model must not learn from."""

import re
from collections.abc import Sequence

import numpy as np

from vedette.console import listing
from vedette.errors import VedetteError
from vedette.graph import Array
from vedette.graph.detector import MAX_CLASSES
from vedette.sources.labels import guess_benign, is_benign_word
from vedette.sources.records import Dataset
from vedette.sources.tables import context
from vedette.sources.tables.label_column import (
    is_label_name,
    may_be_label_name,
    profile_labels,
)
from vedette.sources.tables.survey import ColumnSample
from vedette.sources.tables.table import Table, column_key

_BY_NAME = {
    "row number": r"unnamed(_\d+)*|index|idx|row(_?(no|num|number|id))?|no|n[ro]|record_?(no|id)",
    "identifier": r"(flow|conn|connection|session|stream|event|community|sample|packet|pk)?_?"
    r"(id|uid|uuid|guid|hash)|(file|pcap|capture)(_?name)?",
    "address": rf"{context.NAMES['src_ip']}|{context.NAMES['dst_ip']}|ip|ip_?addr(ess)?"
    r"|(\w+_)?[sd]?mac(_?addr(ess)?)?|\w+_l2_addr",
    "source port": context.NAMES["src_port"],
    "timestamp": rf"{context.NAMES['time_us']}|ltime|date|(flow_)?(end|last|stop)_?time"
    r"|(\w+_)?(time_?stamp|(first|last)_seen)(_\w+)?",
}
_BY_CONTENT = {
    "address": rf"{context.IP_ADDRESS}|^([0-9a-f]{{2}}[:-]){{5}}[0-9a-f]{{2}}$",
    "timestamp": r"^\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}([ t]\d|$)|^\d{1,2}:\d{2}:\d{2}",
}
# These describe the traffic itself, even where they happen to separate a small table's classes.
_BEHAVIOUR = re.compile(r"proto(col)?(_type)?|service|(conn_|flow_)?state|(tcp_)?flags?|dst_port")
_ROWS_TO_JUDGE_CONTENT = 30
_GIVES_AWAY_RECALL = 0.995


def reason_by_name(table: Table, name: str) -> str | None:
    key = column_key(name)
    for reason, keys in table.profile.leave_out.items() if table.profile else ():
        if key in keys.split():
            return reason
    if is_label_name(name) or name in (column.name for column in profile_labels(table)):
        return "another label"
    return next((reason for reason, names in _BY_NAME.items() if re.fullmatch(names, key)), None)


def reason_by_content(sample: ColumnSample) -> str | None:
    if not sample.is_numeric or sample.texts.str.contains(context.IP_ADDRESS).any():
        values = sample.values.drop_nulls()
        for reason, pattern in _BY_CONTENT.items():
            if 2 * values.str.contains(pattern).sum() > len(values):
                return reason
        is_free_text = 2 * values.n_unique() > len(values) >= _ROWS_TO_JUDGE_CONTENT
        return "identifier" if is_free_text and not sample.is_numeric else None
    numbers = sample.numbers
    if len(numbers) < _ROWS_TO_JUDGE_CONTENT or not np.isfinite(numbers).all():
        return None
    low, high, distinct = numbers.min(), numbers.max(), sample.distinct
    first, last = context.EPOCH_SECONDS
    for unit in context.EPOCH_UNITS:
        if first <= low / unit < high / unit <= last and high < 1.2 * low:
            return "timestamp"
    is_whole = (numbers == np.rint(numbers)).all()
    rises = (np.diff(numbers) >= 0).mean() > 0.99 and 2 * distinct > len(numbers)
    counts_rows = is_whole and distinct == len(numbers) and high - low < 2 * sample.total_rows
    return "row number or clock" if rises or counts_rows else None


def find_label(table: Table, samples: Sequence[ColumnSample]) -> ColumnSample | None:
    """Of the columns that look like labels, the most detailed one that names a benign class."""

    def classes(sample: ColumnSample) -> list[str]:
        return sample.values.drop_nulls().unique().to_list()

    def says_benign(sample: ColumnSample) -> bool:
        return not sample.is_numeric and any(map(is_benign_word, classes(sample)))

    few_valued = [s for s in samples if s.distinct <= MAX_CLASSES]
    sure = [s for s in few_valued if is_label_name(s.column.name)]
    possible = [s for s in few_valued if may_be_label_name(s.column.name)]
    plainly_benign = [
        s
        for s in few_valued
        if not s.is_numeric and {"benign", "normal"} & set(classes(s)) and not sure
    ]
    candidates = (
        [s for s in possible if says_benign(s)]
        or [s for s in sure if guess_benign(classes(s))]
        or sure
        or plainly_benign
        or [s for s in possible if guess_benign(classes(s))]
    )
    if not candidates:
        return None
    finest = max(candidates, key=lambda sample: sample.distinct)
    for other in candidates:
        pairs = finest.values.to_frame("fine").with_columns(coarse=other.values).n_unique()
        if pairs > finest.values.n_unique():
            raise VedetteError(
                f"{table.name}: the label could be {listing(s.column.title for s in candidates)}; "
                "name it with --label"
            )
    return finest


def gives_label_away(data: Dataset, column: int) -> bool:
    """Whether a column is the label in other words: a text, or a small code, that implies it."""
    entry, values = data.inputs[column], np.nan_to_num(data.features[:, column], nan=-2)
    if _BEHAVIOUR.fullmatch(column_key(entry.name)) or len(values) < _ROWS_TO_JUDGE_CONTENT:
        return False
    distinct, codes = np.unique(values, return_inverse=True)
    is_attack = data.is_attack[data.labels].astype(int)
    if 5 * len(distinct) > len(values):
        return False
    if entry.vocabulary is None and len(distinct) > len(data.classes):
        is_code = len(distinct) <= MAX_CLASSES and (np.diff(distinct) == 1).all()
        if not (is_code and len(np.unique(values[is_attack == 0])) == 1):
            return False
    return any(_implies(codes, labels) for labels in (is_attack, data.labels))


def _implies(codes: Array, labels: Array) -> bool:
    counts = np.zeros((codes.max() + 1, labels.max() + 1))
    np.add.at(counts, (codes, labels), 1)
    shares = counts[:, counts.any(axis=0)] / counts.sum(axis=0)[counts.any(axis=0)]
    return shares.shape[1] > 1 and shares.max(axis=1).sum() >= _GIVES_AWAY_RECALL * shares.shape[1]
