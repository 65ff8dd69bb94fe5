"""Commands that change a store, or try a change out."""

from __future__ import annotations

import os
import sys
from datetime import datetime
from itertools import count
from pathlib import Path

import click

import lemmasql
from lemmasql.cli.options import AS_OF, HISTORY, JobOptions, job_options
from lemmasql.cli.stores import FORMAT, StoreOptions, print_result, reading, report_commit, store_options, summarise
from lemmasql.cli.terminal import print_diagnostics
from lemmasql.errors import Diagnostic, RuleError

MATCHING = click.option(
    "--matching", multiple=True, metavar="PATTERN", help="Retract every base fact that matches, as `route(src: pom)`."
)


def _text(facts: str) -> str:
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig") if facts == "-" else facts
    except UnicodeDecodeError:
        raise RuleError(Diagnostic("encoding", "standard input is not UTF-8", help="save it as UTF-8")) from None


@click.command()
@click.argument("facts")
@click.option("--source", metavar="LABEL", help="Who says so.")
@click.option("--confidence", type=click.FloatRange(0, 1), metavar="C", help="From 0 to 1.")
@FORMAT
@store_options
def add(facts: str, source: str | None, confidence: float | None, format: str | None, store: StoreOptions) -> None:
    """Add FACTS in one commit, and show what follows. `-` reads them from standard input."""
    text = _text(facts)
    if not store.db.exists():
        lemmasql.read_facts(text)  # Mistyped facts must not leave an empty store behind.
    with store.open(writes=True, create=True) as db:
        report_commit(db, db.add(text, source=source, confidence=confidence), format)


@click.command()
@click.argument("facts", required=False)
@MATCHING
@click.option("--source", metavar="LABEL", help="Withdraw only this source's word; on its own, all that it said.")
@click.option("--reason", metavar="TEXT", help="For the log, and for `why-not` to show.")
@FORMAT
@store_options
def retract(
    facts: str | None,
    matching: tuple[str, ...],
    source: str | None,
    reason: str | None,
    format: str | None,
    store: StoreOptions,
) -> None:
    """Retract FACTS in one commit, and show what goes with them."""
    if facts is None and source is None and not matching:
        raise click.UsageError("give FACTS, --matching PATTERN or --source LABEL")
    text = facts and _text(facts)
    with store.open(writes=True) as db:
        report_commit(db, db.retract(text, matching=matching or None, source=source, reason=reason), format)


@click.command("what-if")
@click.argument("goal", required=False)
@click.option("--add", "added", multiple=True, metavar="FACTS", help="Suppose these held.")
@click.option("--retract", "retracted", multiple=True, metavar="FACTS", help="Suppose these did not.")
@MATCHING
@AS_OF
@HISTORY
@FORMAT
@store_options
def what_if(
    goal: str | None,
    added: tuple[str, ...],
    retracted: tuple[str, ...],
    matching: tuple[str, ...],
    as_of: datetime | None,
    history: bool,
    format: str | None,
    store: StoreOptions,
) -> None:
    """Show what a change would do, or what GOAL would then answer. The store stays as it is."""
    if not (added or retracted or matching):
        raise click.UsageError("give --add FACTS, --retract FACTS or --matching PATTERN")
    with store.open(writes=True) as db:
        result = db.what_if(goal, add=added, retract=retracted, matching=matching, as_of=as_of, history=history)
    print_diagnostics(*result.warnings)
    print_result(result, format)


@click.group()
def rules() -> None:
    """List, add and remove the rule sets of a store."""


@rules.command("list")
@FORMAT
@store_options
def list_rules(format: str | None, store: StoreOptions) -> None:
    """Show each rule set with its text."""
    with store.open() as db:
        sets, table = db.rules(), db.sql("FROM lemmasql.rules")
    if format:
        print_result(table, format)
    else:
        click.echo("\n".join(f"% rule set {name}\n{text.strip()}\n" for name, text in sets.items()), nl=False)


@rules.command("add")
@click.argument("given", metavar="RULES")
@click.option("--name", help="Replace the set of this name. [default: the file's name, or a new one]")
@click.option("--allow-empty", is_flag=True, help="Accept that a source which had rows now has none.")
@store_options
@job_options
def add_rules(given: str, name: str | None, allow_empty: bool, store: StoreOptions, options: JobOptions) -> None:
    """Add RULES, a file or the text of rules, as a set of their own."""
    source = Path(given) if os.path.isfile(given) or given.endswith(".dl") else _text(given)
    arguments = reading(file := options.rule_file(source))
    with store.open(writes=True, create=True, engine=options.engine) as db:
        name = name or name_for(file, db.rules())
        commit = db.set_rules(source, name, allow_empty=allow_empty, **arguments)
    options.warn(*commit.warnings)
    click.echo(f"rule set {name}", err=True)
    summarise(commit)


def name_for(file: lemmasql.RuleFile, sets: dict[str, str]) -> str:
    """Rules that are there already keep their name, as a second copy would count twice in totals."""
    text, source = file.text, file.rules
    unused = (name for n in count(1) if (name := f"rules_{n}") not in sets)
    new = source.stem if isinstance(source, Path) else next(unused)
    return next((name for name in sets if sets[name] == text), new)


@rules.command("remove")
@click.argument("name")
@store_options
def remove_rules(name: str, store: StoreOptions) -> None:
    """Remove the rule set NAME, and all that only it derived."""
    with store.open(writes=True) as db:
        summarise(db.remove_rules(name))
