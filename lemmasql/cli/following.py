"""`changes --follow`: prints each commit as it is made."""

from __future__ import annotations

import sys
from datetime import datetime
from io import BytesIO

import click

from lemmasql import Update
from lemmasql.cli.stores import StoreOptions, print_result
from lemmasql.cli.terminal import print_diagnostics
from lemmasql.display import printable


def follow_changes(store: StoreOptions, relation: str | None, since: int | datetime | None, format: str | None) -> None:
    if format == "json":
        raise click.UsageError("a JSON array would never end under --follow: give --format jsonl")
    with store.open() as db, db.subscribe(relation, since) as updates:
        click.echo(f"following {store.db} after commit {updates.since}; Ctrl-C stops", err=True)
        columns, printed = list[str](), updates.since
        try:
            for update in updates:
                if format:
                    _print_rows(update, format, has_header=update.changes.columns != columns)
                    columns = update.changes.columns
                else:
                    _print_table(update)
                sys.stdout.flush()
                printed = updates.since
        except KeyboardInterrupt:
            click.echo(f"`--since {printed}` resumes from here", err=True)
            raise


def _print_table(update: Update) -> None:
    click.secho(f"commit {update.commit}  {update.time:%Y-%m-%d %H:%M:%S}  {printable(update.summary)}", bold=True)
    if update.changes:
        print_result(update.changes, None)
    click.echo()


def _print_rows(update: Update, format: str, has_header: bool) -> None:
    """Each row has its commit's number, from which a reader can resume. A commit is written in one piece."""
    written = BytesIO()
    print_diagnostics(*update.changes.with_first_column("commit", update.commit).render(format, written))
    written.seek(0)
    if format != "jsonl" and not has_header:
        written.readline()
    sys.stdout.buffer.write(written.read())
