"""Builds a function in the loop form, one statement at a time."""

from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import numpy as np

from vedette.compiler.loops import (
    Assign,
    Buffer,
    Either,
    Expr,
    For,
    Function,
    If,
    Kind,
    Scalar,
    Statement,
    Storage,
    Store,
    Type,
    While,
    index,
)
from vedette.errors import VedetteError
from vedette.graph import Array

MAX_STATEMENTS = 20_000
MAX_CONSTANT_BYTES = 256 << 20
MAX_WORKING_BYTES = 64 << 20


class TooLargeError(VedetteError):
    """A valid graph whose code would take too long to compile, or too much memory."""

    def __init__(self, need: str) -> None:
        super().__init__(f"the model is too large to compile: it needs over {need}")


class Writer:
    def __init__(self, name: str) -> None:
        self.function = Function(name, [], [], [])
        self._block = self.function.body
        self._uses: Counter[str] = Counter()
        self._statements = 0
        self._bytes: Counter[Storage] = Counter()

    @property
    def statements_left(self) -> int:
        return MAX_STATEMENTS - self._statements

    def _fresh(self, name: str) -> str:
        self._uses[name] += 1
        return f"{name}_{self._uses[name]}"

    def emit(self, statement: Statement) -> None:
        self._statements += 1
        if self._statements > MAX_STATEMENTS:
            raise TooLargeError(f"{MAX_STATEMENTS:,} statements")
        self._block.append(statement)

    def _own(self, buffer: Buffer, limit_bytes: int, what: str) -> Buffer:
        self._bytes[buffer.storage] += buffer.size_bytes
        if self._bytes[buffer.storage] > limit_bytes:
            raise TooLargeError(f"{limit_bytes >> 20} MB of {what}")
        self.function.buffers.append(buffer)
        return buffer

    def buffer_parameter(self, name: str, scalar: Scalar, storage: Storage) -> Buffer:
        self.function.parameters.append(buffer := Buffer(name, scalar, storage))
        return buffer

    def index_parameter(self, name: str) -> Expr:
        self.function.parameters.append(value := Expr(Kind.VAR, Type(Scalar.INDEX), value=name))
        return value

    def constant(self, name: str, data: Array) -> Buffer:
        flat = np.ascontiguousarray(data).ravel()
        buffer = Buffer(
            self._fresh(name), Scalar(flat.dtype.name), Storage.CONSTANT, flat.size, flat
        )
        return self._own(buffer, MAX_CONSTANT_BYTES, "constants")

    def indices(self, name: str, values: Array) -> Buffer:
        """A constant of non-negative integers, in the narrowest type that holds them."""
        return self.constant(name, values.astype(np.min_scalar_type(int(values.max(initial=0)))))

    def stack(self, name: str, scalar: Scalar, length: int) -> Buffer:
        buffer = Buffer(self._fresh(name), scalar, Storage.STACK, length)
        return self._own(buffer, MAX_WORKING_BYTES, "working memory")

    def either(self, name: str, condition: Expr, if_true: Buffer, if_false: Buffer) -> Buffer:
        alias = Buffer(self._fresh(name), if_true.scalar, Storage.INPUT)
        self.emit(Either(alias, condition, if_true, if_false))
        return alias

    def let(self, name: str, value: Expr) -> Expr:
        """A new variable. An expression used twice is computed twice unless it has one."""
        variable = Expr(Kind.VAR, value.type, value=self._fresh(name))
        self.emit(Assign(variable, value, declares=True))
        return variable

    def set(self, variable: Expr, value: Expr) -> None:
        self.emit(Assign(variable, variable.like(value), declares=False))

    def store(self, buffer: Buffer, at: Expr | int, value: Expr) -> None:
        assert value.type.scalar is buffer.scalar, (buffer.name, value.type)
        self.emit(Store(buffer, index(at), value))

    @contextmanager
    def _writing_to(self, block: list[Statement]) -> Iterator[None]:
        outer, self._block = self._block, block
        yield
        self._block = outer

    def _inside(self, statement: For | While | If) -> AbstractContextManager[None]:
        self.emit(statement)
        return self._writing_to(statement.body)

    def otherwise(self) -> AbstractContextManager[None]:
        """The other arm of the `when` that has just ended."""
        last = self._block[-1]
        assert isinstance(last, If)
        return self._writing_to(last.otherwise)

    @contextmanager
    def loop(
        self, name: str, stop: Expr | int, step: int = 1, start: Expr | int = 0
    ) -> Iterator[Expr]:
        if isinstance(start, int) and isinstance(stop, int) and start < stop <= start + step:
            yield index(start)
            return
        counter = Expr(Kind.VAR, Type(Scalar.INDEX), value=self._fresh(name))
        with self._inside(For(counter, index(start), index(stop), step, [])):
            yield counter

    @contextmanager
    def repeat_while(self, condition: Expr) -> Iterator[None]:
        with self._inside(While(condition, [])):
            yield

    @contextmanager
    def when(self, condition: Expr) -> Iterator[None]:
        with self._inside(If(condition, [])):
            yield
