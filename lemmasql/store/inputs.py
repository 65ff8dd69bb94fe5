"""Reads the sources of inputs, and enters in the ledger how each differs from its last reading."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from lemmasql import sources
from lemmasql.analysis.logic import Relation
from lemmasql.engine.checks import refuse_repeats
from lemmasql.engine.database import count_of, worded
from lemmasql.engine.maintenance.tables import SIGN, Scratch, temporary_name
from lemmasql.errors import DataError, Diagnostic, counted
from lemmasql.sql import text
from lemmasql.sql.catalog import column_names
from lemmasql.sql.relations import base_query
from lemmasql.sql.row_ids import ROW_ID, with_row_ids
from lemmasql.store.ledger import Kind, Ledger, Source
from lemmasql.store.rulesets import RuleSet
from lemmasql.store.schema import BATCHES, ROW, as_typed
from lemmasql.store.transaction import Transaction
from lemmasql.syntax.intervals import is_temporal
from lemmasql.syntax.names import written
from lemmasql.syntax.tree import Declaration

Contents = Mapping[Source, str]  # a query for the distinct facts of each source, with the numbers of their rows


class Reading(NamedTuple):
    """The rows of an input's sources, in order and with their repeats."""

    table: str
    loaded: sources.Loaded
    folder: Path | None


def facts_folder(rules: RuleSet) -> Path | None:
    return Path(rules.facts) if rules.facts else None


def has_sources(declaration: Declaration, rules: RuleSet) -> bool:
    """False for an input that only callers fill, such as a bare `.input` when there is no folder of facts."""
    is_bare = all(source.kind == "facts" and not source.options for source in declaration.sources)
    return declaration.columns is None or (rules.reads_sources and not (is_bare and not rules.facts))


def read_input(
    declaration: Declaration,
    folder: Path | None,
    scratch: Scratch,
    snapshots: sources.Snapshots | None = None,
    only: Sequence[sources.LocalFile] | None = None,
    is_quiet: bool = False,
) -> Reading:
    table, places = (f"{scratch.database}.{temporary_name()}" for _ in range(2))
    with worded(f"reading `{written(declaration.name)}`", declaration.span):
        loaded = sources.load(
            scratch.connection, declaration, table, folder, True, snapshots, places, only=only, is_quiet=is_quiet
        )
    return Reading(table, loaded, folder)


def file_contents(base: Relation, reading: Reading, scratch: Scratch) -> Contents:
    """Sorted, so that DuckDB can skip most of a large table when it looks for a few facts."""
    names = column_names(base.columns)
    rows = f"{reading.table} AS rows({', '.join(names)})"
    numbered = f"(SELECT *, {ROW_ID} + 1 AS {ROW} FROM {with_row_ids(reading.table, names)})"
    casts, contents, kept = as_typed(base.columns), {}, 0
    for label, first, last in labelled_parts(reading):
        table = f"{scratch.database}.{temporary_name()}"
        query = (
            f"SELECT {casts}, min({ROW}) - {first} AS {ROW} FROM {numbered} WHERE {ROW} > {first} AND {ROW} <= {last}"
        )
        kept += count_of(scratch.connection, f"CREATE TABLE {table} AS {query} GROUP BY ALL ORDER BY 1")
        contents[Source("file", label)] = f"FROM {table}"
    if base.repeats == "refuse" and (kept < reading.loaded.rows or len(contents) > 1):
        refuse_repeats(scratch.connection, base, rows)
    scratch.connection.execute(f"DROP TABLE {reading.table}")
    return contents


def label_in(folder: Path | None, label: str) -> str:
    """A file in the folder of facts goes by its name alone."""
    return label.removeprefix(f"{folder}{os.sep}")


def labelled_parts(reading: Reading) -> Iterator[tuple[str, int, int]]:
    """Each file's label, and its place among the rows."""
    first, labels = 0, [label_in(reading.folder, label) for label, _ in reading.loaded.parts]
    for label, (_, rows) in zip(text.unique(labels), reading.loaded.parts, strict=True):
        yield label, first, first + rows
        first += rows


