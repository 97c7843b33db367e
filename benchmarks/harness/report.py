"""Results as Markdown, for the terminal and for the page of figures."""

import math
import os
import platform
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from importlib.metadata import distributions
from pathlib import Path

from benchmarks.harness.results import SECONDS, Results, Row, Table

_PACKAGES = "vedette numpy polars onnxruntime ai-edge-litert lightgbm scikit-learn tl2cgen emlearn"
_WORST_SHOWN, _NEAR_MISS = 5, 1.1


def machine() -> str:
    cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory_gb = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    versions = {each.name.lower().replace("_", "-"): each.version for each in distributions()}
    packages = [f"{name} {versions[name]}" for name in _PACKAGES.split() if name in versions]
    return (
        f"{cpu[1] if cpu else platform.machine()}, {os.cpu_count()} cores, "
        f"{memory_gb:.0f} GB; Linux, Python {platform.python_version()}; {', '.join(packages)}."
    )


def markdown(table: Table) -> str:
    lines = [table.header, ["---"] * len(table.header), *table.lines]
    text = "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
    return f"{table.title}\n\n{text}".lstrip()


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _amount(value: float, unit: str) -> str:
    if value == math.inf:
        return "given up"
    if unit != SECONDS:
        return f"{_figure(value)} {unit}"
    steps = (1e-6, 1e9, "ns"), (1e-3, 1e6, "µs"), (0.1, 1e3, "ms"), (math.inf, 1, "s")
    return next(f"{_figure(value * scale)} {name}" for top, scale, name in steps if value < top)


def _target(row: Row) -> str:
    targets = [f"{row.least_lead:.2g}x"] if row.least_lead else []
    targets += [_amount(row.at_most, row.unit)] if row.at_most is not None else []
    targets += [f"{row.most_memory_bytes / 1e6:,.0f} MB"] if row.most_memory_bytes else []
    return ", ".join(targets)


def _series(texts: Iterable[str]) -> str:
    """One for each size. A unit that all share is said once."""
    parts = [text.partition(" ") for text in texts]
    if len({unit for _, _, unit in parts}) == 1:
        return f"{' / '.join(number for number, _, _ in parts)} {parts[0][2]}".rstrip()
    return " / ".join(map("".join, parts))


def _line(rows: Sequence[Row], names_every_peer: bool) -> list[str]:
    first, is_missed = rows[0], any(row.margin is not None and row.margin < 1 for row in rows)
    peers = dict.fromkeys(row.best_peer for row in rows if row.best_peer)
    if names_every_peer:
        peers = [f"{name} {_amount(cost, first.unit)}" for name, cost in first.peers.items()]
    noun = first.noun.removesuffix("s") if rows[-1].count == 1 else first.noun
    memory_bytes = max(row.memory_bytes for row in rows)
    targets = dict.fromkeys(filter(None, map(_target, rows)))
    return [
        first.work,
        first.interface,
        _series(f"{row.count:,} {noun}" for row in rows) if first.count else "",
        _series(_amount(row.ours, row.unit) for row in rows),
        ", ".join(peers),
        _series(f"{_figure(row.lead)}x" if row.lead else "-" for row in rows) if peers else "",
        "; ".join(targets) + ", **missed**" * is_missed,
        f"{memory_bytes / 1e6:,.0f} MB" if memory_bytes else "",
    ]


def contests(rows: Iterable[Row], in_full: bool, title: str = "") -> Table:
    """In full, each size has a line with every peer. In short, a work's sizes share one line."""
    groups = defaultdict(list)
    for number, row in enumerate(rows):
        groups[number if in_full else (row.work, row.interface, row.unit)].append(row)
    peers = "Peers" if in_full else "Fastest peer"
    header = "Work", "Through", "Size", "Vedette", peers, "Lead", "Target", "Memory"
    lines = [header, *(_line(group, in_full) for group in groups.values())]
    columns = [column for column in zip(*lines, strict=True) if any(column[1:])]
    header, *lines = zip(*columns, strict=True)
    return Table(title, header, lines)


def section(results: Results, in_full: bool) -> str:
    tables = [contests(results.rows, in_full)] if results.rows else []
    skipped = f" Skipped: {'; '.join(results.skipped)}." if results.skipped else ""
    return "\n\n".join([*map(markdown, tables + results.tables), results.origin + skipped])


def worst(every: Iterable[Results]) -> str:
    """Every miss and near miss, or else the few that come nearest."""
    rows = [row for results in every for row in results.rows if row.margin is not None]
    rows.sort(key=lambda row: row.margin)
    count = max(_WORST_SHOWN, sum(row.margin < _NEAR_MISS for row in rows))
    met = f"{sum(row.margin >= 1 for row in rows)} of {len(rows)} targets are met. Worst first:"
    return markdown(contests(rows[:count], True, met)) if rows else "No target was measured."


def write_page(page: Path, every: Sequence[Results]) -> None:
    """Replaces what stands between `<!-- NAME -->` and `<!-- end -->`."""
    parts = {results.suite: section(results, in_full=False) for results in every}
    parts["machine"] = "\n\n".join(dict.fromkeys(results.machine for results in every))
    text = page.read_text()
    for name, part in parts.items():
        before, mark, rest = text.partition(f"<!-- {name} -->\n")
        if not mark:
            raise SystemExit(f"{page}: has no mark <!-- {name} -->")
        text = f"{before}{mark}\n{part}\n\n{rest[rest.index('<!-- end -->') :]}"
    page.write_text(text)
