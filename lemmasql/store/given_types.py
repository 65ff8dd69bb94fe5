"""The types that the facts added by hand need, so that a column is as wide as its standing facts and no wider.

A ledger holds each column in one type: after `p(1.50)` and `p(0.125)` it has 1.500, and cannot tell that two places
will do once 0.125 is retracted. So the table GIVEN_TYPES notes the type in which a value was given, wherever that is
not the type of its column. An ordinary fact needs no note. When a column's type changes, earlier batches get one.
"""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date
from decimal import Decimal
from functools import reduce

from lemmasql.analysis.conversions import common_type, type_of, whole_digits, widens
from lemmasql.sources.names import column_name
from lemmasql.sql import text
from lemmasql.sql.catalog import column_names
from lemmasql.store.definition import Columns
from lemmasql.store.ledger import Ledger
from lemmasql.store.schema import BATCH, GIVEN_TYPES, slots
from lemmasql.store.transaction import Transaction
from lemmasql.syntax import types
from lemmasql.syntax.intervals import ALWAYS, is_temporal, split_interval, without_time
from lemmasql.syntax.types import Type

BY_CALLERS = "kind = 'caller'"
WIDENED = ("decimal", "float", "timestamp")  # the kinds that hold the values of narrower ones
NOTED = ("int", "date", *WIDENED)


def _plain(type: Type) -> Type:
    """Just the kind and the scale. Nulls and whole digits can be read from the values."""
    return types.with_digits(types.named(type.kind), 0, type.scale)


def _wider(first: Type, second: Type) -> Type:
    """As `common_type`, but a decimal gets no more whole digits than one of the two has."""
    shared = common_type(first, second) or first
    if first.kind == second.kind == "decimal":
        digits = max(whole_digits(first), whole_digits(second)) + shared.scale
        return types.with_digits(shared, min(digits, types.MOST_DIGITS), shared.scale)
    return shared


def joined(first: Columns | None, second: Columns) -> Columns:
    """Columns that hold the values of both, with the names of the second."""
    pairs = zip(without_time(first or ()), without_time(second), strict=False)
    shared = tuple(new._replace(type=_wider(new.type, old.type)) for old, new in pairs)
    return shared + second[len(shared) :]


def with_counted_digits(transaction: Transaction, columns: Columns, table: str) -> Columns:
    """Gives each decimal as many whole digits as its largest value in the table has."""
    counted = list(columns)
    for position, column in enumerate(columns):
        if column.type.kind == "decimal":
            query = f"SELECT coalesce(max(abs(c{position + 1})), 0) FROM {table} AS rows({', '.join(slots(columns))})"
            [(largest,)] = transaction.workbench.run_once(query)
            digits = len(str(int(largest)).lstrip("0")) + column.type.scale
            counted[position] = column._replace(
                type=types.with_digits(column.type, min(digits, types.MOST_DIGITS) or 1, column.type.scale)
            )
    return tuple(counted)


def open_positions(transaction: Transaction, name: str) -> list[int]:
    """The columns of a base relation whose types follow its facts."""
    compiled = transaction.compiled
    columns = without_time(compiled.open_columns(name))
    if not compiled.is_declared(name):
        return list(range(len(columns)))
    return [position for position, column in enumerate(columns) if column.type.required == types.DECIMAL]


# Taking notes


def note_batch(transaction: Transaction, ledger: Ledger, given: Columns, data: object, table: str) -> None:
    """Notes the types of the latest batch. The `data` was `given` in these columns, and `table` has its rows."""
    for position in open_positions(transaction, ledger.relation):
        stored, common = _plain(ledger.columns[position].type), _plain(given[position].type)
        if stored.kind not in WIDENED or common.kind == "null":
            continue
        notes: dict[Type, list[str] | None] = {}
        if common.kind in WIDENED and isinstance(data, list | tuple | set | frozenset) and len(data) > 1:
            values = _column_of(
                data, position - sum(column.numbered for column in given[:position]), given[position].name
            )
            notes |= _narrower_values(values, common, transaction.compiled.is_declared(ledger.relation))
        elif common.scale and not isinstance(data, list | tuple | set | frozenset):
            notes |= _shorter_decimals(transaction, table, column_names(ledger.columns)[position], common.scale)
        if common != stored:
            notes[common] = None
        for type, texts in notes.items():
            listed = "NULL" if texts is None else f"from_json({text.string(json.dumps(texts))}, '[\"VARCHAR\"]')"
            key = f"{text.string(ledger.relation)}, {transaction.last_batch}, {position}"
            transaction.workbench.run_once(
                f"INSERT INTO {GIVEN_TYPES} VALUES ({key}, '{type.kind}', {type.scale}, {listed})"
            )