def rule_contents(base: Relation) -> Contents:
    facts = base_query(replace(base, repeats="merge"), None)
    return {Source("rules"): f"SELECT DISTINCT *, NULL::BIGINT AS {ROW} FROM ({facts})"} if base.facts else {}


def known_sources(transaction: Transaction) -> dict[str, list[Source]]:
    """For each relation, the sources that have ever had an entry in its ledger."""
    query = f"SELECT relation, list(DISTINCT (kind, source)) FROM {BATCHES} GROUP BY ALL"
    found = transaction.connection.execute(query).fetchall()
    return {name: sorted(Source(*pair) for pair in pairs) for name, pairs in found}


def synchronise(
    transaction: Transaction, ledger: Ledger, kind: Kind, known: list[Source], present: Contents
) -> list[str]:
    """Enters what the sources of this kind have gained and lost, and gives tables of those facts.

    A source adds and withdraws a fact by turns, so the sum of the signs says whether it has the fact now.
    """
    touched, names = [], ledger.names
    for source in dict.fromkeys([*(source for source in known if source.kind == kind), *present]):
        if source not in known:
            transaction.append(ledger, "add", source, present[source])
            touched.append(f"({present[source]})")
            continue
        last = f"SELECT {ledger.slots}, NULL, if(action = 'add', -1, 1) {ledger.entries(condition=source.condition)}"
        now = f"UNION ALL SELECT *, 1 FROM ({present[source]})" if source in present else ""
        difference = transaction.tables.temporary(
            f"SELECT {names}, max({ROW}) AS {ROW}, sum({SIGN}) AS {SIGN}\n"
            f"FROM ({last} {now}) AS entries({names}, {ROW}, {SIGN}) GROUP BY ALL HAVING sum({SIGN}) != 0"
        )
        if difference:
            rows = f"SELECT {names}, {ROW} FROM {difference.table} WHERE {SIGN}"
            transaction.append(ledger, "add", source, f"{rows} > 0")
            transaction.append(ledger, "withdraw", source, f"{rows} < 0")
            touched.append(difference.table)
    return touched


def refuse_emptied(transaction: Transaction, ledger: Ledger, known: list[Source], present: Contents) -> None:
    """Refuses a file with no rows, if it had some before or takes the place of a `known` file that had."""
    run = transaction.connection.execute
    empty = [source.label for source, rows in present.items() if not run(f"{rows} LIMIT 1").fetchall()]
    if not empty or not known:
        return
    labels = ", ".join(text.string(source.label) for source in known)
    entries = ledger.entries(condition=f"kind = 'file' AND source IN ({labels})")
    query = f"SELECT source, sum(if(action = 'add', 1, -1)) AS size {entries} GROUP BY ALL HAVING size > 0 ORDER BY ALL"
    for label, size in run(query).fetchall():
        had = f"{label} had {counted(size, 'row')} of `{written(ledger.relation)}`"
        if label in empty or Source("file", label) not in present:
            message = f"{had}, and now has none" if label in empty else f"{had}, and {empty[0]} in its place has none"
            raise DataError(Diagnostic("emptied-source", message, help="if that is right, pass --allow-empty"))


def settle(transaction: Transaction, name: str, touched: list[str]) -> None:
    """Makes the table of a base relation agree with its ledger on the touched facts."""
    tables, base = transaction.tables, transaction.compiled.bases[name].name
    selects = " UNION ".join(f"SELECT {tables.listed(base)} FROM {rows}" for rows in touched)
    if not touched or not (facts := tables.temporary(selects)):
        return
    ledger = transaction.layout.ledgers[name]
    if not is_temporal(ledger.columns):
        tables.replace(base, tables.among(base, facts.table), f"FROM ({ledger.standing(facts.table)})")
        return
    # What is left of a fact beside a cut still meets it, so the rest of a long timeline need not be worked out again.
    sides = tables.catalog.tables[base], f"({ledger.standing(facts.table, near=facts.table)})"
    nearby = (ledger.touching(f"(FROM {rows} AS rows({ledger.slots}))", facts.table) for rows in sides)
    old, new = (f"FROM {rows} AS nearby({ledger.names})" for rows in nearby)
    tables.replace(base, old, new)
