"""The loop form: typed expressions with explicit vector lanes, inside plain loops.

Lowering decides everything about a schedule here. The printers only spell it out.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import reduce
from typing import Any

import numpy as np

from vedette.graph import Array

_MAX_BLOCKS_TO_OPTIMISE = 600


class Scalar(Enum):
    F32 = "float32"
    I32 = "int32"
    U32 = "uint32"
    I16 = "int16"
    U16 = "uint16"
    I8 = "int8"
    U8 = "uint8"
    BOOL = "bool"
    INDEX = "intp"  # signed, as wide as the target's pointers

    @property
    def is_unsigned(self) -> bool:
        return np.dtype(self.value).kind in "ub"

    @property
    def size_bytes(self) -> int:
        return np.dtype(self.value).itemsize


@dataclass(frozen=True)
class Type:
    scalar: Scalar
    lanes: int = 1


class Kind(Enum):
    CONST = auto()
    VAR = auto()
    LOAD = auto()
    ADD = auto()
    SUB = auto()
    MUL = auto()
    DIV = auto()
    AND = auto()
    OR = auto()
    SHL = auto()
    SHR = auto()  # of an integer that is not negative
    LT = auto()  # comparisons are false if either side is NaN
    LE = auto()
    EQ = auto()
    NOT = auto()
    SELECT = auto()
    MULADD = auto()  # a * b + c, fused where the CPU can
    SQRT = auto()  # correctly rounded
    CAST = auto()
    BITCAST = auto()
    # These arise only where there is more than one lane.
    DOT = auto()  # c + the integers packed in a, times those in b, as the target's Dot packs them
    SPLAT = auto()
    SHUFFLE = auto()  # fixed lanes from two vectors
    PERMUTE = auto()  # a[b[lane] % lanes]
    ANY = auto()


class Storage(Enum):
    INPUT = auto()
    OUTPUT = auto()
    CONSTANT = auto()
    STACK = auto()  # working memory, which compiled code may keep elsewhere if it is large


type Operand = "Expr | float"


@dataclass(frozen=True, eq=False)
class Expr:
    kind: Kind
    type: Type
    args: tuple[Expr, ...] = ()
    value: Any = None  # a constant, a variable's name, a load's buffer, or a shuffle's lanes

    def like(self, other: Operand) -> Expr:
        if not isinstance(other, Expr):
            return Expr(Kind.CONST, self.type, value=other)
        assert other.type == self.type, (self.type, other.type)
        return other

    def equals_const(self, value: int) -> bool:
        return self.kind is Kind.CONST and self.value == value

    def _binary(self, kind: Kind, other: Operand) -> Expr:
        return Expr(kind, self.type, (self, self.like(other)))

    def _compare(self, kind: Kind, other: Operand) -> Expr:
        return Expr(kind, Type(Scalar.BOOL, self.type.lanes), (self, self.like(other)))

    def split_offset(self) -> tuple[Expr, int]:
        if self.kind is Kind.ADD and self.args[1].kind is Kind.CONST:
            return self.args[0], self.args[1].value
        return (self.like(0), self.value) if self.kind is Kind.CONST else (self, 0)

    # Index arithmetic is folded to a variable part plus a constant. Addresses then share their
    # variable part, and printed C reads as a person would write it.
    def __add__(self, other: Operand) -> Expr:
        other = self.like(other)
        if self.type.scalar is not Scalar.INDEX:
            return self._binary(Kind.ADD, other)
        (left, offset), (right, more) = self.split_offset(), other.split_offset()
        terms = [t for t in (left, right, self.like(offset + more)) if not t.equals_const(0)]
        return reduce(lambda a, b: a._binary(Kind.ADD, b), terms) if terms else self.like(0)

    def __mul__(self, other: Operand) -> Expr:
        other = self.like(other)
        if self.type.scalar is Scalar.INDEX:
            if self.kind is other.kind is Kind.CONST:
                return self.like(self.value * other.value)
            if self.equals_const(0) or other.equals_const(1):
                return self
            variable, offset = self.split_offset()
            if offset and other.kind is Kind.CONST:
                return variable * other + offset * other.value
        return self._binary(Kind.MUL, other)

    def __sub__(self, other: Operand) -> Expr:
        return self._binary(Kind.SUB, other)

    def __truediv__(self, other: Operand) -> Expr:
        return self._binary(Kind.DIV, other)

    def __and__(self, other: Operand) -> Expr:
        return self._binary(Kind.AND, other)

    def __or__(self, other: Operand) -> Expr:
        return self._binary(Kind.OR, other)

    def __lshift__(self, bits: int) -> Expr:
        return self._binary(Kind.SHL, bits) if bits else self

    def __rshift__(self, bits: int) -> Expr:
        return self._binary(Kind.SHR, bits) if bits else self

    def __invert__(self) -> Expr:
        return Expr(Kind.NOT, self.type, (self,))

    def __lt__(self, other: Operand) -> Expr:
        return self._compare(Kind.LT, other)

    def __le__(self, other: Operand) -> Expr:
        return self._compare(Kind.LE, other)

    def __gt__(self, other: Operand) -> Expr:
        return self.like(other) < self

    def __ge__(self, other: Operand) -> Expr:
        return self.like(other) <= self

    def eq(self, other: Operand) -> Expr:
        return self._compare(Kind.EQ, other)

    def is_nan(self) -> Expr:
        return ~self.eq(self)

    def at_least(self, low: Operand) -> Expr:
        """NaN gives `low`."""
        return select(self > low, self, self.like(low))

    def at_most(self, high: Operand) -> Expr:
        """NaN gives `high`."""
        return select(self < high, self, self.like(high))

    def muladd(self, factor: Operand, addend: Operand) -> Expr:
        return Expr(Kind.MULADD, self.type, (self, self.like(factor), self.like(addend)))

    def sqrt(self) -> Expr:
        return Expr(Kind.SQRT, self.type, (self,))

    def cast(self, scalar: Scalar) -> Expr:
        """Convert the value. A float must be in range, and is cut towards zero."""
        if scalar is self.type.scalar:
            return self
        return Expr(Kind.CAST, replace(self.type, scalar=scalar), (self,))

    def bitcast(self, scalar: Scalar) -> Expr:
        """Between F32 and U32."""
        if scalar is self.type.scalar:
            return self
        return Expr(Kind.BITCAST, replace(self.type, scalar=scalar), (self,))

    def splat(self, lanes: int) -> Expr:
        return self if lanes == 1 else Expr(Kind.SPLAT, Type(self.type.scalar, lanes), (self,))

    def shuffle(self, other: Expr, lanes: list[int]) -> Expr:
        return Expr(Kind.SHUFFLE, self.type, (self, other), lanes)

    def permute(self, lanes: Expr) -> Expr:
        return Expr(Kind.PERMUTE, self.type, (self, lanes))

    def any(self) -> Expr:
        return self if self.type.lanes == 1 else Expr(Kind.ANY, Type(Scalar.BOOL), (self,))


# For C, which is written before the CPU is known. Its compiler drops the code that is ruled out.
IS_64_BIT = Expr(Kind.VAR, Type(Scalar.BOOL), value="VEDETTE_64_BIT")


def const(value: float, scalar: Scalar = Scalar.INDEX, lanes: int = 1) -> Expr:
    return Expr(Kind.CONST, Type(scalar, lanes), value=value)


def index(value: Expr | int) -> Expr:
    return value.cast(Scalar.INDEX) if isinstance(value, Expr) else const(int(value))


def select(condition: Expr, if_true: Expr, if_false: Operand) -> Expr:
    return Expr(Kind.SELECT, if_true.type, (condition, if_true, if_true.like(if_false)))


def dot(inputs: Expr, weights: Expr, total: Expr) -> Expr:
    return Expr(Kind.DOT, total.type, (inputs, weights, total))


@dataclass(frozen=True, eq=False)
class Buffer:
    name: str
    scalar: Scalar
    storage: Storage
    length: int = 0
    data: Array | None = None

    @property
    def size_bytes(self) -> int:
        return self.length * self.scalar.size_bytes

    def load(self, at: Expr | int, lanes: int = 1) -> Expr:
        return Expr(Kind.LOAD, Type(self.scalar, lanes), (index(at),), self)


@dataclass(frozen=True)
class Assign:
    variable: Expr
    value: Expr
    declares: bool


@dataclass(frozen=True)
class Store:
    buffer: Buffer
    at: Expr
    value: Expr


@dataclass(frozen=True)
class For:
    counter: Expr
    start: Expr
    stop: Expr
    step: int
    body: list[Statement]


@dataclass(frozen=True)
class While:
    condition: Expr
    body: list[Statement]


@dataclass(frozen=True)
class If:
    condition: Expr
    body: list[Statement]
    otherwise: list[Statement] = field(default_factory=list)


@dataclass(frozen=True)
class Either:
    """Makes `alias` a name for one of two buffers, to read from.

    The printers pass it through a volatile, or an optimiser would choose again at every read.
    """

    alias: Buffer
    condition: Expr
    if_true: Buffer
    if_false: Buffer


@dataclass(frozen=True)
class Prefetch:
    """A hint, which may point past the end of the buffer."""

    buffer: Buffer
    at: Expr


@dataclass(frozen=True)
class Comment:
    text: str


type Statement = Assign | Store | For | While | If | Either | Prefetch | Comment


def every_statement(body: list[Statement]) -> Iterator[Statement]:
    for statement in body:
        yield statement
        if isinstance(statement, For | While | If):
            yield from every_statement(statement.body)
        if isinstance(statement, If):
            yield from every_statement(statement.otherwise)


@dataclass(frozen=True)
class Function:
    name: str
    parameters: list[Buffer | Expr]
    buffers: list[Buffer]  # its constants and its stack
    body: list[Statement]

    @property
    def is_sprawling(self) -> bool:
        """An optimiser's time grows with the square of the number of loops and branches.

        Those of a tree, which alone have two arms, cost it far less.
        """
        blocks = sum(
            isinstance(each, For | While) or (isinstance(each, If) and not each.otherwise)
            for each in every_statement(self.body)
        )
        return blocks > _MAX_BLOCKS_TO_OPTIMISE

    def bytes_in(self, storage: Storage) -> int:
        return sum(buffer.size_bytes for buffer in self.buffers if buffer.storage is storage)
