"""What the commands on a store share: their options, and how they show results."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping
from datetime import datetime
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

import lemmasql
from lemmasql.cli.options import FILE
from lemmasql.cli.outputs import MOST_SHOWN
from lemmasql.cli.terminal import format_table, print_diagnostics
from lemmasql.errors import counted

if TYPE_CHECKING:
    from lemmasql import Commit, Database, Result, RuleFile

MOST_LISTED = 50  # facts, after a commit
DB = click.option(
    "--db",
    type=FILE,
    default="store.duckdb",
    envvar="LEMMASQL_DB",
    help="The store. [default: $LEMMASQL_DB, else store.duckdb]",
)
WAIT = click.option(
    "--wait",
    type=click.FloatRange(0, 10**6),
    default=30.0,
    metavar="SECONDS",
    help="How long to wait while another process has the store. [default: 30]",
)
FORMAT = click.option("--format", type=click.Choice(["csv", "tsv", "json", "jsonl"]), help="Instead of a table.")


class StoreOptions(NamedTuple):
    db: Path
    wait: float

    def open(self, writes: bool = False, create: bool = False, engine: Mapping[str, Any] = {}) -> Database:
        if create and not os.path.exists(self.db):
            click.echo(f"starting a new store, {self.db}", err=True)
        return lemmasql.connect(self.db, read_only=not writes, create=create, wait=self.wait, **engine)


def store_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options to a command, which receives them together as `store`."""

    @wraps(command)
    def gathered(db: Path, wait: float, **given: Any) -> None:
        command(store=StoreOptions(db, wait), **given)

    return DB(WAIT(gathered))


def reading(file: RuleFile) -> dict[str, Any]:
    """The arguments for `set_rules`. Soufflé reads facts from the current folder unless told otherwise."""
    facts = file.facts or (Path() if file.dialect == "souffle" and not file.database else None)
    return {
        "facts": facts,
        "database": file.database,
        "settings": file.settings,
        "includes": file.includes,
        "macros": file.macros,
    }


def moment(given: str) -> int | datetime:
    """A commit by its number, or a time."""
    if given.isascii() and given.isdigit():
        return int(given[:30])
    try:
        return datetime.fromisoformat(given)
    except ValueError:
        raise click.BadParameter("give a commit's number, or a time such as 2026-03-01T10:14Z") from None


def print_result(result: Result, format: str | None) -> None:
    """The rows keep their order. Only a terminal gets less than all of them."""
    if format:
        sys.stdout.flush()
        print_diagnostics(*result.render(format, sys.stdout.buffer))
    elif not result.columns:
        click.echo("true" if result else "false")
    else:
        shown = result.rows(MOST_SHOWN if sys.stdout.isatty() else None)
        click.echo(format_table(result.columns, shown))
        if len(result) > len(shown):
            click.echo(f"... and {counted(len(result) - len(shown), 'more row')}; --format csv shows all", err=True)


def summarise(commit: Commit) -> None:
    """The commit, and the rows that each relation gained and lost."""
    if not commit.is_new:
        click.echo("nothing changed", err=True)
        return
    click.echo(f"commit {commit.id}", err=True)
    for name, change in commit.changes.items():
        click.echo(f"  {name}: {change.gained:,} gained, {change.lost:,} lost", err=True)


def report_commit(db: Database, commit: Commit, format: str | None) -> None:
    """Lists the facts too, if they are few or a format is given."""
    print_diagnostics(*commit.warnings)
    summarise(commit)
    total = sum(change.gained + change.lost for change in commit.changes.values())
    if format:
        print_result(db.changes(commit.id - commit.is_new), format)
    elif total > MOST_LISTED:
        click.echo(f"`changes --since {commit.id - 1}` lists them", err=True)
    elif total and (changes := db.changes(commit.id - 1)):
        print_result(changes, None)