def _shorter_decimals(transaction: Transaction, table: str, column: str, scale: int) -> dict[Type, list[str]]:
    """A frame has one type for a column. If its longest value accounts for the scale, each value has its own."""
    places = f"length(rtrim(split_part({column}::VARCHAR, '.', 2), '0'))"
    query = f"SELECT {places} AS places, list(DISTINCT {column}::VARCHAR) FILTER (places < {scale}) FROM {table}"
    found = dict(transaction.workbench.run_once(f"{query} WHERE {column} IS NOT NULL GROUP BY places"))
    return {types.DecimalType(scale=own): found[own] for own in found if own < scale} if scale in found else {}


def _column_of(rows: Iterable[object], position: int, name: str) -> Iterator[object]:
    for row in rows:
        if isinstance(row, Mapping):
            yield row.get(name, next((row[key] for key in row if column_name(str(key), position) == name), None))
        else:
            yield row[position] if isinstance(row, tuple | list) else row


def _narrower_values(values: Iterable[object], common: Type, is_decimal: bool) -> dict[Type, list[str]]:
    """The values that were given in a narrower type than the `common` one of their batch, as texts."""
    widest: dict[object, Type] = {}
    for value in values:
        exact = Decimal(repr(value)) if is_decimal and type(value) in (int, float) else value
        if type(exact) in (int, date) or (isinstance(exact, Decimal) and exact.is_finite()):
            own = _plain(type_of(exact))  # type: ignore[arg-type]
        else:
            own = common
        if isinstance(exact, int | float | Decimal | date):
            widest[exact] = _plain(_wider(own, widest[exact])) if exact in widest else own
    narrower = defaultdict(list)
    for value, own in widest.items():
        if own != common:
            narrower[own].append(str(value))
    return narrower


def note_former_types(transaction: Transaction, former: Ledger, new: Columns) -> None:
    """Notes the types of the `former` ledger for those of its batches that have no note, where they are not `new`."""
    batches = former.entries(condition=f"{BY_CALLERS} AND action = 'add'")
    for position, (was, now) in enumerate(zip(former.columns, new, strict=False)):
        if was.type.kind in NOTED and _plain(was.type) != _plain(now.type) and common_type(was.type, now.type):
            noted = f"SELECT batch FROM {GIVEN_TYPES} WHERE position = {position} AND only_values IS NULL"
            transaction.connection.execute(
                f"INSERT INTO {GIVEN_TYPES} SELECT DISTINCT relation, {BATCH}, {position}, '{was.type.kind}', "
                f"{was.type.scale}, NULL {batches} WHERE {BATCH} NOT IN ({noted})"
            )


def drop_erased_values(transaction: Transaction, ledger: Ledger) -> None:
    for position, column in enumerate(ledger.columns):
        if column.type.kind in NOTED:
            held = f"SELECT c{position + 1} FROM {ledger.table} WHERE {BATCH} = note.batch"
            is_held = f"TRY_CAST(value AS {text.type_name(column.type)}) IN ({held})"
            left = f"SELECT coalesce(list(value), []) FROM unnest(note.only_values) AS listed(value) WHERE {is_held}"
            transaction.connection.execute(
                f"UPDATE {GIVEN_TYPES} AS note SET only_values = ({left}) "
                f"WHERE relation = {text.string(ledger.relation)} AND position = {position} AND only_values IS NOT NULL"
            )


def reorder_notes(transaction: Transaction, name: str, order: Sequence[int]) -> None:
    """`order` has the old positions in their new order."""
    transaction.connection.execute(
        f"UPDATE {GIVEN_TYPES} SET position = list_position({list(order)}, position) - 1 "
        f"WHERE relation = {text.string(name)}"
    )


# Reading them


