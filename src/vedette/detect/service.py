"""What keeps a sensor going for months: signals, reloading, and word of what it is missing.

Signal handlers only queue their signal. A thread does the work, so that packets are read meanwhile,
and no lock is taken inside a handler.
"""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from queue import Empty, SimpleQueue

from vedette.console import counted, log
from vedette.detect.alert_log import AlertLog
from vedette.detect.allow import AllowList
from vedette.detect.watch import Watch
from vedette.errors import VedetteError
from vedette.graph import Detector, file

_HANG_UP = getattr(signal, "SIGHUP", None)
_TICK_S = 0.25
_PATIENCE_S = 2  # `timeout` and process groups deliver one request twice
_BETWEEN_WARNINGS_S = 60
_LOSSES = {
    "kernel_drops": "the kernel dropped {}, which came faster than they were read",
    "lost_alerts": "{} could not be held until the log can be written",
}


def reload(watch: Watch, model: Path | None, check: Callable[[Detector], None]) -> None:
    """Takes the new model and allow-list together, or neither. `check` may refuse the model."""
    if not (model or watch.allow):
        return
    detector, allow = watch.detector, watch.allow
    try:
        # An unchanged model stays, so that rotating logs does not restart its streams.
        if model and file.to_bytes(loaded := file.load(model)) != file.to_bytes(detector):
            check(detector := loaded)
        if allow:
            allow = AllowList(allow.path)
            allow.require_classes(detector.classes)
    except (VedetteError, OSError) as error:
        log.warning("%s; nothing was reloaded", error)
        return
    watch.detector, watch.allow = detector, allow
    log.info("Reloaded %s", " and ".join(str(p) for p in (model, allow and allow.path) if p))


class _Keeper(threading.Thread):
    def __init__(self, watch: Watch, alerts: AlertLog, on_hang_up: Callable[[], None]) -> None:
        super().__init__(name="vedette-service", daemon=True)
        self._watch, self._alerts, self._on_hang_up = watch, alerts, on_hang_up
        self._signals: SimpleQueue[int | None] = SimpleQueue()
        self._had_terminal = os.isatty(sys.stderr.fileno())
        self._stop_asked_s: float | None = None
        self._warned = dict.fromkeys(_LOSSES, (0, -float("inf")))  # of how many, and when

    def receive(self, number: int, _: object) -> None:
        if number != _HANG_UP:
            self._stop_asked_s = self._stop_asked_s or time.monotonic()
            if time.monotonic() - self._stop_asked_s > _PATIENCE_S:
                raise KeyboardInterrupt
        self._signals.put(number)

    def finish(self) -> None:
        self._signals.put(None)
        self.join()

    def run(self) -> None:
        while True:
            # Neither a quiet tick nor a standard error that is gone may end the thread.
            with suppress(Empty, OSError):
                if (number := self._signals.get(timeout=_TICK_S)) is None:
                    return
                self._obey(number)
            with suppress(OSError):
                self._alerts.retry()
                if self._alerts.is_unread:
                    self._watch.stop.set()
                self._warn_of_losses()

    def _obey(self, number: int) -> None:
        terminal_closed = self._had_terminal and not os.isatty(sys.stderr.fileno())
        if number != _HANG_UP or terminal_closed:
            self._watch.stop.set()
        else:
            self._alerts.reopen()
            self._on_hang_up()

    def _warn_of_losses(self) -> None:
        for name, (known, at_s) in self._warned.items():
            total, now_s = self._watch.counts[name], time.monotonic()
            if total > known and now_s - at_s > _BETWEEN_WARNINGS_S:
                self._warned[name] = total, now_s
                noun = "packet" if name == "kernel_drops" else "alert"
                log.warning(_LOSSES[name].format(counted(total - known, noun)))


@contextmanager
def serving(watch: Watch, alerts: AlertLog, on_hang_up: Callable[[], None]) -> Iterator[None]:
    """SIGTERM and Ctrl-C ask the watch to stop. Repeated after a while, they interrupt it."""
    keeper = _Keeper(watch, alerts, on_hang_up)
    keeper.start()
    with ExitStack() as undo:
        if threading.current_thread() is threading.main_thread():
            for number in filter(None, (signal.SIGINT, signal.SIGTERM, _HANG_UP)):
                undo.callback(signal.signal, number, signal.signal(number, keeper.receive))
        undo.callback(keeper.finish)
        yield
