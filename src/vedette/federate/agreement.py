"""One encoding and one class list from the sites' summaries, by votes and medians.

No site counts for more than another, whatever it claims.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from vedette.console import listing
from vedette.errors import VedetteError
from vedette.federate.plan import MAX_SHARED_CATEGORIES, Plan, SharedColumn, unlabelled
from vedette.federate.settings import Settings
from vedette.federate.site_data import lacks_most, matching_columns
from vedette.federate.summary import QUANTILES, ColumnSummary, Summary
from vedette.graph import Input, ops
from vedette.graph.detector import MAX_CLASSES, MAX_INPUTS
from vedette.learn.encoding import log_encoding
from vedette.sources.labels import ATTACK, class_key, guess_benign
from vedette.sources.tables.table import column_key

_MAX_DEVIATIONS = 8
_WIDE_DEVIATION = 2.0  # octaves
_LARGEST_OCTAVE = 90
_LARGEST = 1e30
# The quantiles assumed where every site has too few values to tell its own.
_ANY_COUNT = np.geomspace(1, 2**16, QUANTILES) - 1


def agree(summaries: Sequence[Summary], settings: Settings) -> Plan:
    source = _commonest(summary.source for summary in summaries)
    summaries = [summary for summary in summaries if summary.source == source]
    columns = _columns(summaries)
    training = [summary for summary in summaries if _can_train(summary, columns)]
    shares, benign_labels = _classes(training or summaries, settings.binary)
    return Plan(
        settings=settings,
        source=source,
        profile=_commonest(summary.profile for summary in summaries),
        label=_commonest(summary.label for summary in summaries),
        families=_commonest(summary.families for summary in summaries),
        columns=columns,
        classes=tuple(shares),
        shares=tuple(shares.values()),
        benign_labels=benign_labels,
    )


def _can_train(summary: Summary, columns: Sequence[SharedColumn]) -> bool:
    """A site that cannot would bring classes that nobody teaches."""
    own = [Input(each.name, None if each.categories is None else ()) for each in summary.columns]
    shared = [Input(each.name, None if each.scale else ()) for each in columns]
    return not lacks_most(matching_columns(own, shared))


def _commonest[T: Hashable](votes: Iterable[T]) -> T:
    return Counter(votes).most_common(1)[0][0]


def _classes(
    summaries: Sequence[Summary], is_binary: bool
) -> tuple[dict[str, float], tuple[str, ...]]:
    """Each class's share at the mean site, and the benign names.

    A class is benign if most who have it say so. Its name settles a tie.
    """
    spellings, votes = defaultdict(list), Counter[str]()
    shares: dict[str, float] = defaultdict(float)
    for summary in summaries:
        own = {class_key(entry.name): entry for entry in summary.classes}
        total = sum(entry.share for entry in own.values())
        for key, entry in own.items():
            spellings[key].append(entry.name)
            votes[key] += 1 if entry.is_benign else -1
            shares[key] += entry.share / total / len(summaries)
    keys = sorted(spellings, key=lambda key: (-len(spellings[key]), -shares[key], key))
    benign = [key for key in keys if votes[key] > 0 or (not votes[key] and guess_benign([key]))]
    attacks = sorted([key for key in keys if key not in benign][: MAX_CLASSES - 1])
    names = {key: _commonest(spellings[key]) for key in keys}
    if not benign:
        raise VedetteError(f"which of {listing(names.values())} is benign? Say so with --benign")
    if not attacks:
        raise VedetteError("every row at every site is benign; some site needs attack rows")
    agreed = {names[key]: shares[key] for key in attacks}
    if is_binary and len(attacks) > 1:
        agreed = {ATTACK: sum(agreed.values())}
    # One site's word cannot make an attack's name harmless for all. It maps its own rows itself.
    trusted = [key for key in benign if votes[key] > 1 or guess_benign([key]) or len(summaries) < 3]
    harmless = tuple(names[key] for key in trusted or benign[:1])
    return {harmless[0]: sum(shares[key] for key in benign)} | agreed, harmless


def _columns(summaries: Sequence[Summary]) -> tuple[SharedColumn, ...]:
    """Those that most sites have, under one name and as one type."""
    found = defaultdict(list)
    for summary in summaries:
        spelt = Counter(column_key(column.name) for column in summary.columns)
        own = {}
        for column in summary.columns:
            key = column_key(column.name)
            own[key if spelt[key] == 1 else column.name] = column
        for key, column in own.items():
            found[key, column.categories is None].append(column)
    columns = tuple(
        (_number if is_number else _category)(votes)
        for (_, is_number), votes in sorted(found.items())
        if 2 * len(votes) > len(summaries)
    )
    if not any(column.scale for column in columns):
        raise VedetteError(
            "most sites must have a numeric column in common; for known data sets, try "
            "--features shared"
        )
    return columns[:MAX_INPUTS]


def _category(votes: Sequence[ColumnSummary]) -> SharedColumn:
    sites = Counter(text for vote in votes for text in sorted(set(vote.categories or ())))
    kept = sorted(text for text, _ in sites.most_common(MAX_SHARED_CATEGORIES))
    return SharedColumn(name=_commonest(vote.name for vote in votes), vocabulary=tuple(kept))


def _number(votes: Sequence[ColumnSummary]) -> SharedColumn:
    """The median of each quantile makes a typical column, which is encoded as any other."""
    sent = [np.sort(vote.quantiles) for vote in votes if vote.quantiles] or [_ANY_COUNT]
    # Sites where it is constant know nothing of its scale, but a median needs three to be safe.
    varied = [quantiles for quantiles in sent if quantiles[0] < quantiles[-1]]
    typical = np.median(varied if len(varied) > 2 else sent, axis=0)
    if 2 * sum(vote.has_gaps for vote in votes) > len(votes):
        typical = np.append(typical, np.nan)
    name = _commonest(vote.name for vote in votes)
    encoding = log_encoding(unlabelled((Input(name),), typical[:, np.newaxis]))
    _, clamp, affine, _ = encoding.steps
    assert isinstance(clamp, ops.Clamp) and isinstance(affine, ops.Affine)
    parts = clamp.fill, affine.centre, affine.scale, encoding.mean, encoding.deviation
    fill, origin, gain, mean, deviation = (part.item() for part in parts)
    if np.ptp(typical[:QUANTILES]) == 0 and any(np.ptp(each) * gain > 1 for each in varied):
        deviation = _WIDE_DEVIATION  # too few sites know its scale for theirs to be trusted
    # Nobody tells the true range, and the rare attacks lie beyond the typical one.
    octaves = mean + _MAX_DEVIATIONS * deviation * np.array([-1, 1])
    reach = np.sign(octaves) * (2 ** np.minimum(np.abs(octaves), _LARGEST_OCTAVE) - 1) / gain
    low, high = np.clip(origin + reach, -_LARGEST, _LARGEST)
    return SharedColumn(name=name, scale=(fill, low, high, origin, gain, mean, deviation))
