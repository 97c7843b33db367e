"""Columns that a model must not learn from, known by name, by content, or by the label.

Where a leak cannot be told from a strong feature, the column is kept and the user is warned.
"""

import re

import numpy as np

from vedette.console import log
from vedette.graph import Array
from vedette.graph.detector import MAX_CLASSES
from vedette.sources.records import Dataset
from vedette.sources.tables import context, times
from vedette.sources.tables.fields import CLOCK, MEASURE, Field, field_of, first_match, name_words
from vedette.sources.tables.label_column import is_label_name, may_be_label_name, profile_labels
from vedette.sources.tables.survey import ColumnSample
from vedette.sources.tables.table import Table, column_key

_BY_FIELD = {
    "timestamp": (Field.START_TIME, Field.TIME, Field.OTHER_TIME),
    "address": (Field.SRC_IP, Field.DST_IP, Field.OTHER_ADDRESS),
    "source port": (Field.SRC_PORT, Field.OTHER_SRC_PORT),
}
_BY_NAME = {
    "row number": r"unnamed(_\d+)*|(index_)?level_0|row (no|num|number|id|index)"
    r"|record (no|id)|(frame|packet|line) (no|number)|pcap cnt",
    "identifier": r"(flow|conn|connection|session|stream|event|community|sample|packet|pk|user"
    r"|device|host|client|sensor|request|alert|parent|src|dns( query)?|mbtcp trans|[sd]?ip"
    r"|observation (domain|point))? (id|uid|uuid|guid)|(tcp|udp) stream|dataset"
    r"|(flow|conn|connection|row) hash|(file|pcap|capture) name|pcap( filename)?|(source|src) file",
    "TCP sequence number": r"tcp (seq|ack) raw|tcp (sequence|acknowledgement) number"
    r"|(src|dst) tcp base|[sd]tcpb",
}
# These may also be a feature's: `source` may be lan or wan, and `hash` md5 or sha1.
_BY_NAME_IF_MANY_VALUED = {
    "row number": r"index|idx|row|no|n[ro]",
    "identifier": r"hash|file|capture|stream",
    "address": r"[sd]?ip|src|source|dst|destination|client|server",
    "timestamp": r"day",
}
_MANY_VALUES = 16
_BY_CONTENT = {
    "address": rf"{context.IP_ADDRESS}|^([0-9a-f]{{2}}[:-]){{5}}[0-9a-f]{{2}}$",
    "timestamp": times.LOOKS_LIKE_TIME,
}
_NUMBER_WITH_UNIT = r"^-?\d[\d.,]*( ?%| [a-zμ/]{1,7}|[mnuμ]?s|[kmg]i?b)$"

# Words in a name that say it is something that the traffic does, or an address.
_BEHAVIOUR = re.compile(
    r"(^|_)(proto|protocol|service|state|flags?|history|method|direction|ttl|port"
    r"|syn|ack|fin|rst|psh|urg|urgent)(_|$)"
)
_ADDRESS = re.compile(r"(^|_)(src|dst|[sd])?(ip(v4)?|addr|address|host|peer)(_|$)")
# From 2008 to 2036: clear of 1e9, 2**30 and 2**31, which quantities gather around.
_LIKELY_EPOCH_SECONDS = (1.2e9, 2.1e9)
_ROWS_TO_JUDGE_CONTENT = 30
_GIVES_AWAY_RECALL = 0.995


def reason_by_name(table: Table, name: str) -> str | None:
    key = column_key(name)
    for reason, keys in table.profile.leave_out.items() if table.profile else ():
        if key in keys.split():
            return reason
    if is_label_name(name) or name in (column.name for column in profile_labels(table)):
        return "another label"
    if first_match(_BY_NAME_IF_MANY_VALUED, name):
        return None
    field = field_of(table, name)
    by_field = (reason for reason, fields in _BY_FIELD.items() if field in fields)
    return next(by_field, None) or first_match(_BY_NAME, name)


