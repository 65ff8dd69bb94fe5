"""Carries a relation's rows and history over a change of its columns."""

from __future__ import annotations

from lemmasql.analysis.conversions import common_type
from lemmasql.engine.maintenance.tables import SIGN, Tables
from lemmasql.errors import Diagnostic, RuleError, Span
from lemmasql.sql import text
from lemmasql.sql.catalog import column_names, column_types
from lemmasql.store.compiled import Compiled
from lemmasql.store.definition import Columns
from lemmasql.store.ledger import Ledger
from lemmasql.store.schema import BATCH, COMMIT, FEED, ROW, STATE, slots, table_in
from lemmasql.store.transaction import Transaction
from lemmasql.syntax.intervals import ALWAYS, is_temporal, without_time
from lemmasql.syntax.names import is_hidden, written
from lemmasql.syntax.show import show_row


def ledger_for(transaction: Transaction, name: str, compiled: Compiled) -> Ledger:
    """No value is rounded. Files and rules say their facts again, but one added by hand must still fit."""
    old, base = transaction.layout.ledgers.get(name), compiled.bases[name]
    order = _order(old.columns, base.columns, compiled.reads_by_name(name)) if old else []
    if old and order == sorted(order) and [it.type for it in old.columns] == [it.type for it in base.columns]:
        return old._replace(columns=base.columns)
    new = Ledger(name, old.number + 1 if old else 1, base.columns)
    transaction.connection.execute(new.creation)
    if old:
        values, fits = _carried_over([f"c{n + 1}" for n in order], tuple(old.columns[n] for n in order), new.columns)
        misfits = f"SELECT {old.slots} {old.supports()} AND kind = 'caller' AND NOT ({fits}) ORDER BY ALL LIMIT 1"
        for row in transaction.connection.execute(misfits).fetchall():
            message = f"{show_row(name, old.columns, row)} was added by hand, and does not fit the new `{name}`"
            raise RuleError(Diagnostic("type", message, base.span, "retract such facts first, or keep the columns"))
        if fits == "false":
            _refuse_lapsing_overrides(transaction, old, base.span)
        else:
            rows = f"SELECT {values}, {BATCH}, {ROW} FROM {old.table} WHERE {fits}"
            transaction.connection.execute(f"INSERT INTO {new.table} {rows}")
    return new


def _refuse_lapsing_overrides(transaction: Transaction, old: Ledger, span: Span) -> None:
    """No entry can be carried over, so a row that was retracted by hand would come back unnoticed."""
    query = f"SELECT source, {old.slots} {old.overridden()} AND kind = 'file' ORDER BY ALL LIMIT 1"
    for source, *row in transaction.connection.execute(query).fetchall():
        fact = show_row(written(old.relation), old.columns, row)
        message = f"{fact} was retracted by hand, and would come back from {source} with the new columns"
        remedy = f"keep the columns, or `retract --source {source}` first, and retract the new rows afterwards"
        raise RuleError(Diagnostic("type", message, span, remedy))


def _order(old: Columns, new: Columns, by_name: bool) -> list[int]:
    """The old positions in their new order. A column that keeps its name keeps its values; the rest stay in order."""
    before, after = ([column.name for column in without_time(its)] for its in (old, new))
    if not by_name or len(before) != len(after) or len(set(after)) < len(after):
        return list(range(len(old)))
    kept = {name: before.index(name) for name in after if name in before}
    others = (position for position in range(len(old)) if position not in kept.values())
    return [*(kept[name] if name in kept else next(others) for name in after), *others]


def _carried_over(held: list[str], old: Columns, new: Columns) -> tuple[str, str]:
    """The values of an old entry in the new ledger, and whether it fits. A fact with no interval always holds."""
    values, always = held[: len(without_time(old))], list(map(text.literal, ALWAYS))
    tests, ends = [_fits(values, without_time(old), without_time(new))], held[len(values) :]
    if is_temporal(new):
        values += ends or always
    elif tests != ["false"]:
        tests += map("{} = {}".format, ends, always)
    return ", ".join(values) or "true", " AND ".join(tests)


def convert_tables(tables: Tables, name: str, old: Columns, new: Columns) -> bool:
    """Gives a relation's table and feed other digits, if no value needs those that it loses."""
    if [it.type.kind for it in old] != [it.type.kind for it in new]:
        return False
    own = [table_in(STATE, name), *[table_in(FEED, name)] * (not is_hidden(name))]
    rows = [f"{table} AS old({', '.join(slots(old))})" for table in own]
    fits = _fits(slots(old), old, new)
    if any(tables.connection.execute(f"FROM {it} WHERE NOT ({fits}) LIMIT 1").fetchall() for it in rows):
        return False
    for table, source, names in zip(own, rows, (column_names(old), slots(old)), strict=False):
        casts = ", ".join(map("{}::{} AS {}".format, slots(old), column_types(new), names))
        items = ", ".join([casts, *[f"{SIGN}, {COMMIT}"] * (table != own[0])])
        tables.connection.execute(f"CREATE OR REPLACE TABLE {table} AS SELECT {items} FROM {source}")
    tables.uncommitted[name] = None
    return True


def _fits(held: list[str], old: Columns, new: Columns) -> str:
    if len(old) != len(new) or not all(common_type(was.type, now.type) for was, now in zip(old, new, strict=True)):
        return "false"
    tests = []
    for slot, was, now, column in zip(held, column_types(old), column_types(new), new, strict=False):
        tests.append(f"TRY_CAST(TRY_CAST({slot} AS {now}) AS {was}) IS NOT DISTINCT FROM {slot}")
        tests += [] if column.type.nullable else [f"{slot} IS NOT NULL"]
    return " AND ".join(tests) or "true"
