"""Commands that read a store."""

from __future__ import annotations

from datetime import datetime

import click

from lemmasql.cli.following import follow_changes
from lemmasql.cli.options import valid_time
from lemmasql.cli.stores import FORMAT, StoreOptions, moment, print_result, store_options


@click.command()
@click.option("--since", type=moment, metavar="T|COMMIT", help="After this. [default: the commit before the last]")
@click.option("--until", type=moment, metavar="T|COMMIT", help="Up to and with this.")
@click.option("--between", type=valid_time, nargs=2, metavar="T1 T2", help="From one instant of valid time to another.")
@click.option("--relation", metavar="NAME", help="Only this relation, in its own columns.")
@click.option("-f", "--follow", is_flag=True, help="Show each commit as it is made: from now on, or after --since.")
@FORMAT
@store_options
def changes(
    since: int | datetime | None,
    until: int | datetime | None,
    between: tuple[datetime, datetime] | None,
    relation: str | None,
    follow: bool,
    format: str | None,
    store: StoreOptions,
) -> None:
    """Show the facts gained and lost."""
    if follow and (between or until is not None):
        raise click.UsageError("--follow goes on until it is stopped: leave out --until and --between")
    if follow:
        follow_changes(store, relation, since, format)
        return
    if between and since is not None:
        raise click.UsageError("--since compares commits, and --between instants: give one of the two")
    if until is not None and since is None and not between:
        raise click.UsageError("--until needs --since: give 0 for all that came before")
    with store.open() as db:
        if since is None and not between:
            since = max((commit - 1 for commit, *_ in db.log(1)), default=0)
        result = db.changes(since, until, between=between, relation=relation)
    print_result(result, format)


@click.command()
@click.option("-n", "--last", type=click.IntRange(1, 10**15), metavar="N", help="Only the last N commits.")
@FORMAT
@store_options
def log(last: int | None, format: str | None, store: StoreOptions) -> None:
    """Show the commits, the latest first."""
    with store.open() as db:
        result = db.log(last)
    print_result(result, format)


@click.command()
@click.argument("relation")
@FORMAT
@store_options
def sources(relation: str, format: str | None, store: StoreOptions) -> None:
    """Show each base fact of RELATION with the sources that support it."""
    with store.open() as db:
        result = db.sources(relation)
    print_result(result, format)


@click.command()
@FORMAT
@store_options
def overrides(format: str | None, store: StoreOptions) -> None:
    """Show the facts retracted by hand that a file or the rules still assert."""
    with store.open() as db:
        result = db.overrides()
    print_result(result, format)


@click.command()
@click.argument("query")
@FORMAT
@store_options
def sql(query: str, format: str | None, store: StoreOptions) -> None:
    """Run a read-only SQL QUERY. Each relation is a view."""
    with store.open() as db:
        result = db.sql(query)
    print_result(result, format)
