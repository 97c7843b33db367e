import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np

from vedette.api import load
from vedette.cli.options import Json, ModelFile
from vedette.console import listing, print_table
from vedette.graph.file import FORMAT_VERSION
from vedette.kinds import model_path
from vedette.units import format_size

if TYPE_CHECKING:
    from vedette.sources.tables.meanings import InputMeaning

_MOST_OPERATIONS_LISTED = 40


def inspect(model: ModelFile, as_json: Json = False) -> None:
    """Show what a model file holds.

    \b
    Examples:
      vedette inspect model.vdt
      vedette inspect builtin:network --json
    """
    from vedette.sources.tables.meanings import describe_inputs

    detector = load(model).detector
    meanings = describe_inputs(detector)
    operations = [
        {
            "op": node.op.name,
            "width": detector.graph.types[value].size,
            "numbers": sum(map(np.size, node.op.settings.values())),
        }
        for value, node in detector.graph.numbered()
    ]
    facts: dict[str, Any] = {
        "format": FORMAT_VERSION,
        "source": detector.source,
        "profile": detector.profile,
        "size_bytes": model_path(model).stat().st_size,
        "classes": detector.classes,
        "benign": detector.benign,
        "threshold": detector.threshold,
        "holds_training_rows": detector.holds_training_rows,
    }
    if as_json:
        parts = {"inputs": list(map(asdict, meanings)), "operations": operations}
        print(json.dumps(facts | parts | {"card": detector.card}))
        return
    facts["size"] = format_size(facts.pop("size_bytes"))
    shown = ((name, _spelled(value)) for name, value in (facts | detector.card).items())
    print_table(
        ("", ""), ((n.replace("_", " "), text) for n, text in shown if text), text_columns=(0, 1)
    )
    print_table(
        ("", "Input", "From column", "Unit", "Categories"),
        ((i, m.name, _source(m), m.unit or "", _categories(m)) for i, m in enumerate(meanings)),
        text_columns=(1, 2, 3, 4),
    )
    if len(operations) <= _MOST_OPERATIONS_LISTED:
        print_table(("Operation", "Width", "Numbers"), (list(each.values()) for each in operations))
    else:
        print_table(("Operation", "Count", "Numbers"), _by_kind(operations))


def _by_kind(operations: list[dict[str, Any]]) -> Iterator[tuple[str, int, int]]:
    for kind, count in Counter(each["op"] for each in operations).most_common():
        yield kind, count, sum(each["numbers"] for each in operations if each["op"] == kind)


def _source(meaning: InputMeaning) -> str:
    return " or ".join(meaning.columns) + f" times {meaning.scale:g}" * (meaning.scale != 1)


def _categories(meaning: InputMeaning) -> str:
    def spelled(index: int, text: str) -> str:
        aliases = [alias for alias, meant in meaning.aliases.items() if meant == index]
        return f"{text} ({listing(aliases)})" if aliases else text

    return listing(reversed([spelled(*entry) for entry in enumerate(meaning.vocabulary or ())]), 6)


def _spelled(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(
            f"{name.replace('_', ' ')} {_spelled(v) or '-'}" for name, v in value.items()
        )
    if isinstance(value, list | tuple):
        return listing(value, 40)
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.6g}"
    return "" if value is None else str(value)
