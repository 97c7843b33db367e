"""What was read before an input's damage still counts, so the error waits for it to be reported."""

from vedette.console import log
from vedette.errors import VedetteError


class Damage:
    """A `with` block that holds the first VedetteError, and warns of any that follow."""

    def __init__(self) -> None:
        self._error: VedetteError | None = None

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> bool:
        if not isinstance(error, VedetteError):
            return False
        if self._error:
            log.warning("%s", error)
        self._error = self._error or error
        return True

    def raise_if_any(self) -> None:
        if self._error:
            raise self._error
