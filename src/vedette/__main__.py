"""The process of the `vedette` command: its signals and streams, and a quick start."""

import gc
import io
import os
import signal
import sys
from pathlib import Path

_INTERRUPTED = 130
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


def _set_up() -> None:
    # Imports make many objects and no garbage. Searching them costs a tenth of a short command.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    # NumPy's idle threads would otherwise spin on the other cores for a while after they start.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    # As Ctrl-C does, so that a half-written output is removed.
    for name in "SIGTERM", "SIGHUP":
        if (number := getattr(signal, name, 0)) and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    # Closed by the caller, they would be None, and the next file opened would take their place.
    for name, mode in ("stdin", "r"), ("stdout", "w"), ("stderr", "w"):
        if getattr(sys, name) is None:
            setattr(sys, name, Path(os.devnull).open(mode))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def main() -> None:
    try:
        _set_up()
        from vedette.cli import FAILED, fail, run

        status = run(sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
    try:
        sys.stdout.flush()
    except OSError as error:
        status = (
            FAILED
            if isinstance(error, BrokenPipeError)
            else fail(f"output: {error.strerror}", FAILED)
        )
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    gc.freeze()  # spares the last collections, which would visit every module
    sys.exit(status)


if __name__ == "__main__":
    main()