def needed(transaction: Transaction, ledger: Ledger) -> Columns | None:
    """The narrowest columns for the standing facts that were added by hand, or None if there are none."""
    facts = transaction.tables.temporary(f"SELECT {ledger.slots}, id {ledger.supports(condition=BY_CALLERS)}")
    if not facts:
        return None
    is_undated = _has_lost_its_dates(transaction, ledger, facts.table)
    columns = list(without_time(ledger.columns) if is_undated else ledger.columns)
    for position, column in enumerate(without_time(ledger.columns)):
        found = list(_given_types(transaction, ledger, facts.table, position))
        given = [type for type in found if type != types.NULL] or [types.NULL]
        columns[position] = column._replace(type=reduce(_wider, given).or_null(types.NULL in found))
    return with_counted_digits(transaction, tuple(columns), facts.table)


def _is_dated(start: str, end: str) -> str:
    return f"({start} != {text.literal(ALWAYS[0])} OR {end} != {text.literal(ALWAYS[1])})"


def _has_lost_its_dates(transaction: Transaction, ledger: Ledger, facts: str) -> bool:
    """Whether the ledger has had a fact with an interval, and all the standing `facts` hold always."""
    if not is_temporal(ledger.columns):
        return False
    is_dated = _is_dated(*split_interval(slots(ledger.columns)).ends)
    query = f"SELECT EXISTS (FROM {ledger.table} WHERE {is_dated}) AND NOT EXISTS (FROM {facts} WHERE {is_dated})"
    return bool(transaction.connection.execute(query).fetchall()[0][0])


def _given_types(transaction: Transaction, ledger: Ledger, facts: str, position: int) -> Iterator[Type]:
    stored, value = ledger.columns[position].type, f"fact.c{position + 1}"
    notes = f"FROM {GIVEN_TYPES} WHERE relation = {text.string(ledger.relation)} AND position = {position}"
    query = f"""
        SELECT DISTINCT {value} IS NULL, coalesce(own.kind, whole.kind), coalesce(own.scale, whole.scale)
        FROM {facts} AS fact
        LEFT JOIN ({notes} AND only_values IS NULL) AS whole ON whole.batch = fact.id
        LEFT JOIN (SELECT batch, kind, scale, unnest(only_values) AS value {notes}) AS own
            ON own.batch = fact.id AND TRY_CAST(own.value AS {text.type_name(stored)}) = {value}"""
    for is_null, kind, scale in transaction.connection.execute(query).fetchall():
        given = types.with_digits(types.named(kind), 0, scale) if kind else stored
        yield types.NULL if is_null else given if widens(given, stored) or widens(stored, given) else stored


def may_be_narrower(transaction: Transaction, name: str) -> bool:
    """A quick test, which spares most retractions the work of `needed`: it looks for a row that needs each type."""
    base, is_declared = transaction.compiled.bases[name], transaction.compiled.is_declared(name)
    table, names = transaction.tables.catalog.tables[base.name], column_names(base.columns)
    is_all_by_hand = not base.facts and name not in transaction.layout.definition.read

    def has_row(rows: str) -> bool:
        return bool(transaction.workbench.run_once(f"SELECT 1 FROM {rows} LIMIT 1"))

    def is_needed(position: int) -> bool:
        type, value = base.columns[position].type, names[position]
        rows = f"{table} WHERE {value}"
        tests = [f"{value} IS NULL", f"{value} IS NOT NULL"] if type.nullable and type != types.NULL else []
        if type.precision == types.MOST_DIGITS and is_all_by_hand:
            tests.append(f"abs({value}) >= 1e{types.NARROW_DIGITS - type.scale}")
        if not is_declared and not all(has_row(f"{table} WHERE {test}") for test in tests):
            return False
        if type.kind not in WIDENED:
            return True
        if type.scale and has_row(f"{rows} != round({value}, {type.scale - 1})"):
            return True
        if type.kind == "timestamp" and has_row(f"{rows} != {value}::DATE"):
            return True
        # With no notes, every fact was given in the column's own type.
        notes = f"{GIVEN_TYPES} WHERE relation = {text.string(name)} AND position = {position}"
        return is_all_by_hand and not has_row(notes) and has_row(f"{rows} IS NOT NULL")

    if (
        is_temporal(base.columns)
        and not is_declared
        and not has_row(f"{table} WHERE {_is_dated(*split_interval(names).ends)}")
    ):
        return True
    return not all(map(is_needed, open_positions(transaction, name)))
