"""The `lsml` command. Commands import what they need when they run, so that `lsml --help` stays quick."""

import logging
import os
import signal
import sys
from collections.abc import Callable
from typing import Annotated, NoReturn

import typer

from lsml_dask.cli import building, exporting, maintaining, predicting, scoring, searching, serving, showing
from lsml_dask.cli.help import GroupedCommands, GroupedFlags
from lsml_dask.cli.terminal import WarningHandler, say
from lsml_dask.errors import Collected, DamagedStore, InputError, LsmlError, interrupted
from lsml_dask.version import __version__

_COMMANDS: dict[str, list[Callable[..., None]]] = {
    "To start with": [showing.demo, building.index, serving.serve, searching.query, exporting.neighbors],
    "See whether it helped": [scoring.evaluate, showing.report],
    "For other programs": [exporting.export, exporting.transform, predicting.predict],
    "Look into a store": [maintaining.info, maintaining.skipped, maintaining.history, maintaining.views],
    "Look after a store": [maintaining.rollback, maintaining.forget, maintaining.verify, maintaining.gc],
}

app = typer.Typer(
    cls=GroupedCommands,
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for _title, _commands in _COMMANDS.items():
    for _command in _commands:
        app.command(cls=GroupedFlags if _command is building.index else None, rich_help_panel=_title)(_command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"lsml-dask {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Re-index an image archive from a few labels or clicks, so that "more like this" follows your idea of similar."""


def _fail(message: str, status: int) -> NoReturn:
    say(f"error: {message}")
    sys.exit(status)


def _stop(number: int, _: object) -> NoReturn:
    """End the command by an exception, so that its workers and scratch files go too."""
    interrupted.set()
    logging.disable()  # dask reports each connection that is cut, with a traceback
    say("Stopping.")
    sys.exit(128 + number)


def main() -> None:
    """Run the command line, and turn each expected failure into one line and an exit status."""
    logger = logging.getLogger("lsml_dask")
    logger.handlers = [WarningHandler()]
    logger.propagate = False
    logging.getLogger("distributed.client").disabled = True  # the run says in one line that its scheduler is lost
    for number in (signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, _stop)
    try:
        app(prog_name="lsml")
    except InputError as error:
        _fail(str(error), 2)
    except Collected as error:
        _fail(str(error), 1)
    except DamagedStore as error:
        _fail(f"The store is damaged: {error}. `lsml verify` lists all faults; `lsml index --repair` mends most.", 1)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (LsmlError, OSError) as error:
        _fail(str(error), 1)
