"""The errors that users are meant to read."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_WITHOUT_BUILDS = ("export", "federate")  # for Python 3.15: ONNX Runtime, LiteRT and Ray


class VedetteError(ValueError):
    """A problem the user can fix. The message names the file, the place and the cause."""


class UsageError(VedetteError):
    """An option has a value that makes no sense, whatever the data."""


def install_command(extra: str) -> str:
    """This very Python's pip finds the extra in the installed Vedette, wherever that came from."""
    return shlex.join([sys.executable, "-m", "pip", "install", f"vedette[{extra}]"])


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import of an optional library into one line with the install command."""
    try:
        yield
    except ModuleNotFoundError as error:
        remedy = f"run: {install_command(extra)}"
        if extra in _WITHOUT_BUILDS and sys.version_info >= (3, 15):
            remedy = f"the `{extra}` extra needs Python 3.14, so install Vedette there"
        raise VedetteError(f"this needs {error.name}, which is not installed; {remedy}") from None
