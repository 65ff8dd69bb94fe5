"""Reads the sources of inputs, and enters in the ledger how each differs from its last reading."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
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
from lemmasql.store.ledger import Kind, Ledger, Source
from lemmasql.store.rulesets import RuleSet
from lemmasql.store.schema import BATCHES, ROW, as_typed
from lemmasql.store.transaction import Transaction
from lemmasql.syntax.intervals import without_time
from lemmasql.syntax.names import written
from lemmasql.syntax.tree import Declaration

Contents = Mapping[Source, str]  # a query for the distinct facts of each source, with the numbers of their rows


class Reading(NamedTuple):
    """The rows of an input's sources, in order and with their repeats."""

    table: str
    loaded: sources.Loaded
    folder: Path | None


def read_input(declaration: Declaration, rules: RuleSet, scratch: Scratch) -> Reading | None:
    """None for an input that only callers fill. So is a bare `.input` when there is no folder of facts."""
    folder = Path(rules.facts) if rules.facts else None
    is_bare = all(source.kind == "facts" and not source.options for source in declaration.sources)
    if declaration.columns is not None and (not rules.reads_sources or (is_bare and not folder)):
        return None
    table = f"{scratch.database}.{temporary_name()}"
    with worded(f"reading `{written(declaration.name)}`", declaration.span):
        return Reading(
            table, sources.load(scratch.connection, declaration, table, folder, shared=True, counted=True), folder
        )


def file_contents(base: Relation, reading: Reading, scratch: Scratch) -> Contents:
    """Sorted, so that DuckDB can skip most of a large table when it looks for a few facts."""
    names = column_names(base.columns)
    rows = f"{reading.table} AS rows({', '.join(names)})"
    numbered = f"(SELECT *, rowid + 1 AS {ROW} FROM {reading.table}) AS rows({', '.join(names)})"
    casts, contents, kept = as_typed(base.columns), {}, 0
    for label, first, last in _parts(reading):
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


def _parts(reading: Reading) -> Iterator[tuple[str, int, int]]:
    """Each file's label, and its place among the rows. One in the folder of facts goes by its name alone."""
    first, labels = 0, [label.removeprefix(f"{reading.folder}{os.sep}") for label, _ in reading.loaded.parts]
    for label, (_, rows) in zip(text.unique(labels), reading.loaded.parts, strict=True):
        yield label, first, first + rows
        first += rows


def rule_contents(base: Relation) -> Contents:
    facts = base_query(replace(base, repeats="merge"), None)
    return {Source("rules"): f"SELECT DISTINCT *, NULL::BIGINT AS {ROW} FROM ({facts})"} if base.facts else {}


def known_sources(transaction: Transaction) -> dict[str, list[Source]]:
    """For each relation, the sources that have ever said anything of it."""
    query = f"SELECT relation, list(DISTINCT (kind, source)) FROM {BATCHES} GROUP BY ALL"
    return {name: sorted(Source(*it) for it in its) for name, its in transaction.connection.execute(query).fetchall()}


def synchronise(
    transaction: Transaction, ledger: Ledger, kind: Kind, known: list[Source], present: Contents, may_empty: bool
) -> list[str]:
    """Gives tables of the facts that it touched. A source adds and withdraws a fact by turns, so signs add up."""
    touched, names = [], ", ".join(column_names(ledger.columns))
    for source in dict.fromkeys([*(it for it in known if it.kind == kind), *present]):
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
            gone = transaction.append(ledger, "withdraw", source, f"{rows} < 0")
            if gone and not may_empty and source in present:
                _refuse_emptied(transaction, ledger, source, present[source], gone)
            touched.append(difference.table)
    return touched


def _refuse_emptied(transaction: Transaction, ledger: Ledger, source: Source, rows: str, gone: int) -> None:
    if not count_of(transaction.connection, f"SELECT count(*) FROM ({rows})"):
        message = f"{source.label} had {counted(gone, 'row')} of `{written(ledger.relation)}`, and now has none"
        raise DataError(Diagnostic("emptied-source", message, help="if that is right, pass --allow-empty"))


def settle(transaction: Transaction, name: str, touched: list[str]) -> None:
    """Makes the table of a base relation agree with its ledger on the touched facts."""
    tables, base = transaction.tables, transaction.compiled.bases[name].name
    selects = " UNION ".join(f"SELECT {tables.listed(base)} FROM {rows}" for rows in touched)
    if touched and (facts := tables.temporary(selects)):
        standing = transaction.layout.ledgers[name].standing(facts.table)
        values = range(len(without_time(transaction.compiled.bases[name].columns)))
        tables.replace(base, tables.among(base, facts.table, values), f"FROM ({standing})")
