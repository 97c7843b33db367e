"""The errors that users are meant to read."""

from collections.abc import Iterator
from contextlib import contextmanager


class VedetteError(ValueError):
    """A problem the user can fix. The message names the file, the place and the cause."""


class UsageError(VedetteError):
    """An option has a value that makes no sense, whatever the data."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import of an optional library into one line with the install command."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise VedetteError(
            f"this needs {error.name}, which is not installed; "
            f"in the Vedette folder, run: pip install '.[{extra}]'"
        ) from None
