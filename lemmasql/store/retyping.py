"""Moves a relation's history to a new ledger when its types change."""

from __future__ import annotations

from lemmasql.analysis.conversions import common_type
from lemmasql.analysis.logic import Relation
from lemmasql.errors import Diagnostic, RuleError
from lemmasql.sql.catalog import column_types
from lemmasql.store.ledger import Ledger
from lemmasql.store.schema import BATCH, ROW, slots
from lemmasql.store.transaction import Transaction
from lemmasql.syntax.show import show_fact


def ledger_for(transaction: Transaction, name: str, base: Relation) -> Ledger:
    """No value is rounded. Files and rules say their facts again, but one added by hand must still fit."""
    old = transaction.layout.ledgers.get(name)
    if old and [it.type for it in old.columns] == [it.type for it in base.columns]:
        return old._replace(columns=base.columns)
    new = Ledger(name, old.number + 1 if old else 1, base.columns)
    transaction.connection.execute(new.creation)
    if old:
        fits = _fits(old, new)
        misfits = f"SELECT {old.slots} {old.supports()} AND kind = 'caller' AND NOT ({fits}) ORDER BY ALL LIMIT 1"
        for row in transaction.connection.execute(misfits).fetchall():
            message = f"{show_fact(name, row[: len(old.columns)])} was added by hand, and does not fit the new `{name}`"
            raise RuleError(Diagnostic("type", message, base.span, "retract such facts first, or keep the columns"))
        if fits != "false":
            rows = f"SELECT {old.slots}, {BATCH}, {ROW} FROM {old.table} WHERE {fits}"
            transaction.connection.execute(f"INSERT INTO {new.table} {rows}")
    return new


def _fits(old: Ledger, new: Ledger) -> str:
    pairs = list(zip(old.columns, new.columns, strict=False))
    if len(old.columns) != len(new.columns) or not all(common_type(was.type, now.type) for was, now in pairs):
        return "false"
    tests = []
    for slot, was, now, column in zip(
        slots(pairs), column_types(old.columns), column_types(new.columns), new.columns, strict=False
    ):
        tests.append(f"TRY_CAST(TRY_CAST({slot} AS {now}) AS {was}) IS NOT DISTINCT FROM {slot}")
        tests += [] if column.type.nullable else [f"{slot} IS NOT NULL"]
    return " AND ".join(tests) or "true"
