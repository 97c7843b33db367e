"""What a C export and an object file share: the functions, the header, and the room they take."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache, cached_property

import jinja2

from vedette.compiler.footprint import code_bytes, stack_bytes
from vedette.compiler.loops import Function, Scalar, Storage
from vedette.compiler.lower import lower_record, lower_restart
from vedette.compiler.sliding import slide
from vedette.compiler.state import initial_state
from vedette.compiler.target import DEVICES, Target
from vedette.errors import VedetteError
from vedette.export.categories import lower_category
from vedette.export.frames import lower_read_frame
from vedette.export.inputs import caveat, reads_frames
from vedette.graph import Detector, Graph
from vedette.graph.detector import SAVES_FLASH
from vedette.sources.avtp import layout
from vedette.sources.tables.meanings import describe_inputs
from vedette.units import format_size

# The self-check runs on the caller's stack, and a device has far less.
_MAX_STACK_BYTES = 1 << 20
_WORD_BYTES = 4


@dataclass(frozen=True)
class Footprint:
    """Bytes on a Cortex-M4, estimated from above."""

    flash_bytes: int
    stack_bytes: int
    state_bytes: int

    @property
    def ram_bytes(self) -> int:
        return self.stack_bytes + self.state_bytes

    def __str__(self) -> str:
        return f"{format_size(self.flash_bytes)} of flash and {format_size(self.ram_bytes)} of RAM"


def c_string(text: str) -> str:
    """Octal escapes for all but plain characters: no quote, trigraph or comment's * survives."""
    if "\0" in text:
        raise VedetteError(f"the name {text!r} holds a NUL, so it cannot be a C string")
    escaped = re.sub(rb"[^\w .,:;()&+=#/-]", lambda byte: b"\\%03o" % byte[0][0], text.encode())
    return f'"{escaped.decode()}"'


def _identifier(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "_", text).strip("_")


def symbol_prefix(stem: str) -> str:
    name = _identifier(stem).lower()
    return name if name[:1].isalpha() else f"model_{name}".rstrip("_")


def _distinct_identifiers(texts: Iterable[str]) -> list[str]:
    taken: dict[str, None] = {}
    for position, text in enumerate(texts):
        name = _identifier(text).upper() or str(position)
        while name in taken:
            name += f"_{position}"
        taken[name] = None
    return list(taken)


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("vedette.export"), trim_blocks=True, keep_trailing_newline=True
    )
    templates.filters["c_string"] = c_string
    return templates


@dataclass(frozen=True)
class Program:
    detector: Detector
    stem: str = "model"  # of its files' names

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[\w .+()-]+", self.stem):
            raise VedetteError(
                f"{self.stem!r} cannot stand in an #include; use letters, digits, - and _"
            )

    @cached_property
    def graph(self) -> Graph:
        return slide(self.detector.verdict_graph)

    def lowered(self, target: Target) -> list[Function]:
        """`judge`, the reader of its frames or categories, and `restart` if it has state."""
        frames = reads_frames(self.detector)
        target = replace(target, saves_flash=bool(self.detector.card.get(SAVES_FLASH)))
        return [
            lower_record(self.graph, target, "judge", Scalar.U8 if frames else Scalar.F32),
            lower_read_frame(target) if frames else lower_category(self.detector),
            *([lower_restart(self.graph, target, "restart")] if self.graph.states else []),
        ]

    @cached_property
    def footprint(self) -> Footprint:
        functions = self.lowered(DEVICES["cortex-m4"])
        inputs = () if reads_frames(self.detector) else self.detector.inputs
        names = [*self.detector.classes, *(entry.name for entry in inputs)]
        flash = sum(len(name.encode()) + 2 * _WORD_BYTES for name in names)
        flash += sum(each.bytes_in(Storage.CONSTANT) + code_bytes(each) for each in functions)
        return Footprint(flash, stack_bytes(functions[0]), initial_state(self.graph).nbytes)

    def render(self, template: str, **more: object) -> str:
        detector = self.detector
        if self.footprint.stack_bytes > _MAX_STACK_BYTES:
            raise VedetteError(f"the export would need over {_MAX_STACK_BYTES >> 20} MB of stack")
        values = {
            "stem": self.stem,
            "name": symbol_prefix(self.stem),
            "NAME": symbol_prefix(self.stem).upper(),
            "inputs": describe_inputs(detector),
            "classes": detector.classes,
            "is_attack": detector.is_attack.tolist(),
            "input_identifiers": _distinct_identifiers(entry.name for entry in detector.inputs),
            "class_identifiers": _distinct_identifiers(detector.classes),
            "frames": layout if reads_frames(detector) else None,
            "state_length": self.footprint.state_bytes // _WORD_BYTES,
            "caveat": caveat(detector),
            "footprint": self.footprint,
        }
        return _templates().get_template(f"{template}.jinja").render(values | more)

    def header(self) -> dict[str, bytes]:
        return {f"{self.stem}.h": self.render("model.h").encode()}

    def example(self, suffix: str) -> dict[str, bytes]:
        """A folder beside the export, whose code is in STEM and this suffix."""
        return {
            f"{self.stem}_example/{name}": self.render(name, suffix=suffix).encode()
            for name in ("main.c", "CMakeLists.txt")
        }
