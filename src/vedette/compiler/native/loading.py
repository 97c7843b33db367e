"""Kernels that Python calls: built on first use, cached, and loaded into this process."""

import functools
import hashlib
import os
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from vedette.compiler import cache
from vedette.compiler.entry import HEADER_BYTES, load_entry
from vedette.compiler.native.marks import digest, kernel
from vedette.compiler.target import host
from vedette.console import log, waiting
from vedette.errors import VedetteError

BOUNDS_CHECK_VARIABLE = "NUMBA_BOUNDSCHECK"
# The first array of a call holds these, and then each argument's value or length.
RESULT, RAISED, FIRST_ARGUMENT = range(3)
_RELEASES_THE_GIL = 2  # as a batch of this many records does
_LOCK = threading.Lock()


def checks_bounds() -> bool:
    return os.environ.get(BOUNDS_CHECK_VARIABLE) == "1"


@functools.cache
def _toolchain_digest() -> bytes:
    here = Path(__file__).parent
    sources = [*sorted(here.glob("*.py")), here.with_name("entry.py")]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).digest()


class Entry:
    """Takes integers and contiguous one-dimensional arrays, and returns an integer.

    An array that it writes to must not overlap another.
    """

    def __init__(self, function: Callable[..., int], kinds: tuple[Any, ...]) -> None:
        self.function = kernel(function)
        self.dtypes = tuple(None if kind is int else np.dtype(kind) for kind in kinds)
        self.loaded: dict[bool, Callable[..., object]] = {}

    def __call__(self, *arguments: Any) -> int:
        if (checked := checks_bounds()) not in self.loaded:
            prepare(self)
        numbers, arrays = [0] * FIRST_ARGUMENT, []
        for value, dtype in zip(arguments, self.dtypes, strict=True):
            if dtype is None:
                numbers.append(value)
            elif value.dtype == dtype and value.ndim == 1 and value.flags.c_contiguous:
                numbers.append(len(value))
                arrays.append(value)
            else:
                raise TypeError(f"{self.function.__name__} needs a contiguous vector of {dtype}")
        call = np.array(numbers, np.int64)
        self.loaded[checked](_RELEASES_THE_GIL, call, *arrays)
        if call[RAISED]:
            raise IndexError(f"{self.function.__name__} went out of bounds")
        return int(call[RESULT])

    def cache_key(self) -> str:
        settings = self.dtypes, host(), checks_bounds(), HEADER_BYTES
        return digest(self.function, _toolchain_digest(), settings)


def entry(*kinds: Any) -> Callable[[Callable[..., int]], Entry]:
    """For a module-level function. Each kind is `int`, or the dtype of an array."""
    return lambda function: Entry(function, kinds)


def prepare(*entries: Entry) -> None:
    """Load these now. Those that are not in the cache are compiled side by side."""
    with _LOCK:
        keys = {each: each.cache_key() for each in entries if checks_bounds() not in each.loaded}
        codes = {each: cache.read(key) for each, key in keys.items()}
        if missing := [each for each, code in codes.items() if code is None]:
            log.info("Compiling native code for this machine; later runs start at once")
            with waiting("Compiling"):
                codes |= _build(missing)
            if not all(cache.write(keys[each], codes[each] or b"") for each in missing):
                log.warning(
                    "the code could not be kept, so the next run compiles it again; "
                    "set %s to a folder that you can write", cache.FOLDER_VARIABLE,
                )  # fmt: skip
        for each, code in codes.items():
            assert code is not None
            each.loaded[checks_bounds()] = load_entry(code, host())


def _build(entries: list[Entry]) -> dict[Entry, bytes]:
    """Numba takes a second to start, so each core gets one child, and a share of the work."""
    import subprocess

    # The user's Numba settings are not meant for this. Optimising waits for the whole module.
    settings = {key: value for key, value in os.environ.items() if not key.startswith("NUMBA_")}
    settings |= {"NUMBA_OPT": "0", BOUNDS_CHECK_VARIABLE: str(int(checks_bounds()))}
    settings["PYTHONPATH"] = os.pathsep.join(sys.path)
    pipes: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    cores, children, codes = (
        min(os.process_cpu_count() or 1, len(entries)),
        [],
        dict[Entry, bytes](),
    )
    with ExitStack() as running:
        for share in (entries[first::cores] for first in range(cores)):
            names = [f"{each.function.__module__}.{each.function.__name__}" for each in share]
            command = [sys.executable, "-P", "-m", "vedette.compiler.native.build", *names]
            child = running.enter_context(subprocess.Popen(command, env=settings, **pipes))
            running.callback(child.kill)  # so that a signal need not wait for it
            children.append((child, share, names))
        for child, share, names in children:
            printed, complaint = child.communicate()
            if child.returncode:
                error = VedetteError(f"{', '.join(names)} could not be compiled for this machine")
                error.add_note(complaint.decode(errors="replace"))
                raise error
            codes |= zip(share, map(bytes.fromhex, printed.decode().split()), strict=True)
    return codes
