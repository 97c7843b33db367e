"""Outputs appear whole or not at all, and never replace an input."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from vedette.errors import VedetteError


def check_output(output: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuse a bad destination before any long work starts."""
    if output.is_dir():
        raise VedetteError(f"{output}: is a folder; name a file to write")
    if not output.parent.is_dir():
        raise VedetteError(f"{output}: the folder {output.parent} does not exist")
    # What exists may be a device, or a log to append to.
    if not output.exists() and not os.access(folder := output.resolve().parent, os.W_OK):
        raise VedetteError(f"{output}: the folder {folder} cannot be written; choose another")
    if output.is_file() and any(path.exists() and output.samefile(path) for path in inputs):
        raise VedetteError(f"{output}: is also an input; choose another output")


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Write beside `path`, and rename into place only if the block finishes."""
    check_output(path)
    if path.exists() and not path.is_file():
        # A pipe or a device such as /dev/null must stay what it is.
        with path.open("wb") as stream:
            yield stream
        return
    target = path.resolve()
    partial = target.with_name(f".vedette-{os.urandom(6).hex()}.partial")
    try:
        with partial.open("xb") as file:
            if target.exists():
                shutil.copymode(target, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        if error.filename not in (None, str(partial)) or isinstance(error, BrokenPipeError):
            raise
        raise VedetteError(f"{path}: cannot be written: {error.strerror or error}") from None
    finally:
        partial.unlink(missing_ok=True)
