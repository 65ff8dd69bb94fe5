"""Prints diagnostics, progress and tables. rich could draw the last two, but importing it slows every command."""

from __future__ import annotations

import re
import shutil
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from time import monotonic
from unicodedata import combining, east_asian_width

import click

from lemmasql.display import Row, Value, printable, show_value
from lemmasql.errors import Diagnostic, Error

QUIET_SECONDS = 1.0
NARROWEST_COLUMN = 12


def print_diagnostics(*problems: Diagnostic | Error) -> None:
    def coloured(found: re.Match[str]) -> str:
        return click.style(found[0], fg="red" if found[0].startswith("error") else "yellow", bold=True)

    for problem in problems:
        click.echo(re.sub(r"(?m)^(error|warning)\[[\w-]+\]", coloured, str(problem)) + "\n", err=True)


@contextmanager
def progress_line() -> Iterator[Callable[[str], None]]:
    """On a terminal, a job that takes a while says what it is doing."""
    status, done, started = ["starting"], threading.Event(), monotonic()

    def show() -> None:
        if done.wait(QUIET_SECONDS):
            return
        while not done.is_set():
            line = f"{monotonic() - started:.0f} s  {status[0]}"[: shutil.get_terminal_size().columns - 1]
            click.echo(f"\r{line}\x1b[K", err=True, nl=False)
            done.wait(0.2)
        click.echo("\r\x1b[K", err=True, nl=False)

    thread = threading.Thread(target=show, daemon=True)
    if sys.stderr.isatty():
        thread.start()
    try:
        yield lambda doing: status.__setitem__(0, doing)
    finally:
        done.set()
        if thread.ident:
            thread.join()


def format_table(names: Sequence[str], rows: Sequence[Row]) -> str:
    """Numbers line up on the right. On a terminal, long cells are cut to fit."""
    lines = [list(map(printable, names)), *([_cell(value) for value in row] for row in rows)]
    widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]
    room = shutil.get_terminal_size().columns - 2 * len(names) if sys.stdout.isatty() else sum(widths)
    while sum(widths) > room and max(widths) > NARROWEST_COLUMN:
        widths[widths.index(max(widths))] = max(NARROWEST_COLUMN, min(max(widths) - 1, room))
    numeric = [any(type(row[n]) in (int, float, Decimal) for row in rows) for n in range(len(names))]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join("  ".join(map(_fitted, line, widths, numeric)).rstrip() for line in lines)


def _cell(value: Value) -> str:
    """Text is shown bare, unless it could be taken for something else."""
    if isinstance(value, str) and value and value == value.strip() and value != "null":
        return printable(value)
    return printable('"null"' if value == "null" else show_value(value))


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if combining(character) else 1 + (east_asian_width(character) in "WF") for character in text)


def _fitted(text: str, width: int, on_the_right: bool) -> str:
    if _width(text) > width:
        text = text[: width - 1]
        while _width(text) >= width:
            text = text[:-1]
        text += "…"
    padding = " " * (width - _width(text))
    return padding + text if on_the_right else text + padding
