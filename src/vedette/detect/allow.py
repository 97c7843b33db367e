"""Traffic that the operator knows of, and wants no incident for."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np

from vedette.errors import VedetteError
from vedette.graph import Array
from vedette.sources.labels import class_key
from vedette.sources.places import network_words
from vedette.sources.rules import (
    COLUMNS,
    NO_RULE,
    Rule,
    RuleSet,
    column_name,
    parse_rules,
    read_lines,
)

_EVERYONE = network_words("0.0.0.0/0"), network_words("::/0")


class AllowList:
    """Rules hold one way only: to allow a scanner is not to overlook attacks on it."""

    def __init__(self, path: Path) -> None:
        lines, header = read_lines(path), ["src_ip"]
        if first := next(lines, None):
            if any(column_name(cell) in COLUMNS for cell in first[1]):
                header = first[1]
            else:
                bare = chain([first], lines)
                lines = (
                    (line, [",".join(cells).partition("#")[0].strip()]) for line, cells in bare
                )
        self.path, self.rules = path, parse_rules(path, header, lines)
        for rule in self.rules:
            if rule.file:
                raise VedetteError(f"{path}, line {rule.line}: an allow-list cannot name files")
            blocks = {end: None for end in ("src_ip", "dst_ip") if getattr(rule, end) in _EVERYONE}
            if replace(rule, **blocks) == Rule(rule.line):  # type: ignore[arg-type]
                raise VedetteError(f"{path}, line {rule.line}: would allow everything")
        labels = dict.fromkeys(class_key(rule.label) for rule in self.rules)
        self._by_class = {
            key: RuleSet([r for r in self.rules if class_key(r.label) == key], both_ways=False)
            for key in labels
        }

    def require_classes(self, classes: Sequence[str]) -> None:
        known = {"", *map(class_key, classes)}
        for rule in self.rules:
            if class_key(rule.label) not in known:
                raise VedetteError(
                    f"{self.path}, line {rule.line}: the model has no class {rule.label!r}"
                )

    def covers(self, places: Array, verdicts: Array, classes: Sequence[str]) -> Array:
        """For each record, given its class as an index into `classes`."""
        covered = np.zeros(len(places), bool)
        for key, rules in self._by_class.items():
            applies = np.array([key in ("", class_key(name)) for name in classes])[verdicts]
            covered[applies] |= rules.first_match(places[applies]) != NO_RULE
        return covered
