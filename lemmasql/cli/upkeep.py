"""Commands that look after a store."""

from __future__ import annotations

import json
from pathlib import Path

import click

import lemmasql
from lemmasql.cli.options import FILE
from lemmasql.cli.stores import StoreOptions, store_options, summarise
from lemmasql.errors import Diagnostic, StoreError, counted


@click.command()
@click.option("--format", type=click.Choice(["json"]), help="Instead of a line of text.")
@store_options
def health(format: str | None, store: StoreOptions) -> None:
    """Check the ledger, and every relation against a recomputation."""
    with store.open() as db:
        found = db.health()
    if format:
        click.echo(json.dumps({"ok": found.ok, **found._asdict()}))
    elif found.ok:
        click.echo(
            f"ok: {counted(found.commits, 'commit')}, {counted(found.relations, 'relation')}, {found.bytes:,} bytes"
        )
    if not found.ok:
        remedy = "`rebuild` derives the relations again; `restore` a backup if the ledger is at fault"
        message = f"{store.db} does not agree with its ledger"
        raise StoreError(Diagnostic("unhealthy", message, help=remedy, notes=found.problems))


@click.command()
@store_options
def rebuild(store: StoreOptions) -> None:
    """Derive every relation from the ledger again."""
    with store.open(writes=True) as db:
        summarise(db.rebuild())


@click.command()
@click.argument("file", type=FILE)
@store_options
def backup(file: Path, store: StoreOptions) -> None:
    """Copy the store to FILE, which must not exist."""
    with store.open() as db:
        db.backup(file)
    click.echo(f"wrote {file}", err=True)


@click.command()
@click.argument("file", type=FILE)
@click.option("--yes", is_flag=True, help="Confirm that all the store holds now is to be discarded.")
@store_options
def restore(file: Path, yes: bool, store: StoreOptions) -> None:
    """Check the backup FILE, and put it in place of the store."""
    if not yes:
        raise click.UsageError(f"restoring discards all that {store.db} holds now: add --yes to confirm")
    lemmasql.restore(file, store.db, replace=True, wait=store.wait)
    click.echo(f"restored {store.db} from {file}", err=True)


@click.command()
@store_options
def compact(store: StoreOptions) -> None:
    """Give unused space back. No history is lost."""
    with store.open(writes=True) as db:
        before = db.size()
        db.compact()
        after = db.size()
    click.echo(f"{store.db}: from {before:,} to {after:,} bytes", err=True)
