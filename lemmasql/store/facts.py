"""Adds and retracts facts by hand."""

from __future__ import annotations

from collections import defaultdict
from contextlib import suppress
from numbers import Real
from typing import NamedTuple

from lemmasql import sources
from lemmasql.analysis.conversions import common_type
from lemmasql.analysis.logic import Relation
from lemmasql.analysis.names import is_fact
from lemmasql.engine.checks import MOST_EXAMPLES, refuse_repeats
from lemmasql.engine.maintenance.tables import SIGN, Rows, temporary_name
from lemmasql.errors import NOWHERE, DataError, Diagnostic, RuleError, counted, did_you_mean
from lemmasql.sql import text
from lemmasql.sql.catalog import column_names, column_types
from lemmasql.store import defining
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
from lemmasql.syntax.intervals import ALWAYS, VALID, is_temporal, without_time
from lemmasql.syntax.show import show_fact, show_row
from lemmasql.syntax.tree import Column, Const, Row, Value

LONGEST_LABEL = 2000


class _Given(NamedTuple):
    data: object
    spelt: bool
    when: When | None


def parse_facts(facts: str) -> dict[tuple[str, When | None], list[Row | dict[str, Value]]]:
    """The rows of each relation, as dictionaries where they name their columns. The last full stop is optional.

    Those with an interval come apart, with its ends as two more values.
    """
    if not isinstance(facts, str):
        raise DataError(Diagnostic("bad-data", "facts must be a text", help='write them as in "edge(1, 2)."'))
    try:
        program = parse_alone(facts, "<facts>", typed=True)
    except RuleError as error:
        try:
            program = parse_alone(facts + "\n.", "<facts>", typed=True)
        except RuleError as other:
            raise error if other.diagnostics[0].code == "syntax" else other from None
    others = [rule.origin.span for rule in program.rules if not is_fact(rule)]
    others += [it.origin.span for it in program.constraints]
    others += [it.span for its in (program.declarations, program.outputs, program.parameters) for it in its]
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
    return {name: list(its.values()) for name, its in rows.items()}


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
    """`spelt` data gives numbered columns too, and its repeats mean nothing.

    With `create`, the relation may be new.
    """
    source = _caller(label)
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
        when = (when if spelt else when_of(data, columns, when)) or from_now(transaction)
    base, given = _admit(transaction, name, _Given(data, spelt, when))
    tables, ledger = transaction.tables, transaction.layout.ledgers[name]
    new = tables.temporary(f"SELECT *, 1 AS {SIGN} {tables.missing(base.name, given.table)}")
    rows = f"SELECT *, NULL FROM {given.table}"
    if new.size < given.size:  # a source need not say again what it has said
        same = f"{source.condition} AND confidence IS NOT DISTINCT FROM {text.literal(confidence)}"
        said = f"({ledger.supports(given.table)} AND {same})"
        rows += f" AS given ANTI JOIN {said} AS said ON {ledger.same('said', 'given', with_time=True)}"
    if new:
        retracted = ledger.entries(new.table, "action = 'retract'")
        if is_temporal(base.columns):
            retracted += f" SEMI JOIN {new.table} AS given ON {ledger.overlapping('entry', 'given')}"
        query = f"SELECT {ledger.slots}, max(commit) {retracted} GROUP BY ALL ORDER BY ALL LIMIT {MOST_EXAMPLES}"
        for *row, commit in transaction.connection.execute(query).fetchall():
            transaction.warn("once-retracted", f"{show_row(name, base.columns, row)} was retracted in commit {commit}")
    transaction.append(ledger, "add", source, rows, confidence)
    tables.insert(base.name, new)


