"""Queries about a store itself, and the user's own SQL."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple, TypeVar

import duckdb

from lemmasql.engine.database import count_of
from lemmasql.errors import Diagnostic, RuleError, did_you_mean
from lemmasql.sql import text
from lemmasql.sql.catalog import column_names
from lemmasql.sql.instants import instant_macro, readable_items, readable_query
from lemmasql.sql.select import union
from lemmasql.store.definition import Columns
from lemmasql.store.errors import refusal
from lemmasql.store.files import cause_of
from lemmasql.store.history import Supposed, state_at
from lemmasql.store.layout import Layout, columns_in
from lemmasql.store.schema import COMMITS, DATABASE, ROW, STATE, slots, table_in
from lemmasql.store.store import Session
from lemmasql.store.views import fact_text, view_names
from lemmasql.syntax.intervals import is_temporal
from lemmasql.syntax.names import written
from lemmasql.syntax.tree import Output

T = TypeVar("T")
EXPLAIN = re.compile(r"\A\s*EXPLAIN\s+(ANALY[SZ]E\s)?", re.IGNORECASE)  # it may run the statement, even a COPY
PASSED_ON = (duckdb.InterruptException, duckdb.OutOfMemoryException, duckdb.FatalException)


def sql_cursor(session: Session) -> duckdb.DuckDBPyConnection:
    """A query can hide a write in its WITH, so only a read-only transaction may run it."""
    if session.is_writing:
        raise refusal("in-transaction", "SQL cannot run inside a transaction", "ask with `query`, or commit first")
    session.connection.execute(f"USE {DATABASE}")
    if isinstance(state := state_at(session, None), Supposed):
        _shadow_dated_views(session, state)
    return session.connection


def _shadow_dated_views(session: Session, state: Supposed) -> None:
    """The stored views are those of an earlier day, so temporary ones of the same names stand in front of them."""
    views = view_names(session.layout.shapes)
    for name, table in state.tables(state.altered & views.keys()).items():
        columns, view = state.relations[name], text.name(views[name])
        session.connection.execute(f"CREATE TEMP VIEW {_of_today(name)} AS FROM {table}")
        session.connection.execute(f"CREATE TEMP VIEW {view} AS {readable_query(table, columns)[0]}")
        if is_temporal(columns):
            session.connection.execute(instant_macro(text.name(f"{views[name]}_at"), view, columns, temporary=True))


def _of_today(name: str) -> str:
    return table_in("temp.main", f"{name}#today")


def run_sql(
    connection: duckdb.DuckDBPyConnection,
    query: str,
    parameters: Sequence[object] | Mapping[str, object],
    fetch: Callable[[duckdb.DuckDBPyRelation], T],
) -> T:
    if not isinstance(parameters, list | tuple | Mapping):
        raise RuleError(Diagnostic("sql", f"{parameters!r:.60} are no parameters", help="give a list or a dictionary"))
    try:
        statements = connection.extract_statements(EXPLAIN.sub("", query)) if isinstance(query, str) else []
        if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
            raise refusal(
                "read-only", "`sql` runs one query, and cannot write", "change facts with `add` and `retract`"
            )
        return fetch(connection.sql(query, params=parameters or None))
    except PASSED_ON:
        raise
    except duckdb.Error as error:
        if isinstance(error.__cause__ or error.__context__, KeyboardInterrupt):
            raise
        hints = [line for line in str(error).splitlines()[1:] if line.startswith(("Did you", "Candidate"))]
        remedy = next(iter(hints), "`FROM lemmasql.relations` lists the views and their columns")
        raise RuleError(Diagnostic("sql", f"the query failed: {cause_of(error)}", help=remedy)) from None


class Stored(NamedTuple):
    name: str
    table: str
    columns: Columns
    size: int
    options: Mapping[str, str]


def outputs(session: Session, as_of: datetime | None = None) -> list[Stored]:
    state = state_at(session, None)
    dated = state.altered if isinstance(state, Supposed) else set()
    if isinstance(state, Supposed):
        _shadow_dated_views(session, state)

    def stored(output: Output) -> Stored:
        columns = session.layout.shapes[output.name].columns
        table = _of_today(output.name) if output.name in dated else table_in(STATE, output.name)
        query, columns = readable_query(table, columns, as_of)
        size = count_of(session.connection, f"SELECT count(*) FROM ({query})")
        return Stored(output.options.get("name", output.name), f"({query})", columns, size, output.options)

    return list(map(stored, named_outputs(session.layout)))


def named_outputs(layout: Layout) -> Sequence[Output]:
    """With no `output` line, the user's derived relations. The memory's own would give away what every tenant said."""
    sets, listed = layout.definition.sets, layout.compiled.analysed.outputs
    declared = sets["memory"].program.declarations if "memory" in sets else ()
    if layout.compiled.program.outputs or all(line.name != "memory_event" for line in declared):
        return listed
    private = {rule.head.relation for name in sets.keys() & {"memory", "triples"} for rule in sets[name].program.rules}
    return [output for output in listed if output.name not in private]


def log_query(last: int | None) -> str:
    totals = (
        f"coalesce(list_sum([entry.{part} FOR entry IN changes]), 0)::BIGINT AS {part}" for part in ("gained", "lost")
    )
    recent = "" if last is None else f"WHERE id > (SELECT max(id) FROM {COMMITS}) - {last}"
    return f"SELECT id AS commit, time, summary, {', '.join(totals)} FROM {COMMITS} {recent} ORDER BY id DESC"


def sources_query(layout: Layout, name: str) -> str:
    columns_in(layout.visible, name)
    if not layout.shapes[name].has_ledger:
        raise refusal(
            "derived-relation", f"`{name}` is derived, so it has no sources", did_you_mean(name, layout.ledgers)
        )
    ledger = layout.ledgers[name]
    values = ", ".join(map("{} AS {}".format, slots(ledger.columns), column_names(ledger.columns)))
    details = f"kind, source, {ROW} AS row_number, confidence, commit"
    rows = f"SELECT {values}, {details} FROM (SELECT * {ledger.supports()})"
    items = (
        f"{', '.join(readable_items(ledger.columns))}, COLUMNS(* EXCLUDE ({', '.join(column_names(ledger.columns))}))"
    )
    return f"SELECT {items} FROM ({rows}) ORDER BY ALL"


def overrides_query(layout: Layout) -> str:
    selects = ["SELECT '' AS fact, '' AS kind, '' AS source WHERE false"]
    for name, ledger in layout.ledgers.items():
        fact = fact_text(written(name), ledger.columns, slots(ledger.columns))
        selects.append(f"SELECT {fact}, kind, source {ledger.overridden()}")
    return f"FROM ({union(selects)}) ORDER BY ALL"
