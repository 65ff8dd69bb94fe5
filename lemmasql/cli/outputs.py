"""Shows relations on standard output, or writes them to files."""

from __future__ import annotations

import sys
from pathlib import Path

import click

from lemmasql import Output, Outputs
from lemmasql.cli.terminal import format_table, print_diagnostics
from lemmasql.errors import counted

MOST_SHOWN = 50  # rows of each relation, on a terminal


def check_destination(folder: Path | str | None, format: str | None, dialect: str) -> None:
    if format in ("parquet", "xlsx") and not folder and dialect != "souffle":
        raise click.UsageError(f"--format {format} writes files: add -D DIR")


def files_folder(given: Path | str | None, dialect: str) -> Path | str | None:
    """Soufflé's dialect writes to the current folder by default, and takes the folder `-` for standard output."""
    if dialect != "souffle":
        return given
    return None if str(given) == "-" else given or Path()


def write_files(outputs: Outputs, given: Path | str | None, format: str | None) -> None:
    if folder := files_folder(given, outputs.dialect):
        print_diagnostics(*outputs.write(folder, format))


def print_others(outputs: Outputs, folder: Path | str | None, format: str | None) -> None:
    """Shows the outputs that `write_files` left."""
    if outputs.dialect == "souffle":
        for output in outputs.listed:
            if str(folder) == "-" or output.options.get("IO", "file") != "file":
                _print_as_souffle(output, always_has_header=str(folder) == "-")
    elif not folder:
        _print_all(outputs.listed, format)


def print_rows(output: Output, format: str | None, titled: bool = False) -> None:
    """With no format, a table for people. Only a terminal gets less than all of it."""
    if format:
        sys.stdout.flush()
        print_diagnostics(*output.render(format, sys.stdout.buffer))
        return
    total, title = output.count_rows(), click.style(output.name, bold=True)
    if not output.columns:
        click.echo((f"{title}: " if titled else "") + ("true" if total else "false"))
        return
    shown = output.head(MOST_SHOWN if sys.stdout.isatty() else None)
    if titled:
        click.echo(f"{title}: {counted(total, 'row')}")
    if total or not titled:
        click.echo(format_table([column.name for column in output.columns], shown))
    if total > len(shown):
        click.echo(f"... and {counted(total - len(shown), 'more row')}; --format csv shows all", err=True)


def _print_all(outputs: list[Output], format: str | None) -> None:
    if format and len(outputs) > 1:
        raise click.UsageError(f"--format shows one relation, but there are {len(outputs)} outputs: add -D DIR")
    if not outputs:
        click.echo("there is nothing to show: add a rule, or an `output` line", err=True)
    for number, output in enumerate(outputs):
        if number:
            click.echo()
        print_rows(output, format, titled=True)


def _print_as_souffle(output: Output, always_has_header: bool) -> None:
    options = output.options
    if options.get("IO") == "printsize":
        click.echo(f"{output.name}\t{output.count_rows()}")
        return
    header = options.get("attributeNames") or "\t".join(column.name for column in output.columns)
    has_header = always_has_header or options.get("headers") == "true"
    click.echo("\n".join(["---------------", output.name, *([header] if has_header else []), "==============="]))
    print_rows(output._replace(options={**options, "headers": "false"}), "souffle")
    click.echo("===============")