def reason_by_content(sample: ColumnSample) -> str | None:
    key, rows = name_words(sample.column.name), len(sample.texts)
    is_whole = not sample.is_numeric or (sample.numbers == np.rint(sample.numbers)).all()
    by_name = first_match(_BY_NAME_IF_MANY_VALUED, sample.column.name)
    if by_name and is_whole and sample.distinct >= min(_MANY_VALUES, rows):
        return by_name
    if not sample.is_numeric or sample.texts.str.contains(context.IP_ADDRESS).any():
        return _reason_for_text(sample)
    if len(sample.numbers) < _ROWS_TO_JUDGE_CONTENT or MEASURE.search(key):
        return None
    if is_whole and key.endswith("_id") and 2 * sample.distinct > rows:
        return "identifier"
    low, high = context.IPV4_NUMBERS
    if is_whole and _ADDRESS.search(key) and low <= np.median(sample.numbers) <= high:
        return "address"
    return (
        _reason_for_numbers(sample, bool(is_whole)) if np.isfinite(sample.numbers).all() else None
    )


def _reason_for_text(sample: ColumnSample) -> str | None:
    values = sample.values.drop_nulls()

    def most_match(pattern: str) -> bool:
        return 2 * values.str.contains(pattern).sum() > len(values)

    for reason, pattern in _BY_CONTENT.items():
        if most_match(pattern):
            return reason
    if most_match(_NUMBER_WITH_UNIT):
        log.warning(
            "%r holds numbers with a unit, such as %r; remove the unit to use them as numbers",
            *(sample.column.title, values[0]),
        )
    is_free_text = 2 * values.n_unique() > len(values) >= _ROWS_TO_JUDGE_CONTENT
    return "identifier" if is_free_text and not sample.is_numeric else None


def _reason_for_numbers(sample: ColumnSample, is_whole: bool) -> str | None:
    numbers, named_as_clock = sample.numbers, CLOCK.search(name_words(sample.column.name))
    moments = numbers[numbers != 0]  # an unset time is often written as 0
    first, last = times.EPOCH_SECONDS if named_as_clock else _LIKELY_EPOCH_SECONDS
    if 2 * len(moments) > len(numbers):
        low, high = moments.min(), moments.max()
        if any(first <= low / unit < high / unit <= last for unit in times.EPOCH_UNITS) and (
            named_as_clock or high < 1.2 * low
        ):
            return "timestamp"
    if is_whole and sample.distinct == len(numbers) and np.ptp(numbers) < 2 * sample.total_rows:
        return "row number"
    steps = np.diff(numbers)
    is_ordered = max((steps >= 0).mean(), (steps <= 0).mean()) > 0.99
    if not is_ordered or 2 * sample.distinct <= len(numbers):
        return None
    if named_as_clock:
        return "timestamp"
    if len(numbers) == len(sample.rows):
        per_row = steps / np.diff(sample.rows)
        if np.isclose(per_row, np.median(per_row), rtol=1e-3, atol=0).mean() > 0.9:
            return "row number"
    log.warning(
        "the rows are in order of %r; if it is a clock or a counter, leave it out with --drop",
        sample.column.title,
    )
    return None


def gives_label_away(data: Dataset, column: int) -> bool:
    """Whether a column is the label in other words: a text, or a small code, that implies it."""
    entry, key = data.inputs[column], name_words(data.inputs[column].name)
    is_feature = _BEHAVIOUR.search(key) or MEASURE.search(key)
    # A known data set's own columns are features, but a label may have been added to them.
    is_known = data.profile and (is_feature or not (entry.vocabulary or may_be_label_name(key)))
    if is_known or len(data.labels) < _ROWS_TO_JUDGE_CONTENT:
        return False
    values = np.nan_to_num(data.features[:, column], nan=-2)
    distinct, codes = np.unique(values, return_inverse=True)
    is_attack = data.row_is_attack.astype(int)
    if 5 * len(distinct) > len(values):
        return False
    if entry.vocabulary is None and len(distinct) > len(data.classes):
        is_code = len(distinct) <= MAX_CLASSES and (np.diff(distinct) == 1).all()
        if not (is_code and len(np.unique(values[is_attack == 0])) == 1):
            return False
    if not any(_implies(codes, labels) for labels in (is_attack, data.labels)):
        return False
    if is_feature:
        log.warning(
            "%r alone tells the classes apart; if it comes from the label, use --drop", entry.name
        )
    return not is_feature


def _implies(codes: Array, labels: Array) -> bool:
    counts = np.zeros((codes.max() + 1, labels.max() + 1))
    np.add.at(counts, (codes, labels), 1)
    counts = counts[:, counts.any(axis=0)]
    # The mean recall over the classes, if each code stood for the class that it covers most of.
    classes, shares = counts.shape[1], counts / counts.sum(axis=0)
    return classes > 1 and shares.max(axis=1).sum() >= _GIVES_AWAY_RECALL * classes
