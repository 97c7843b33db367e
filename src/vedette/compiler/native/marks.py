"""Which functions are kernels, and a digest of everything that their machine code depends on."""

import hashlib
from collections.abc import Callable, Iterator
from enum import EnumType
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from vedette.compiler.native.memory import LOADS

KERNELS: set[Callable[..., Any]] = set()


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Let native code call this function. From Python it runs as it is written."""
    KERNELS.add(function)
    return function


def digest(function: Callable[..., Any], *settings: object) -> str:
    return hashlib.sha256(repr((settings, *_parts(function, (), set()))).encode()).hexdigest()


def _parts(value: Any, names: tuple[str, ...], seen: set[object]) -> Iterator[object]:
    """Numba freezes the globals that a kernel reads. `names` are those that its reader uses."""
    if isinstance(value, FunctionType):
        if value not in KERNELS:
            yield LOADS.get(value, value.__qualname__)
        elif value not in seen:
            seen.add(value)
            yield value.__defaults__
            yield from _code_parts(value.__code__, value.__globals__, seen)
    elif isinstance(value, ModuleType):
        for name in filter(vars(value).__contains__, names if value is not np else ()):
            yield name
            yield from _parts(vars(value)[name], (), seen)
    elif isinstance(value, np.ndarray):
        yield value.dtype, value.shape, hashlib.sha256(value.tobytes()).digest()
    else:
        yield list(value) if isinstance(value, EnumType) else value


def _code_parts(code: CodeType, scope: dict[str, Any], seen: set[object]) -> Iterator[object]:
    yield code.co_code, code.co_names
    for constant in code.co_consts:
        yield from _code_parts(constant, scope, seen) if type(constant) is CodeType else [constant]
    for name in code.co_names:
        if name in scope:  # others are attributes and built-ins
            yield name
            yield from _parts(scope[name], code.co_names, seen)
