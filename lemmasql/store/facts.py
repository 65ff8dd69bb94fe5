"""Adds and retracts facts by hand."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from numbers import Real
from operator import itemgetter
from typing import NamedTuple

from lemmasql import sources
from lemmasql.analysis.conversions import common_type
from lemmasql.analysis.logic import Relation
from lemmasql.analysis.names import is_fact
from lemmasql.engine.checks import MOST_EXAMPLES, refuse_repeats
from lemmasql.engine.database import count_of
from lemmasql.engine.maintenance.tables import SMALL, Rows, temporary_name
from lemmasql.errors import NOWHERE, DataError, Diagnostic, RuleError, counted, did_you_mean
from lemmasql.sql import text
from lemmasql.sql.catalog import column_names, column_types
from lemmasql.store import defining, given_types
from lemmasql.store.compiled import with_open_digits
from lemmasql.store.dating import When, end_facts, from_now, load_dated, not_temporal, when_of
from lemmasql.store.definition import Columns
from lemmasql.store.errors import DerivedFact, refusal
from lemmasql.store.inputs import known_sources, settle
from lemmasql.store.layout import columns_in
from lemmasql.store.ledger import Source
from lemmasql.store.rulesets import parse_alone
from lemmasql.store.schema import slots
from lemmasql.store.transaction import Transaction
from lemmasql.syntax import types
from lemmasql.syntax.foreign_names import is_foreign
from lemmasql.syntax.intervals import ALWAYS, VALID, is_temporal, without_time
from lemmasql.syntax.show import show_fact, show_row
from lemmasql.syntax.structures import with_constants
from lemmasql.syntax.tree import Column, Const, Row, Value

LONGEST_LABEL = 2000


class _Arrival(NamedTuple):
    data: object
    spelt: bool
    when: When | None


def parse_facts(
    facts: str, relations: Iterable[str] = ()
) -> dict[tuple[str, When | None], list[Row | dict[str, Value]]]:
    """The rows of each relation, as dictionaries where they name their columns. The last full stop is optional.

    Rows with an interval are listed separately, with its ends as two more values. A name that only Soufflé's dialect
    allows must be one of the `relations`.
    """
    if not isinstance(facts, str):
        raise DataError(Diagnostic("bad-data", "facts must be a text", help='write them as in "edge(1, 2)."'))
    foreign_names = set(filter(is_foreign, relations))
    try:
        program = parse_alone(facts, "<facts>", typed=True, foreign_names=foreign_names)
    except RuleError as error:
        try:
            program = parse_alone(facts + "\n.", "<facts>", typed=True, foreign_names=foreign_names)
        except RuleError as other:
            raise error if other.diagnostics[0].code == "syntax" else other from None
    program = program._replace(rules=tuple(with_constants(rule, any_case=True) for rule in program.rules))
    others = [rule.origin.span for rule in program.rules if not is_fact(rule)]
    others += [constraint.origin.span for constraint in program.constraints]
    others += [
        line.span
        for lines in (program.declarations, program.outputs, program.parameters, program.functions)
        for line in lines
    ]
    if others or not program.rules:
        remedy = "give plain values, as in `edge(1, 2).`; rules go in with `rules add`"
        message = "this is not a fact" if others else "there are no facts here"
        raise RuleError(Diagnostic("not-a-fact", message, next(iter(others), NOWHERE), remedy))
    rows: dict[tuple[str, When | None], dict[tuple[object, ...], Row | dict[str, Value]]] = defaultdict(dict)
    for head, valid in ((rule.head, rule.valid) for rule in program.rules):
        values = tuple(arg.value for arg in head.args if isinstance(arg, Const))
        if head.columns and len(set(head.columns) - {""}) < len(values):
            raise RuleError(Diagnostic("arity", "name each column once, or none", head.span))
        values += tuple(None if end in ALWAYS else end for end in valid or ())
        names = (*head.columns, *(column.name for column in VALID))
        row = dict(zip(names, values, strict=False)) if head.columns else values
        rows[head.relation, "own" if valid else None][head.columns, values, *map(type, values)] = row
    return {name: list(distinct.values()) for name, distinct in rows.items()}


def insert(
    transaction: Transaction,
    name: str,
    data: object,
    label: str | None,
    confidence: float | None,
    spelt: bool = False,
    when: When | None = None,
    create: bool = False,
) -> None:
    """`spelt` data was written as facts: it gives the values of `row` columns too, and a repeat counts once.

    With `create`, the relation may be new.
    """
    source = caller(label)
    if confidence is not None and (
        isinstance(confidence, bool) or not isinstance(confidence, Real) or not 0 <= confidence <= 1
    ):
        raise DataError(Diagnostic("bad-value", f"{confidence!r} is no confidence", help="give a number from 0 to 1"))
    confidence = None if confidence is None else float(confidence)
    data = sources.rereadable(data)
    visible = transaction.layout.visible
    is_open = create or not transaction.layout.definition.sets  # with no rules yet, there is no name to misspell
    columns = () if is_open and str(name) not in visible and _is_name(name) else columns_in(visible, name)
    if is_temporal(columns):
        when = when if spelt else when_of(data, columns, when)
        when = when or (None if _is_emptied(transaction, name) else from_now(transaction))
    base, given, given_as = _admit(transaction, name, _Arrival(data, spelt, when))
    tables, ledger = transaction.tables, transaction.layout.ledgers[name]
    new = tables.sift(base.name, given, are_stored=False)
    rows = f"SELECT *, NULL FROM {given.table}"
    if new.size < given.size:  # what this source asserts already gets no second entry
        same = f"{source.condition} AND confidence IS NOT DISTINCT FROM {text.literal(confidence)}"
        said = f"({ledger.supports(given.table, near=given.table)} AND {same})"
        rows += f" AS given ANTI JOIN {said} AS said ON {ledger.same('said', 'given', with_time=True)}"
    if new:
        _warn_if_once_retracted(transaction, name, base, new)
    if transaction.append(ledger, "add", source, rows, confidence, is_simple=new.size == given.size):
        given_types.note_batch(transaction, ledger, given_as, data, given.table)
    if name in transaction.layout.definition.given and not tables.size(base.name):  # it has the types of past facts
        transaction.shrunk.add(name)
    tables.insert(base.name, new)
    tables.tidy(base.name, given)


def _warn_if_once_retracted(transaction: Transaction, name: str, base: Relation, new: Rows) -> None:
    ledger = transaction.layout.ledgers[name]
    retracted = ledger.entries(new.table, "action = 'retract'")
    if is_temporal(base.columns):
        retracted += f" SEMI JOIN {new.table} AS given ON {ledger.overlapping('entry', 'given')}"
    is_simple = new.size <= SMALL and transaction.entries_in(ledger) + transaction.last_batch <= SMALL
    if new.values and not is_temporal(base.columns):
        found = transaction.workbench.run_with(ledger.retractions_of, new.values, is_simple)
        found = sorted(found, key=itemgetter(-1))[-1:]
    else:
        query = f"SELECT {ledger.slots}, max(commit) {retracted} GROUP BY ALL ORDER BY ALL LIMIT {MOST_EXAMPLES}"
        found = transaction.workbench.run(query, is_simple)
    for *row, commit in found:
        transaction.warn("once-retracted", f"{show_row(name, base.columns, row)} was retracted in commit {commit}")


def _is_emptied(transaction: Transaction, name: str) -> bool:
    """Whether the relation has its columns only from facts added by hand, of which none is left."""
    compiled = transaction.compiled
    if name not in compiled.bases or compiled.is_declared(name) or transaction.tables.size(compiled.bases[name].name):
        return False
    return all(rule.head.relation != name for rule in compiled.program.rules)


def delete(transaction: Transaction, name: str, data: object, label: str | None, when: When | None = None) -> None:
    """With a label, only that source withdraws the facts."""
    layout = transaction.layout
    columns = columns_in(layout.visible, name)
    stored = (transaction.compiled.bases.get(name) or layout.shapes[name]).columns
    lenient = tuple(with_open_digits(column)._replace(numbered=False) for column in stored)
    data = sources.rereadable(data)
    if is_temporal(columns):
        when = when_of(data, lenient, when) or ALWAYS
    elif when:
        raise not_temporal(name)
    loaded, table = _load(transaction, name, data, lenient, when)
    given = _distinct(transaction, name, loaded, table, column_names(columns))
    retract_rows(transaction, name, given, label, when)
    transaction.tables.release(given)


def _distinct(transaction: Transaction, name: str, loaded: sources.Loaded, table: str, names: list[str]) -> Rows:
    """The rows that were loaded into the table, each once, with these names for their columns."""
    columns = tuple(zip(names, column_types(loaded.columns), strict=True))
    if loaded.only_row and not any(types.is_structured(column.type) for column in loaded.columns):
        texts = (None if value is None else text.plain(value) for value in loaded.only_row)
        values = tuple(zip(texts, column_types(loaded.columns), strict=True))
        return Rows(transaction.workbench.fill_row(name, columns, values), 1, values)
    return transaction.tables.fill_columns(name, f"SELECT DISTINCT * FROM {table}", columns, once=True)


def retract_rows(
    transaction: Transaction, name: str, given: Rows, label: str | None, when: When | None, are_base: bool = False
) -> None:
    """If the rows `are_base` facts, or were in this commit, it is no mistake that rules derive some of them too."""
    layout, tables, source = transaction.layout, transaction.tables, caller(label)
    base = transaction.compiled.bases.get(name)
    transaction.shrunk.add(name)
    if when and (label is None or when != ALWAYS):
        end_facts(transaction, name, given, source, are_base)
        return
    if label is not None:
        if (done := _withdraw(transaction, name, label, given.table) if base else 0) < given.size and not are_base:
            transaction.warn(
                "not-there", f"`{label}` does not assert {counted(given.size - done, 'fact')} of those given"
            )
        return
    held = tables.sift(base.name, given, are_stored=True) if base else Rows("", 0)
    if held.size < given.size and not are_base:
        if transaction.compiled.analysed.relations[name].rules:
            _refuse_derived(transaction, name, given.table, held)
        transaction.warn(
            "not-there", f"{counted(given.size - held.size, 'fact')} to retract from `{name}` did not hold"
        )
    if base and held:
        retracted = f"SELECT {tables.listed(base.name)}, NULL FROM {held.table}"
        transaction.append(layout.ledgers[name], "retract", source, retracted, is_simple=True)
        tables.delete(base.name, held)
        tables.tidy(base.name)


def _refuse_derived(transaction: Transaction, name: str, given: str, held: Rows) -> None:
    """`held` has those of the given facts that are base facts."""
    transaction.propagate()
    tables, listed = transaction.tables, transaction.tables.listed(name)
    others = f" EXCEPT SELECT {listed} FROM {held.table} AS held({listed})" if held else ""
    query = f"SELECT {listed} {tables.among(name, given)}{others} ORDER BY ALL LIMIT 1"
    for row in transaction.connection.execute(query).fetchall():
        fact = show_fact(name, row[: len(transaction.layout.visible[name])])
        raise DerivedFact(fact, fact, None)


def retract_source(transaction: Transaction, label: str) -> None:
    caller(label)
    known = known_sources(transaction)
    names = [name for name in known if {Source("caller", label), Source("file", label)}.intersection(known[name])]
    if not names:
        labels = {source.label for name in known for source in known[name]}
        raise refusal(
            "unknown-source", f"there is no source `{label}`", did_you_mean(label, labels, "see `lemmasql.ledger`")
        )
    transaction.shrunk.update(names)
    for name in sorted(names):
        _withdraw(transaction, name, label, None)


def _withdraw(transaction: Transaction, name: str, label: str, among: str | None) -> int:
    ledger, tables = transaction.layout.ledgers[name], transaction.tables
    names = ", ".join(column_names(ledger.columns))
    own = f"(action = 'retract' OR source = {text.string(label)} AND kind != 'rules')"
    said = tables.temporary(
        f'FROM (SELECT {ledger.slots}, kind FROM ({ledger.claims(among, own)})) AS said({names}, "#kind")'
    )
    for source in (Source("caller", label), Source("file", label)) if said else ():
        transaction.append(
            ledger, "withdraw", source, f"SELECT {names}, NULL FROM {said.table} WHERE \"#kind\" = '{source.kind}'"
        )
    if said and name in transaction.compiled.bases:
        settle(transaction, name, [said.table])
    return said.size


def caller(label: str | None) -> Source:
    is_text = isinstance(label, str) and label.encode(errors="replace").decode() == label
    if label is not None and not (is_text and 0 < len(label) <= LONGEST_LABEL):
        remedy = f"give a text of 1 to {LONGEST_LABEL:,} characters"
        raise DataError(Diagnostic("bad-value", f"{label!r:.60} cannot label a source", help=remedy))
    return Source("caller", label or "")


def _load(
    transaction: Transaction, name: str, data: object, columns: Columns | None, when: When | None
) -> tuple[sources.Loaded, str]:
    if when:
        return load_dated(transaction, name, data, columns, when)
    if inline := sources.inline_rows(transaction.workbench.tidy_connection, data, name, columns):
        return inline
    table = temporary_name()
    return sources.load_frame(transaction.connection, data, name, columns, table), table


def _admit(transaction: Transaction, name: str, arrival: _Arrival) -> tuple[Relation, Rows, Columns]:
    """The distinct rows in the relation's types, which widen first if they may and must, and the types they came in."""
    loaded, table, given_as = _read(transaction, name, arrival)
    base = transaction.compiled.bases.get(name)
    if not base or not _holds(base.columns, loaded.columns):
        columns = given_types.with_counted_digits(transaction, loaded.columns, table)
        if not base or not _holds(base.columns, columns):
            defining.widen(transaction, name, columns)
            transaction.shrunk.add(name)
            base = transaction.compiled.bases[name]
    names = column_names(base.columns)
    typed = list(zip(names, column_types(base.columns), strict=True))
    values = [f"{column}::{type}" for column, type in typed]
    for position in (n for n, column in enumerate(loaded.columns) if column.numbered):
        ledger = transaction.layout.ledgers[name]
        values[position] += f" + (SELECT coalesce(max({slots(base.columns)[position]}), 0) FROM {ledger.table})"
    rows = f"{table} AS given({', '.join(names)})"
    is_as_loaded = column_types(loaded.columns) == column_types(base.columns)
    if is_as_loaded and not any(column.numbered for column in loaded.columns):
        given = _distinct(transaction, name, loaded, table, names)
    else:
        given = transaction.tables.fill_columns(
            name, f"SELECT DISTINCT {', '.join(values)} FROM {rows}", typed, once=True
        )
    if given.size < loaded.rows and base.repeats == "refuse" and not arrival.spelt:
        refuse_repeats(transaction.connection, base, rows)
    return base, given, given_as


