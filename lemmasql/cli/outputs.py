"""Shows relations on standard output, or writes them to files."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import click
from duckdb import DuckDBPyConnection as Connection

from lemmasql import sources
from lemmasql.cli.terminal import format_table, print_diagnostics
from lemmasql.engine.database import count_of, worded
from lemmasql.errors import DataError, Diagnostic, counted
from lemmasql.sources.paths import matching
from lemmasql.sql import text
from lemmasql.sql.factored import Factored
from lemmasql.syntax.tree import Column

MOST_SHOWN = 50  # rows of each relation, on a terminal
MOST_SORTED = 50_000  # rows of a file


class Rows(NamedTuple):
    """`table` is a table or subquery. `size` may be an estimate, but not for a small relation."""

    name: str
    table: str
    columns: tuple[Column, ...]
    size: int
    options: Mapping[str, str] = {}
    factored: Factored | None = None

    def export(self, path: Path, format: str) -> sources.Export:
        query = f"FROM {self.table}" + (" ORDER BY ALL" if self.size < MOST_SORTED else "")
        return sources.Export(query, self.columns, path, format, self.options, self.factored)


def check_destination(folder: Path | None, format: str | None, is_souffle: bool) -> None:
    if format in ("parquet", "xlsx") and not folder and not is_souffle:
        raise click.UsageError(f"--format {format} writes files: add -D DIR")


def print_rows(connection: Connection, rows: Rows, format: str | None, titled: bool = False) -> None:
    """With no format, a table for people. Only a terminal gets less than all of it."""
    with worded("showing the results"):
        if format:
            sys.stdout.flush()
            print_diagnostics(*sources.render(connection, rows.export(Path(), format), sys.stdout.buffer))
            return
        total = count_of(connection, f"SELECT count(*) FROM {rows.table}")
        limit = f" LIMIT {MOST_SHOWN}" if sys.stdout.isatty() else ""
        # Python would get a month as 30 days.
        cells = [f"#{n}::VARCHAR" if c.type.kind == "months" else f"#{n}" for n, c in enumerate(rows.columns, 1)]
        shown = connection.execute(
            f"SELECT {', '.join(cells) or '*'} FROM (FROM {rows.table} ORDER BY ALL{limit})"
        ).fetchall()
    title = click.style(rows.name, bold=True)
    if not rows.columns:
        click.echo((f"{title}: " if titled else "") + ("true" if total else "false"))
        return
    if titled:
        click.echo(f"{title}: {counted(total, 'row')}")
    if total or not titled:
        click.echo(format_table([column.name for column in rows.columns], shown))
    if total > len(shown):
        click.echo(f"... and {counted(total - len(shown), 'more row')}; --format csv shows all", err=True)


def print_relations(connection: Connection, relations: Sequence[Rows], format: str | None) -> None:
    if format and len(relations) > 1:
        raise click.UsageError(f"--format shows one relation, but there are {len(relations)} outputs: add -D DIR")
    if not relations:
        click.echo("there is nothing to show: add a rule, or an `output` line", err=True)
    for number, rows in enumerate(relations):
        if number:
            click.echo()
        print_rows(connection, rows, format, titled=True)


def write_relations(
    connection: Connection, relations: Sequence[Rows], folder: Path, format: str | None, read: Iterable[str]
) -> None:
    """`read` has patterns for the files that the rules read, which no output may replace."""
    format = format or "csv"
    names = text.unique(rows.name for rows in relations)  # some file systems ignore case, too
    exports = [rows.export(folder / f"{name}.{format}", format) for rows, name in zip(relations, names, strict=True)]
    kept = {path.resolve() for pattern in read for path in matching(pattern)}
    for export in (export for export in exports if export.path.resolve() in kept):
        message = f"the rules read {export.path}, so an output cannot replace it"
        raise DataError(Diagnostic("unwritable-output", message, help="write to another folder, as in `-D out`"))
    _write(connection, exports)


def _write(connection: Connection, exports: Sequence[sources.Export]) -> None:
    with worded("writing the outputs"):
        print_diagnostics(*sources.write(connection, exports))


def deliver_as_souffle(connection: Connection, relations: Sequence[Rows], folder: Path, format: str | None) -> None:
    """Files, sizes and listings, as the `souffle` command gives them. The folder `-` is standard output."""
    exports, printed = [], []
    for rows in relations:
        target = rows.options.get("IO", "file")
        if target == "file" and str(folder) != "-":
            default = f"{rows.name}.{format or 'csv'}" + (".gz" if "compress" in rows.options and not format else "")
            export = rows.export(folder / rows.options.get("filename", default), format or "souffle")
            exports.append(export._replace(options={}) if format else export)
        else:
            printed.append(rows)
    _write(connection, exports)
    for rows in printed:
        if rows.options.get("IO") == "printsize":
            with worded("counting the outputs"):
                click.echo(f"{rows.name}\t{count_of(connection, f'SELECT count(*) FROM {rows.table}')}")
            continue
        header = rows.options.get("attributeNames") or "\t".join(column.name for column in rows.columns)
        has_header = str(folder) == "-" or rows.options.get("headers") == "true"
        click.echo("\n".join(["---------------", rows.name, *([header] if has_header else []), "==============="]))
        print_rows(connection, rows._replace(options={**rows.options, "headers": "false"}), "souffle")
        click.echo("===============")
