"""The `vedette` command. Each file is one thin command; this one sets exit codes and messages."""

import logging
import sys
from collections.abc import Sequence
from importlib import import_module

import typer
import typer.core

from vedette.console import log, printable
from vedette.errors import UsageError, VedetteError

FAILED, WRONG_USAGE = 1, 2
COMMANDS = (
    *("demo", "detect", "train", "predict", "evaluate", "features"),
    *("inspect", "export", "bench", "simulate", "reproduce", "federate"),
)

# Help is plain. With Rich installed, Typer 0.20 would still escape its brackets.
typer.core.HAS_RICH = False


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"vedette {version('vedette')}")
        raise typer.Exit


def _options(
    version: bool = typer.Option(
        False, "--version", callback=_show_version, help="Show the version."
    ),
) -> None:
    pass


def _app(names: Sequence[str]) -> typer.Typer:
    app = typer.Typer(
        callback=_options,
        help="Train small intrusion detectors, compile them, and run them where the traffic is.",
        epilog="To begin, run: vedette demo. Each command has --help, with examples.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name in names:
        command = getattr(import_module(f"{__name__}.{name}"), name)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command()(command)
    return app


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + printable(record.getMessage()), file=sys.stderr)


def fail(message: str, status: int) -> int:
    print(f"vedette: {printable(message)}", file=sys.stderr)
    return status


def run(arguments: list[str]) -> int:
    """The exit status: 0 done, 1 failed, 2 wrong usage."""
    # Setting up the other commands' options would only slow the start.
    app = _app([name for name in arguments[:1] if name in COMMANDS] or COMMANDS)
    log.addHandler(notes := _Notes())
    log.setLevel(logging.INFO)
    try:
        app(arguments, prog_name="vedette", obj=arguments)
    except SystemExit as done:
        return int(done.code or 0)
    except VedetteError as error:
        return fail(str(error), WRONG_USAGE if isinstance(error, UsageError) else FAILED)
    except OSError as error:
        return fail(f"{error.filename or 'output'}: {error.strerror or error}", FAILED)
    except MemoryError:
        return fail("out of memory", FAILED)
    finally:
        log.removeHandler(notes)
    return 0