def _holds(stored: Columns, given: Columns) -> bool:
    pairs = zip(stored, given, strict=False)
    return len(stored) == len(given) and all(common_type(old.type, new.type) in (old.type, None) for old, new in pairs)


def _read(transaction: Transaction, name: str, arrival: _Arrival) -> tuple[sources.Loaded, str, Columns]:
    """Loads the rows in kinds that hold the stored ones too. Also gives the columns that the rows alone would have."""
    compiled, layout, (data, spelt, when) = transaction.compiled, transaction.layout, arrival
    if name not in layout.visible:
        loaded, table = _load_untyped(transaction, name, arrival, None)
        return loaded, table, loaded.columns
    if not (base := compiled.bases.get(name)):
        message = f"`{name}` is derived, so facts cannot be added to it"
        remedy = f"declare it too: `input {name}(...).`"
        raise RuleError(Diagnostic("derived-relation", message, compiled.analysed.relations[name].span, remedy))
    if when and not is_temporal(base.columns) and compiled.is_declared(name):
        raise not_temporal(name)
    wanted = tuple(column._replace(numbered=column.numbered and not spelt) for column in compiled.open_columns(name))
    if any(column.numbered for column in wanted) and name in layout.definition.read:
        message = f"the rows of `{name}` are numbered by its files"
        raise DataError(Diagnostic("bad-data", message, base.span, "add them there, or to an input of their own"))
    if not compiled.is_declared(name):
        with suppress(DataError):  # loading the rows in the relation's own types words the error better
            return _read_undeclared(transaction, name, arrival, without_time(wanted))
    if _is_emptied(transaction, name):
        loaded, table = _load_untyped(transaction, name, arrival, None)
        defining.widen(transaction, name, given_types.with_counted_digits(transaction, loaded.columns, table))
        return loaded, table, loaded.columns
    loaded, table = _load(transaction, name, data, wanted, when)
    return loaded, table, loaded.columns


