"""Carries a relation's rows and history over a change of its columns."""

from __future__ import annotations

from lemmasql.analysis.conversions import common_type
from lemmasql.engine.maintenance.tables import SIGN, Tables
from lemmasql.errors import Diagnostic, RuleError, Span
from lemmasql.sql import text
from lemmasql.sql.catalog import column_names, column_types
from lemmasql.store import given_types
from lemmasql.store.compiled import StoredProgram
from lemmasql.store.definition import Columns
from lemmasql.store.given_types import BY_CALLERS
from lemmasql.store.layout import all_ledgers
from lemmasql.store.ledger import Ledger, Source
from lemmasql.store.schema import (
    ARCHIVE,
    BATCH,
    COMMIT,
    CREATE_ADDITIONS,
    FEED,
    ROW,
    STATE,
    has_additions,
    slots,
    table_in,
)
from lemmasql.store.transaction import Transaction
from lemmasql.store.views import fact_text
from lemmasql.syntax.intervals import ALWAYS, is_temporal, without_time
from lemmasql.syntax.names import written
from lemmasql.syntax.show import show_row
from lemmasql.syntax.types import Type


def upgrade(transaction: Transaction) -> None:
    """Adds the tables that release 0.1 lacked. A fact of then is taken to be given in the types of its first ledger."""
    is_upgraded = has_additions(transaction.connection)
    transaction.connection.execute(CREATE_ADDITIONS)
    for ledger in () if is_upgraded else transaction.layout.ledgers.values():
        for earlier in _earlier_ledgers(transaction, ledger):
            given_types.note_former_types(transaction, earlier, ledger.columns)


def _earlier_ledgers(transaction: Transaction, ledger: Ledger) -> list[Ledger]:
    """The relation's ledgers before this one, as far as their columns correspond by position."""
    positions = list(range(len(ledger.columns)))
    return [
        earlier
        for earlier in all_ledgers(transaction.connection)
        if earlier.relation == ledger.relation and earlier.number < ledger.number
        if _order(earlier.columns, ledger.columns, by_name=True) == positions
    ]


def ledger_for(transaction: Transaction, name: str, compiled: StoredProgram) -> Ledger:
    """The relation's ledger under the new rules: the old one, or a copy with the new types in which nothing is rounded.

    Files and rules give their facts again, but a standing fact that was added by hand must fit.
    """
    old, base, run = transaction.layout.ledgers.get(name), compiled.bases[name], transaction.connection.execute
    order = _order(old.columns, base.columns, compiled.reads_by_name(name)) if old else []
    if old and order == sorted(order) and _types(old.columns) == _types(base.columns):
        return old._replace(columns=base.columns)
    new = Ledger(name, old.number + 1 if old else 1, base.columns)
    run(new.creation)
    if not old:
        return new
    values, fits = carried_over(old.columns, order, new.columns)
    misfits = f"SELECT {old.slots} {old.supports(condition=BY_CALLERS)} AND NOT ({fits}) ORDER BY ALL LIMIT 1"
    for row in run(misfits).fetchall():
        message = f"{show_row(name, old.columns, row)} was added by hand, and does not fit the new `{name}`"
        raise RuleError(Diagnostic("type", message, base.span, "retract such facts first, or keep the columns"))
    if fits == "false":
        _refuse_lapsing_overrides(transaction, old, base.span)
        return new
    _withdraw_misfits(transaction, old, fits)
    selects = [f"SELECT {values}, {BATCH}, {ROW} FROM {old.table} WHERE {fits}"]
    # A retraction that did not fit the old types counts again once it fits the new ones.
    for earlier in _earlier_ledgers(transaction, old):
        values, fits = carried_over(earlier.columns, order, new.columns)
        _, was_kept = carried_over(earlier.columns, sorted(order), old.columns)
        if fits != "false":
            entries = earlier.entries(condition=BY_CALLERS)
            selects.append(f"SELECT {values}, {BATCH}, {ROW} {entries} WHERE {fits} AND NOT ({was_kept})")
    restored = f" UNION ALL ({' UNION '.join(selects[1:])})" if selects[1:] else ""
    run(f"INSERT INTO {new.table} {selects[0]}{restored}")
    if is_temporal(old.columns) and not is_temporal(new.columns):
        _retract_ended(transaction, old, order, new)
    if order != sorted(order):
        given_types.reorder_notes(transaction, name, order)
    given_types.note_former_types(transaction, old._replace(columns=tuple(old.columns[n] for n in order)), new.columns)
    return new


