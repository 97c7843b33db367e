"""The `vedette` command. Each file is one thin command; this one sets exit codes and messages."""

import gc
import io
import logging
import os
import signal
import sys
from functools import cache
from pathlib import Path

import typer
import typer.core

from vedette.cli import (
    bench,
    demo,
    detect,
    evaluate,
    export,
    features,
    inspect,
    predict,
    reproduce,
    simulate,
    train,
)
from vedette.console import log, printable
from vedette.errors import UsageError, VedetteError

FAILED, WRONG_USAGE = 1, 2
_OBJECTS_BETWEEN_COLLECTIONS = 50_000

# Help is plain. With Rich installed, Typer 0.20 would still escape its brackets.
typer.core.HAS_RICH = False
app = typer.Typer(
    help="Train small intrusion detectors, compile them, and run them where the traffic is.",
    epilog="To begin, run: vedette demo. Each command has --help, with examples.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_COMMANDS = demo, detect, train, predict, evaluate, features, inspect, export, bench, simulate
for _module in (*_COMMANDS, reproduce):
    app.command()(getattr(_module, _module.__name__.rpartition(".")[2]))


@cache
def _add_federate() -> None:
    """Only when it may be needed: its many options would add 10 ms to every other command."""
    from vedette.cli.federate import federate

    app.add_typer(federate, name="federate")


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"vedette {version('vedette')}")
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(
        False, "--version", callback=_show_version, help="Show the version."
    ),
) -> None:
    pass


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + printable(record.getMessage()), file=sys.stderr)


def _fail(message: str, status: int) -> int:
    print(f"vedette: {printable(message)}", file=sys.stderr)
    return status


def run(arguments: list[str]) -> int:
    """The exit status: 0 done, 1 failed, 2 wrong usage."""
    if not arguments or arguments[0] in ("federate", "-h", "--help"):
        _add_federate()
    log.addHandler(notes := _Notes())
    log.setLevel(logging.INFO)
    try:
        app(arguments, prog_name="vedette", obj=arguments)
    except SystemExit as done:
        return int(done.code or 0)
    except VedetteError as error:
        return _fail(str(error), WRONG_USAGE if isinstance(error, UsageError) else FAILED)
    except OSError as error:
        return _fail(f"{error.filename or 'output'}: {error.strerror or error}", FAILED)
    except MemoryError:
        return _fail("out of memory", FAILED)
    finally:
        log.removeHandler(notes)
    return 0


def main() -> None:
    # Imports make many objects and no garbage. Searching them costs a fifth of a short command.
    gc.freeze()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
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
    status = run(sys.argv[1:])
    try:
        sys.stdout.flush()
    except OSError as error:
        status = (
            FAILED
            if isinstance(error, BrokenPipeError)
            else _fail(f"output: {error.strerror}", FAILED)
        )
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.exit(status)