def delete(transaction: Transaction, name: str, data: object, label: str | None, when: When | None = None) -> None:
    """With a label, only that source withdraws the facts."""
    layout, tables, source = transaction.layout, transaction.tables, _caller(label)
    columns = columns_in(layout.visible, name)
    base = transaction.compiled.bases.get(name)
    lenient = tuple(with_open_digits(it)._replace(numbered=False) for it in (base or layout.shapes[name]).columns)
    data = sources.rereadable(data)
    if is_temporal(columns):
        when = when_of(data, lenient, when) or ALWAYS
    elif when:
        raise not_temporal(name)
    _, table = _load(transaction, name, data, lenient, when)
    given = tables.temporary(f"SELECT DISTINCT * FROM {table} AS given({', '.join(column_names(columns))})")
    if when and (label is None or when != ALWAYS):
        end_facts(transaction, name, given, source)
        return
    if label is not None:
        if (done := _withdraw(transaction, name, label, given.table) if base else 0) < given.size:
            transaction.warn(
                "not-there", f"`{label}` does not assert {counted(given.size - done, 'fact')} of those given"
            )
        return
    held = Rows("", 0)
    if base:
        rows = f"(FROM {given.table} AS given({tables.listed(base.name)}))"
        held = tables.temporary(f"SELECT *, -1 AS {SIGN} {tables.among(base.name, rows)}")
    if held.size < given.size:
        if transaction.compiled.analysed.relations[name].rules:
            _refuse_derived(transaction, name, given.table, held)
        transaction.warn(
            "not-there", f"{counted(given.size - held.size, 'fact')} to retract from `{name}` did not hold"
        )
    if base and held:
        transaction.append(
            layout.ledgers[name], "retract", source, f"SELECT {tables.listed(base.name)}, NULL FROM {held.table}"
        )
        tables.delete(base.name, held)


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
    _caller(label)
    known = known_sources(transaction)
    names = [name for name, its in known.items() if any(it.label == label and it.kind != "rules" for it in its)]
    if not names:
        labels = {source.label for its in known.values() for source in its}
        raise refusal(
            "unknown-source", f"there is no source `{label}`", did_you_mean(label, labels, "see `lemmasql.ledger`")
        )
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


def _caller(label: str | None) -> Source:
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
    table = temporary_name()
    return sources.load_frame(transaction.connection, data, name, columns, table), table


def _admit(transaction: Transaction, name: str, offer: _Given) -> tuple[Relation, Rows]:
    """The distinct rows in the relation's types, which widen first if they may and must."""
    loaded, table, columns = _read(transaction, name, offer)
    base = transaction.compiled.bases.get(name)
    if not base or [it.type for it in columns] != [it.type for it in base.columns]:
        defining.widen(transaction, name, columns)
        base = transaction.compiled.bases[name]
    names, tables = column_names(base.columns), transaction.tables
    values = [f"{it}::{type}" for it, type in zip(names, column_types(base.columns), strict=True)]
    for position in (n for n, column in enumerate(loaded.columns) if column.numbered):
        ledger = transaction.layout.ledgers[name]
        values[position] += f" + (SELECT coalesce(max({slots(base.columns)[position]}), 0) FROM {ledger.table})"
    rows = f"{table} AS given({', '.join(names)})"
    given = tables.temporary(f"SELECT DISTINCT {', '.join(map('{} AS {}'.format, values, names))} FROM {rows}")
    if given.size < loaded.rows and base.repeats == "refuse" and not offer.spelt:
        refuse_repeats(transaction.connection, base, rows)
    return base, given


def _read(transaction: Transaction, name: str, offer: _Given) -> tuple[sources.Loaded, str, Columns]:
    """Also gives the columns that hold both these rows and the stored ones."""
    compiled, layout, (data, spelt, when) = transaction.compiled, transaction.layout, offer
    if name not in layout.visible:
        loaded, table = _load(transaction, name, data, None, when)
        return loaded, table, loaded.columns
    if not (base := compiled.bases.get(name)):
        message, remedy = (
            f"`{name}` is derived, so facts cannot be added to it",
            f"declare it too: `input {name}(...).`",
        )
        raise RuleError(Diagnostic("derived-relation", message, compiled.analysed.relations[name].span, remedy))
    if when and not is_temporal(base.columns) and compiled.is_declared(name):
        raise not_temporal(name)
    stored = (*without_time(base.columns), *VALID) if when else base.columns
    wanted = tuple(it._replace(numbered=it.numbered and not spelt) for it in compiled.open_columns(name))
    if any(it.numbered for it in wanted) and name in layout.definition.read:
        message, remedy = (
            f"the rows of `{name}` are numbered by its files",
            "add them there, or to an input of their own",
        )
        raise DataError(Diagnostic("bad-data", message, base.span, remedy))
    try:
        loaded, table = _load(transaction, name, data, wanted, when)
    except DataError as error:
        if compiled.is_declared(name):
            raise
        loaded, table = _load(transaction, name, data, tuple(Column(it.name) for it in without_time(wanted)), when)
        if not all(common_type(old.type, new.type) for old, new in zip(stored, loaded.columns, strict=True)):
            raise error from None
    pairs = zip(stored, loaded.columns, strict=True)
    return loaded, table, tuple(old._replace(type=common_type(old.type, new.type) or old.type) for old, new in pairs)


def _is_name(name: object) -> bool:
    with suppress(RuleError):
        return [rule.head.relation for rule in parse_alone(f"{name}.", "<name>").rules] == [name]
    return False
