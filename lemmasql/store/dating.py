"""The valid time of facts that are added or ended by hand."""

from __future__ import annotations

from collections.abc import Mapping, Sized
from typing import Literal

from lemmasql import sources
from lemmasql.engine.maintenance.tables import Rows, temporary_name
from lemmasql.errors import DataError, Diagnostic, counted
from lemmasql.sql import text
from lemmasql.sql.catalog import column_names
from lemmasql.store.definition import Columns
from lemmasql.store.errors import DerivedFact
from lemmasql.store.inputs import settle
from lemmasql.store.ledger import Source
from lemmasql.store.transaction import Transaction
from lemmasql.syntax import types
from lemmasql.syntax.intervals import ALWAYS, END, VALID, interval, now, split_interval, without_time
from lemmasql.syntax.names import Role, invent
from lemmasql.syntax.show import show_fact, show_row
from lemmasql.syntax.tree import Column, Interval

# One interval for all the rows, or each row's own in two more values.
When = Interval | Literal["own"]


def checked_valid(valid: object) -> Interval | None:
    if valid is None:
        return None
    if not isinstance(valid, tuple | list) or len(valid) != len(VALID):
        remedy = "give (start, end), with None for an open end"
        raise DataError(Diagnostic("type", f"{valid!r:.60} is not an interval", help=remedy))
    return interval(valid[0], valid[1])


def when_of(data: object, columns: Columns, given: When | None) -> When | None:
    """For a temporal relation. None if neither the rows nor the call say when."""
    if given == "own" or not _has_ends(data, columns):
        return given
    if given:
        raise DataError(Diagnostic("bad-data", "these rows have intervals of their own", help="leave out `valid`"))
    return "own"


def _has_ends(data: object, columns: Columns) -> bool:
    ends = {column.name for column in VALID} - {column.name for column in without_time(columns)}
    width = sum(not column.numbered for column in columns)
    if isinstance(data, list | tuple | set | frozenset):
        rows = (row for row in data if isinstance(row, Sized) and not isinstance(row, str))
        return any(not ends.isdisjoint(row) if isinstance(row, Mapping) else len(row) == width for row in rows)
    names = getattr(getattr(data, "schema", None), "names", None)
    return not ends.isdisjoint(names if isinstance(names, list) else getattr(data, "columns", ()))


def from_now(transaction: Transaction) -> Interval:
    return Interval(transaction.time, END)


def not_temporal(name: str) -> DataError:
    message = f"`{name}` is not temporal, so its facts have no interval"
    return DataError(Diagnostic("not-temporal", message, help=f"declare it so: `input {name}(...) temporal.`"))


def load_dated(
    transaction: Transaction, name: str, data: object, columns: Columns | None, when: When
) -> tuple[sources.Loaded, str]:
    """The rows, each with its interval."""
    own = tuple(Column(end.name, types.TIMESTAMP.or_null()) for end in VALID if when == "own")
    raw = temporary_name()
    loaded = sources.load_frame(
        transaction.connection, data, name, None if columns is None else (*without_time(columns), *own), raw
    )
    values, names = loaded.columns[: len(loaded.columns) - len(own)], column_names(loaded.columns)
    ends = [text.literal(end) for end in (ALWAYS if when == "own" else when)]
    if own:
        ends = [
            f"coalesce({given}::TIMESTAMP, {end})" for given, end in zip(split_interval(names).ends, ends, strict=True)
        ]
        reversed_ends = f"SELECT {', '.join(ends)} FROM {raw} WHERE {' > '.join(ends)} LIMIT 1"
        for start, end in transaction.connection.execute(reversed_ends).fetchall():
            interval(start, end)
    items = map("{} AS {}".format, [*names[: len(values)], *ends], column_names((*values, *VALID)))
    return loaded._replace(columns=(*values, *VALID)), transaction.tables.temporary(
        f"{text.select(items)} FROM {raw}"
    ).table


def end_facts(transaction: Transaction, name: str, given: Rows, source: Source, are_base: bool = False) -> None:
    """Cuts the given intervals out of the facts of every source, or of the one with the caller's label.

    The ledger keeps the original entries, so the time that is left still has its source.
    """
    if name not in transaction.compiled.bases:
        _refuse_missed(transaction, name, given, None, source)
        return
    ledger, tables = transaction.layout.ledgers[name], transaction.tables
    end = split_interval(column_names(ledger.columns)).end
    supports = ledger.supports(given.table, near=given.table) + (
        f" AND source = {text.string(source.label)}" if source.label else ""
    )
    cuts = tables.temporary(
        f"FROM {given.table} AS given SEMI JOIN ({supports}) AS said ON {ledger.overlapping('said', 'given')}"
    )
    if cuts.size < given.size and not are_base:
        _refuse_missed(transaction, name, given, cuts, source)
    if cuts:
        rows = f"SELECT * REPLACE ({_resumption(transaction, name)} AS {end}), NULL FROM {cuts.table} AS cut"
        transaction.append(ledger, "end" if source.label else "retract", source, rows)
        settle(transaction, name, [cuts.table])


def _resumption(transaction: Transaction, name: str) -> str:
    """The SQL for the end of a cut.

    Under a `key`, the part of a fact that follows a cut counts as a new start. If a later value had already superseded
    the fact, that start would wrongly supersede the later value, so the cut is extended over that time.
    """
    base, tables = transaction.compiled.bases[name], transaction.tables
    (start, end), ended = split_interval(column_names(base.columns)).ends, invent(name, Role.ENDED)
    if base.superseding_key is None:
        return f"cut.{end}"
    transaction.propagate()
    same = tables.same(base.name, "held", "cut", range(len(base.columns) - len(VALID)))
    later = f"FROM {tables.catalog.tables[ended]} AS held WHERE {same} AND held.{end} > cut.{end}"
    return f"greatest(cut.{end}, coalesce((SELECT min(held.{start}) {later}), {text.literal(END)}))"


def _refuse_missed(transaction: Transaction, name: str, given: Rows, cuts: Rows | None, source: Source) -> None:
    """Of the facts that no source asserts, a derived one is an error, and the others get a warning."""
    missed = counted(given.size - (cuts.size if cuts else 0), "fact")
    if source.label:
        transaction.warn("not-there", f"`{source.label}` does not assert {missed} of those given")
        return
    transaction.warn("not-there", f"{missed} to retract from `{name}` did not hold then")
    transaction.propagate()
    tables, columns = transaction.tables, transaction.layout.visible[name]
    start, end = split_interval(column_names(columns)).ends
    others = f"(FROM {given.table}{f' EXCEPT FROM {cuts.table}' if cuts else ''})"
    same = tables.same(name, "stored", "wanted", range(len(columns) - len(VALID)))
    first, last = f"greatest(stored.{start}, wanted.{start})", f"least(stored.{end}, wanted.{end})"
    nearest = f"greatest({first}, least({text.literal(now())}, {last} - INTERVAL 1 MICROSECOND))"
    rows = f"{tables.catalog.tables[name]} AS stored JOIN {others} AS wanted ON {same} AND {first} < {last}"
    query = f"SELECT {nearest}, stored.* FROM {rows} ORDER BY ALL LIMIT 1"
    for moment, *row in transaction.connection.execute(query).fetchall():
        raise DerivedFact(show_row(name, columns, row), show_fact(name, row[: len(columns) - len(VALID)]), moment)
