"""Computes a stratum anew with the batch evaluator, whole or for some values of a carried column."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from lemmasql.analysis.logic import Logic, Relation
from lemmasql.analysis.strata import Stratum
from lemmasql.compiler import optimise
from lemmasql.engine.crowds import sliced_query
from lemmasql.engine.executor import Executor
from lemmasql.engine.maintenance.tables import Rows, Scratch, Tables, temporary_name
from lemmasql.engine.maintenance.tallies import Tally, drop_tally
from lemmasql.engine.options import Options
from lemmasql.engine.statistics import Input, Measured
from lemmasql.plan.nodes import Assign, Fixpoint
from lemmasql.rewrite.carried import Columns, carried_columns
from lemmasql.sql.merging import LEVEL
from lemmasql.sql.relations import assign_query
from lemmasql.syntax.names import invent
from lemmasql.syntax.tree import Atom, Column, Declaration, Output, Rule
from lemmasql.syntax.walk import positive_atoms

OPTIMISED_FROM = 50_000  # rows read by a long body
TALLIED_FROM = 500  # rows read
SLICE = invent("", label="slice")


class Slice(NamedTuple):
    """The rows of a recursion that have one of `values` in their carried column."""

    columns: Columns
    values: Rows

    def stored(self, name: str, tables: Tables) -> str:
        column = tables.catalog.columns(name)[self.columns[name]]
        return f"FROM {tables.catalog.tables[name]} WHERE {column} IN (FROM {self.values.table})"

    def size(self, name: str, tables: Tables) -> int:
        [(rows,)] = tables.workbench.run(f"SELECT count(*) {self.stored(name, tables)}")
        return int(rows)


def evaluate(
    logic: Logic, inputs: Mapping[str, Input], scratch: Scratch, options: Options, levelled: bool = False
) -> Executor:
    connection, database = scratch
    procedure = optimise(logic, Measured(connection, logic, inputs), options.forced, levelled)
    return Executor(connection, procedure, inputs, options, database).run()


def as_input(name: str, columns: tuple[Column, ...]) -> Relation:
    return Relation(name, columns, input=Declaration(name, columns, distinct=True), repeats="keep")


def has_long_body(relation: Relation) -> bool:
    """Whether the optimiser may find a better way than DuckDB's own."""
    return any(len(positive_atoms(rule.body)) > 2 for rule in relation.rules)


def build(step: Assign | Fixpoint, tables: Tables) -> None:
    """Makes the tables of a stratum that has none."""
    for name, (query, is_shared) in _queries(step, tables).items():
        create(name, query, tables, is_shared, _joined_column(name, step.stratum))


def _joined_column(name: str, stratum: Stratum) -> int | None:
    """The column by which a change finds its way through a recursion."""
    relation = next(member for member in stratum.relations if member.name == name)
    carried = {columns.get(name) for columns in carried_columns(stratum)}
    joined = [n for n in relation.keys if n not in carried and stratum.is_recursive]
    return joined[0] if joined else None


def create(name: str, query: str, tables: Tables, is_shared: bool = False, order: int | None = None) -> None:
    """`is_shared` says that other connections can run the query too.

    Sweeps and recursion scatter rows, and DuckDB finds a few of them quickly only in a table that is in order.
    """
    order = 0 if tables.catalog.relations[name].is_timeline else order
    rows = query if order is None else f"FROM ({query}) ORDER BY {order + 1}"
    statement = f"CREATE OR REPLACE TABLE {tables.catalog.tables[name]} AS {rows}"
    [(tables.sizes[name],)] = tables.connection.execute(statement).fetchall()
    tables.uncommitted[name] = f"({query})" if is_shared else None


def recompute(step: Assign | Fixpoint, tables: Tables, part: Slice | None = None) -> None:
    stratum = step.stratum
    for name, (query, is_shared) in _queries(step, tables, part).items():
        table = tables.catalog.tables[name]
        old = part.stored(name, tables) if part else f"FROM {table}"
        if not stratum.is_recursive:
            tables.replace(name, old, f"FROM ({query})")
        elif part:  # The rows that stay take their new levels too.
            tables.record(name, tables.difference(name, old, f"FROM ({query})"))
            tables.connection.execute(f"DELETE {old}; INSERT INTO {table} {query}")
        else:
            tables.record(name, tables.whole_difference(name, query))
            create(name, query, tables, is_shared, _joined_column(name, stratum))


def _queries(step: Assign | Fixpoint, tables: Tables, part: Slice | None = None) -> dict[str, tuple[str, bool]]:
    """For each relation, the query for its rows, with their levels if it recurses, and whether that is shared."""
    stratum, first = step.stratum, step.stratum.relations[0]
    read = sum(map(tables.size, stratum.reads))
    if isinstance(step, Assign):
        drop_tally(first.name, tables)
    if isinstance(step, Assign) and not (has_long_body(first) and read >= OPTIMISED_FROM):
        if sliced := sliced_query(step, tables.catalog, tables.connection, tables.size):
            return {first.name: (sliced, False)}
        if tables.options.forced.get("tally", read >= TALLIED_FROM) and (tally := Tally.of(first)):
            return {first.name: (tally.build(tables), False)}
        merging = step._replace(relation=replace(first, repeats="merge"))
        return {first.name: (assign_query(merging, tables.catalog), False)}
    scratch = tables.aside()
    inputs = {name: _shared(name, tables, scratch) for name in stratum.reads}
    if part:
        inputs[SLICE] = _copied(part.values, tables, scratch)
    logic = _alone(stratum, tables.catalog.relations, part)
    levelled = stratum.is_recursive and not stratum.has_running_totals  # `TotalsRepair` needs no levels.
    done = evaluate(logic, inputs, scratch, tables.options, levelled).catalog.tables
    level = f", {LEVEL if levelled else 0}::BIGINT AS {LEVEL}" if stratum.is_recursive else ""
    return {name: (f"SELECT {tables.listed(name)}{level} FROM {done[name]}", True) for name in stratum.names}


def _shared(name: str, tables: Tables, scratch: Scratch) -> Input:
    table = tables.uncommitted.get(name, tables.catalog.tables[name])
    rows = Rows(f"(SELECT {tables.listed(name)} FROM {table or tables.catalog.tables[name]})", tables.size(name))
    return Input(rows.table, rows.size) if table else _copied(rows, tables, scratch)


def _copied(rows: Rows, tables: Tables, scratch: Scratch) -> Input:
    """Only Arrow carries rows out of a transaction that has not ended."""
    table = f"{scratch.database}.{temporary_name()}"
    scratch.connection.register("#carried", tables.connection.sql(f"FROM {rows.table}").to_arrow_table())
    scratch.connection.execute(f'CREATE TABLE {table} AS FROM "#carried"')
    scratch.connection.unregister("#carried")
    return Input(table, rows.size)


def _alone(stratum: Stratum, relations: Mapping[str, Relation], part: Slice | None) -> Logic:
    """The stratum as a program of its own, whose inputs are the relations that it reads."""

    def restricted(rule: Rule) -> Rule:
        if not part or stratum.recursive_positions(rule):
            return rule
        return replace(rule, body=(*rule.body, Atom(SLICE, (rule.head.args[part.columns[rule.head.relation]],))))

    members = [as_input(name, relations[name].columns) for name in stratum.reads]
    if part:
        first = stratum.relations[0]
        members.append(as_input(SLICE, (first.columns[part.columns[first.name]],)))
    members += [replace(own, rules=tuple(map(restricted, own.rules)), repeats="merge") for own in stratum.relations]
    return Logic({member.name: member for member in members}, tuple(map(Output, stratum.names)))