def _load_untyped(
    transaction: Transaction, name: str, arrival: _Arrival, columns: Columns | None
) -> tuple[sources.Loaded, str]:
    """A column with nothing but nulls is loaded as text. It gets the type `null`, which any later value can widen."""
    loaded, table = _load(transaction, name, arrival.data, columns, arrival.when)
    typed, own = list(loaded.columns), slots(loaded.columns)
    for position in (n for n, column in enumerate(loaded.columns) if column.type == types.TEXT.or_null()):
        if not count_of(
            transaction.connection, f"SELECT count({own[position]}) FROM {table} AS rows({', '.join(own)})"
        ):
            typed[position] = typed[position]._replace(type=types.NULL)
    return loaded._replace(columns=tuple(typed)), table


def _read_undeclared(
    transaction: Transaction, name: str, arrival: _Arrival, stored: Columns
) -> tuple[sources.Loaded, str, Columns]:
    """The rows take their types from their own values, as they would in a new store."""
    data, _, when = arrival
    is_frame = hasattr(data, "__arrow_c_stream__") or hasattr(data, "__arrow_c_array__")
    untyped = None if is_frame else tuple(Column(column.name) for column in stored)
    loaded, table = _load_untyped(transaction, name, arrival, untyped)
    names, found = [column.name for column in stored], {column.name: column for column in without_time(loaded.columns)}
    if len(found) == len(names) and found.keys().isdisjoint(names):  # such a frame goes by position
        found = dict(zip(names, found.values(), strict=True))
    own, shared = [], []
    for old in stored:
        new = found.get(old.name, old)
        type = common_type(old.type, new.type)
        own.append(new if type else old)
        shared.append(with_open_digits(old._replace(type=(type or old.type).or_null(new.type.nullable))))
    if list(found) != names or any(_needs_checking(found[column.name].type, column.type) for column in shared):
        loaded, table = _load(transaction, name, data, tuple(shared), when)
    renamed = (column._replace(name=old.name) for column, old in zip(loaded.columns, stored, strict=False))
    loaded = loaded._replace(columns=(*renamed, *loaded.columns[len(stored) :]))
    return loaded, table, tuple(own)


def _needs_checking(given: types.Type, wanted: types.Type) -> bool:
    """Whether a plain cast could change a value. DuckDB's drops the fields that the wanted record lacks."""
    return given.kind != wanted.kind or (types.is_structured(wanted) and given.required != wanted.required)


def _is_name(name: object) -> bool:
    with suppress(RuleError):
        return [rule.head.relation for rule in parse_alone(f"{name}.", "<name>").rules] == [name]
    return False
