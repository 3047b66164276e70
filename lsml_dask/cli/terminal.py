"""What the commands print. Results go to stdout; progress and warnings go to stderr."""

import json
import logging
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from itertools import groupby
from typing import Any

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(value: object) -> str:
    """Return text that cannot move the cursor or forge a line, whatever a file was named."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], str(value))


def say(message: str) -> None:
    print(printable(message), file=sys.stderr)


class WarningHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(f"{record.levelname.lower()}: {record.getMessage()}")


def print_json(value: Any) -> None:
    print(json.dumps(value))


def table_lines(rows: Iterable[Sequence[object]]) -> list[str]:
    cells = [["" if cell is None else printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in cells]


def print_table(rows: Iterable[Sequence[object]]) -> None:
    for line in table_lines(rows):
        print(line)


def score_lines(scores: list[dict[str, Any]]) -> list[str]:
    """Return the lines of a table of the candidate methods, for each measure that they were scored by."""
    titles = {"rank": "log rank of hidden partners (lower is better)", "order": "hidden ✓ nearer than ✕"}

    def row(score: dict[str, Any]) -> list[str]:
        name = " ".join([score["method"], *(f"{key}={value:g}" for key, value in score["settings"].items())])
        return ["*" * score["chosen"], name, f"{score['score']:.3f}", f"{score['gain']:+.3f} ± {score['error']:.3f}"]

    lines = []
    for title, measured in groupby(scores, key=lambda score: titles[score["measure"]]):
        lines += table_lines([["", "candidate", title, "gain"], *map(row, measured)])
    return lines


@contextmanager
def progress_bars() -> Iterator[Callable[[str, str, int, int], None]]:
    """Show a bar for each stage while the work lasts. Where stderr is a log and not a terminal, show nothing."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description:<10}"), BarColumn(), TimeElapsedColumn(), TextColumn("{task.fields[step]}")
    console = Console(stderr=True)
    bars = Progress(*columns, console=console, redirect_stdout=False, refresh_per_second=4)
    tasks: dict[str, TaskID] = {}

    def report(stage: str, step: str, done: int, total: int) -> None:
        if stage not in tasks:
            tasks[stage] = bars.add_task(stage, step="")
        if step:  # a stage has several steps, and is not finished when one of them is
            bars.update(tasks[stage], completed=done, total=total + 1e-6, step=f"{step} {done}/{total}")
        else:
            bars.update(tasks[stage], completed=done, total=total, step="")

    with bars if console.is_terminal else nullcontext():
        yield report
