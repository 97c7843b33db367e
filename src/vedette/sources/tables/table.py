"""A table with its columns named, under their own names and the shared ones."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import product

from vedette.console import listing
from vedette.errors import VedetteError
from vedette.sources.tables.formats import RawTable
from vedette.sources.tables.formats.base import MAX_COLUMNS, MAX_NAME_LENGTH, check_width
from vedette.sources.tables.profiles import (
    BY_NAME,
    FLOW_STATE,
    FLOW_STATES,
    PROFILES,
    SHARED_NAMES,
    Profile,
)

# IANA's numbers, under the names that Argus and Zeek use. To add one would change what stored
# models read, so this is not `places.PROTOCOL_NAMES`.
PROTOCOLS = {
    "1": "icmp", "2": "igmp", "6": "tcp", "17": "udp", "47": "gre", "50": "esp",
    "58": "ipv6-icmp", "89": "ospf", "132": "sctp",
}  # fmt: skip
# What pandas, Polars, R and Spark call the columns of a file that has no header.
_PLACEHOLDER = re.compile(r"(column_|v|x|c|unnamed_|index_level_)?\d+|unnamed|index|")


@lru_cache(4 * MAX_COLUMNS)
def column_key(name: str) -> str:
    """Letter case, spaces and punctuation do not tell columns apart."""
    folded = unicodedata.normalize("NFKC", name).casefold().strip()
    return re.sub(r"[\W_]+", "_", folded).strip("_") or folded


def recoding(name: str) -> Mapping[str, str]:
    return PROTOCOLS if column_key(name) in ("protocol", "proto", "ip_proto") else {}


@dataclass(frozen=True)
class Column:
    name: str  # as a model knows it
    title: str  # as the file has it
    position: int
    scale: float = 1
    recode: Mapping[str, str] = field(default_factory=dict)
    derived: bool = False  # a coarser view of another column, used only when asked for


@dataclass(frozen=True)
class Table:
    raw: RawTable
    profile: Profile | None
    columns: tuple[Column, ...]

    @property
    def name(self) -> str:
        return self.raw.name

    @cached_property
    def _by_key(self) -> Mapping[str, list[Column]]:
        by_key = defaultdict(list)
        for column in self.columns:
            by_key[column_key(column.name)].append(column)
        for column in self.columns:
            by_key.setdefault(column_key(column.title), [replace(column, scale=1)])
        # Where a known data set's names have replaced the numbers that pandas gave its columns.
        for title, column in zip(self.raw.header or (), self.columns, strict=False):
            by_key.setdefault(column_key(title), [replace(column, scale=1)])
        return by_key

    def find(self, name: str) -> Column | None:
        """By the shared name, or by the file's own name and then in the file's own units."""
        alike = self._by_key.get(column_key(name), [])
        if len(alike) > 1:  # such as "bytes+" and "bytes-"
            exact = [column for column in alike if column.name == name]
            alike = exact or [c for c in alike if c.name.casefold() == name.casefold()]
        return next(iter(alike), None)

    def require(self, names: Sequence[str]) -> list[Column]:
        found = [self.find(name) for name in names]
        if missing := [name for name, column in zip(names, found, strict=True) if column is None]:
            shared = self.profile.shared if self.profile else {}
            spelled = [f"{n} (or {shared[n].split()[0]})" if n in shared else n for n in missing]
            what = "the column" if len(missing) == 1 else f"{len(missing)} columns:"
            hint = "" if self.raw.header or self.profile else "; it seems to have no header row"
            if "\ufffd" in "".join([*missing, *(self.raw.header or ())]):
                hint = "; this file or the training file is not UTF-8; save both as CSV UTF-8"
            hint = hint or _way_out(names, missing)
            raise VedetteError(f"{self.name}: lacks {what} {listing(spelled)}{hint}")
        return [column for column in found if column]


def _way_out(names: Sequence[str], missing: Sequence[str]) -> str:
    """No data set has every shared column, but a model can do without some."""
    present = [name for name in names if name not in missing]
    if not present or not set(missing) <= set(SHARED_NAMES):
        return ""
    is_shared = set(present) <= set(SHARED_NAMES)
    option, listed = ("--features", present) if is_shared else ("--drop", missing)
    return f"; for a model that runs on it, train with {option} {','.join(listed)}"


def name_columns(raw: RawTable, expected_profile: str | None = None) -> Table:
    """`expected_profile` is the model's. It applies to a file with too few columns to know."""
    check_width(raw.name, raw.width)
    if len(longest := max(raw.header or [""], key=len)) > MAX_NAME_LENGTH:
        raise VedetteError(
            f"{raw.name}: the column name {longest[:40]!r}... is over the limit of "
            f"{MAX_NAME_LENGTH:,} characters; shorten it"
        )
    numbered = [f"column_{number}" for number in range(1, raw.width + 1)]
    titles = _distinct(_known_header(raw) or raw.header or numbered)
    keys = [column_key(title) for title in titles]
    known = (profile for profile in PROFILES if set(profile.signature.split()) <= set(keys))
    profile = next(known, BY_NAME.get(expected_profile or "") if raw.header else None)
    if profile and raw.omits_unset:
        unset = [key for key in profile.may_be_unset.split() if key not in keys]
        titles, keys = titles + unset, keys + unset

    renamed = _shared_names(profile, keys) if profile else {}
    columns = []
    for position, (title, key) in enumerate(zip(titles, keys, strict=True)):
        name = renamed.get(key, title)
        scale = profile.scale_of(name) if profile and key in renamed else 1
        columns.append(Column(name, title, position, scale, recoding(name)))
    if profile and profile.state in keys and FLOW_STATE not in keys:
        state = columns[keys.index(profile.state)]
        columns.append(replace(state, name=FLOW_STATE, recode=FLOW_STATES, derived=True))
    return Table(raw, profile, tuple(columns))


def _shared_names(profile: Profile, keys: list[str]) -> dict[str, str]:
    """By key, the columns that stand for a shared name that the table lacks."""
    renamed = {}
    for shared, sources in profile.shared.items():
        present = [key for key in sources.split() if key in keys]
        if present and shared not in keys:
            renamed[present[0]] = shared
    return renamed


def _known_header(raw: RawTable) -> list[str] | None:
    """The names for a known data set that has no header, or only numbers in its place."""
    if not all(_PLACEHOLDER.fullmatch(column_key(title)) for title in raw.header or ()):
        return None
    # One column more may be a row index in front, or what follows a last separator.
    fitting = [
        profile
        for profile in PROFILES
        if profile.columns
        and -1 <= len(profile.columns.split()) - raw.width <= profile.optional_columns
    ]
    for row in raw.first_rows:
        cells = [(cell or "").strip().lower() for cell in row]
        for profile, indexed in product(fitting, (False, True)):
            names = [""] * indexed + profile.columns.split() + [""] * (not cells[-1])
            if raw.width <= len(names) and re.match(profile.row_pattern, " ".join(cells[indexed:])):
                return names[: raw.width]
    return None


def _distinct(header: Sequence[str]) -> list[str]:
    """A repeated name gets the suffix that pandas gives it, so its re-saved files still match."""
    seen: Counter[str] = Counter()
    titles = []
    for title in header:
        title = base = " ".join(title.split()) or "(unnamed)"
        while seen[title]:
            title, seen[base] = f"{base}.{seen[base]}", seen[base] + 1
        seen[title] += 1
        titles.append(title)
    return titles