def _retract_ended(transaction: Transaction, old: Ledger, order: list[int], new: Ledger) -> None:
    """A ledger without time cannot hold cuts, so a fact that was cut away piece by piece would stand again."""
    values, _ = carried_over(old.columns, order, new.columns)
    ended = f"FROM ({new.standing()}) EXCEPT SELECT {values} {old.supports()}"
    transaction.append(new, "retract", Source("caller"), f"SELECT *, NULL FROM ({ended})")


def _types(columns: Columns) -> list[Type]:
    return [column.type for column in columns]


def _withdraw_misfits(transaction: Transaction, old: Ledger, fits: str) -> None:
    """Files and rules no longer have the facts that do not fit. Only the old ledger can record that these went."""
    misfits = transaction.tables.temporary(
        f"FROM (SELECT DISTINCT {old.slots} FROM {old.table} WHERE NOT ({fits})) AS misfits({old.names})"
    )
    if not misfits:
        return
    claims = transaction.tables.temporary(f"FROM ({old.claims(misfits.table, f'NOT {BY_CALLERS}')}) WHERE NOT ({fits})")
    found = transaction.connection.execute(f"SELECT DISTINCT kind, source FROM {claims.table} ORDER BY ALL").fetchall()
    for source in (Source(*pair) for pair in found):
        rows = f"SELECT {old.slots}, NULL FROM {claims.table} WHERE {source.condition}"
        transaction.append(old, "withdraw", source, rows)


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
    before, after = ([column.name for column in without_time(columns)] for columns in (old, new))
    if not by_name or len(before) != len(after) or len(set(after)) < len(after):
        return list(range(len(old)))
    kept = {name: before.index(name) for name in after if name in before}
    others = (position for position in range(len(old)) if position not in kept.values())
    return [*(kept[name] if name in kept else next(others) for name in after), *others]


def carried_over(columns: Columns, order: list[int], new: Columns) -> tuple[str, str]:
    """The values of an old entry in the new ledger, and whether it fits. A fact with no interval always holds."""
    held, old = [f"c{n + 1}" for n in order], tuple(columns[n] for n in order)
    values, always = held[: len(without_time(old))], list(map(text.literal, ALWAYS))
    tests, ends = [_fits(values, without_time(old), without_time(new))], held[len(values) :]
    if is_temporal(new):
        values += ends or always
    elif tests != ["false"]:
        tests += map("{} = {}".format, ends, always)
    casts = map("TRY_CAST({} AS {})".format, values, column_types(new))
    return ", ".join(casts) or "true", " AND ".join(tests)


def convert_tables(tables: Tables, name: str, old: Columns, new: Columns, has_feed: bool) -> bool:
    """Gives a relation's table and feed other digits, unless a value in the table needs those that it would lose."""
    if [column.type.kind for column in old] != [column.type.kind for column in new]:
        return False
    run, fits = tables.connection.execute, _fits(slots(old), old, new)

    def convert(table: str, names: list[str], *others: str) -> None:
        items = ", ".join([*map("{}::{} AS {}".format, slots(old), column_types(new), names), *others])
        run(f"CREATE OR REPLACE TABLE {table} AS SELECT {items} FROM {table} AS old({listed}) WHERE {fits}")

    listed = ", ".join(slots(old))
    if run(f"FROM {table_in(STATE, name)} AS old({listed}) WHERE NOT ({fits}) LIMIT 1").fetchall():
        return False
    convert(table_in(STATE, name), column_names(old))
    if has_feed:
        archive_feed(tables, name, old, f"NOT ({fits})")
        convert(table_in(FEED, name), slots(old), SIGN, COMMIT)
    tables.uncommitted[name] = None
    return True


def archive_feed(tables: Tables, name: str, columns: Columns, condition: str = "true") -> None:
    """Keeps, as text, the entries that the feed cannot hold in its new types."""
    items = f"{COMMIT}, {text.string(name)}, {fact_text(name, columns, slots(columns))}, {SIGN}"
    tables.connection.execute(f"INSERT INTO {ARCHIVE} SELECT {items} FROM {table_in(FEED, name)} WHERE {condition}")


def _fits(held: list[str], old: Columns, new: Columns) -> str:
    if len(old) != len(new) or not all(common_type(was.type, now.type) for was, now in zip(old, new, strict=True)):
        return "false"
    tests = []
    for slot, was, now, column in zip(held, column_types(old), column_types(new), new, strict=False):
        tests.append(f"TRY_CAST(TRY_CAST({slot} AS {now}) AS {was}) IS NOT DISTINCT FROM {slot}")
        tests += [] if column.type.nullable else [f"{slot} IS NOT NULL"]
    return " AND ".join(tests) or "true"
