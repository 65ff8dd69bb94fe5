"""Changes the rules of a store, and with them its tables. Strata whose rules are as they were keep their rows."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from lemmasql.analysis.logic import Relation
from lemmasql.engine.database import count_of
from lemmasql.engine.maintenance.recompute import create
from lemmasql.engine.maintenance.tables import SIGN
from lemmasql.errors import Diagnostic, RuleError
from lemmasql.sql import text
from lemmasql.sql.catalog import column_names, column_types
from lemmasql.sql.merging import LEVEL
from lemmasql.sql.relations import empty_query
from lemmasql.store import inputs, views
from lemmasql.store.compiled import Compiled, compile_definition
from lemmasql.store.definition import Columns, Definition
from lemmasql.store.layout import Layout, Shape, decode_ledgers, encode_ledgers
from lemmasql.store.ledger import Ledger
from lemmasql.store.retyping import convert_tables, ledger_for
from lemmasql.store.rulesets import RuleSet, in_step_with, merge
from lemmasql.store.schema import COMMIT, DEFINITIONS, FEED, LAYOUT, RULES, STATE, slot_definitions, table_in
from lemmasql.store.transaction import Transaction
from lemmasql.syntax.names import Role, invent, is_hidden, written
from lemmasql.syntax.tree import Row

Files = dict[str, inputs.Contents]  # by relation, leaving out those whose files were not read again


def set_rules(transaction: Transaction, name: str, rules: RuleSet | None, allow_empty: bool = False) -> None:
    """Reads the sources of this set again, and of no other. `rules` None removes the set."""
    old = transaction.layout.definition
    sets = {other: its for other, its in old.sets.items() if other != name}
    if rules:
        sets = {**old.sets, **{other: in_step_with(rules, its) for other, its in sets.items()}, name: rules}
    change = _Change(transaction, allow_empty, distrust=not transaction.layout.is_current)
    change.apply(sets, old.given if sets == old.sets else change.given_for(sets), name)
    transaction.commit.warnings += transaction.compiled.analysed.warnings
    transaction.unchecked.update(transaction.layout.shapes)  # to warn of all that a run with no store would


def widen(transaction: Transaction, name: str, columns: Columns) -> None:
    """Makes room in a relation for facts that are about to be added by hand."""
    old = transaction.layout.definition
    _Change(transaction).apply(old.sets, {**old.given, name: columns})


def rebuild(transaction: Transaction) -> None:
    """Derives every table from the ledger again."""
    old = transaction.layout.definition
    _Change(transaction, distrust=True).apply(old.sets, old.given)


class _Change:
    """With `distrust`, no table is taken to have the right rows."""

    def __init__(self, transaction: Transaction, allow_empty: bool = False, distrust: bool = False) -> None:
        transaction.propagate()
        self.transaction, self.tables, self.run = transaction, transaction.tables, transaction.connection.execute
        self.old, self.allow_empty, self.distrust = transaction.layout, allow_empty, distrust
        self.known = inputs.known_sources(transaction)
        self.stale: set[str] = set()
        self.unbuilt: set[str] = set()

    def given_for(self, sets: Mapping[str, RuleSet]) -> dict[str, Columns]:
        """The relations whose types the new rules must leave room for."""
        program, ledgers = merge(sets), self.old.ledgers
        closed = {it.name for it in program.declarations if not it.needs_data}
        defined = {*(it.name for it in program.declarations), *(rule.head.relation for rule in program.rules)}
        given = {name: columns for name, columns in self.old.definition.given.items() if name not in defined}
        return given | {name: it.columns for name, it in ledgers.items() if name not in closed and self.by_hand(name)}

    def by_hand(self, name: str) -> bool:
        """Whether a fact that was added by hand stands."""
        if not any(source.kind == "caller" for source in self.known.get(name, ())):
            return False
        facts = self.old.ledgers[name].supports(condition="kind = 'caller'")
        return bool(self.run(f"{facts} LIMIT 1").fetchall())

    def apply(self, sets: Mapping[str, RuleSet], given: Mapping[str, Columns], changed: str | None = None) -> None:
        definition, files = (
            self.read(sets, given, changed) if changed else (Definition(sets, self.old.definition.read, given), {})
        )
        source = definition.encode()
        compiled = self.old.compiled if source == self.old.source else compile_definition(source)
        for name, shape in self.old.shapes.items():
            if shape.has_ledger and name not in compiled.bases:
                self.retire(name)
        ledgers = {name: ledger_for(self.transaction, name, compiled) for name in compiled.bases}
        layout = Layout.of(source, compiled.shapes, {**self.old.ledgers, **ledgers})
        kept = dict(self.surviving(layout.shapes))
        self.transaction.session.layout, self.tables.catalog = layout, compiled.catalog
        for name, shape in layout.shapes.items():
            self.prepare_table(name, kept.get(name), shape)
        for name in compiled.bases:
            with self.transaction.timing(name):
                self.update_base(name, files.get(name), changed is not None)
        self.transaction.propagate(self.stale, self.unbuilt)
        if layout.token != self.old.token or self.distrust:
            self.save(layout, changed)

    def retire(self, name: str) -> None:
        """Files and rules take back what they said, or it would stand again if the relation came back."""
        if self.by_hand(name):
            message = f"`{written(name)}` has facts that were added by hand, and the new rules have no place for them"
            raise RuleError(Diagnostic("derived-relation", message, help="retract them first, or keep it an input"))
        for kind in ("rules", "file"):
            inputs.synchronise(self.transaction, self.old.ledgers[name], kind, self.known.get(name, []), {}, True)

    def read(self, sets: Mapping[str, RuleSet], given: Mapping[str, Columns], changed: str) -> tuple[Definition, Files]:
        declared = {it.name: (it, its) for its in sets.values() for it in its.program.declarations if it.is_input}
        own = (
            {it.name: (it, sets[changed]) for it in sets[changed].program.declarations if it.is_input}
            if changed in sets
            else {}
        )
        kept = {name: columns for name, columns in self.old.definition.read.items() if name in declared.keys() - own}
        scratch = self.transaction.session.aside()
        readings, files = {}, {}
        for name, its in own.items():
            with self.transaction.timing(name):
                if reading := inputs.read_input(*its, scratch):
                    readings[name] = reading
        definition = Definition(sets, kept | {name: it.loaded.columns for name, it in readings.items()}, given)
        bases = compile_definition(definition.encode()).bases
        for name in kept if self.old.is_current else ():  # repeats were merged without a word while no total read them
            is_stricter = bases[name].repeats == "refuse" != self.old.compiled.bases[name].repeats
            if is_stricter and (reading := inputs.read_input(*declared[name], scratch)):
                inputs.file_contents(bases[name], reading, scratch)
        for name, reading in readings.items():
            with self.transaction.timing(name):
                files[name] = inputs.file_contents(bases[name], reading, scratch)
        return definition, {name: files.get(name, {}) for name in bases if name not in kept}

    def surviving(self, shapes: Mapping[str, Shape]) -> Iterator[tuple[str, Shape]]:
        """Drops the other tables. One survives while its values fit, so that new rules have a difference to show."""
        for name, old in self.old.shapes.items():
            new = shapes.get(name)
            if new and len(old.columns) == len(new.columns) and column_types(old.columns) == column_types(new.columns):
                yield name, old
            elif new and convert_tables(self.tables, name, old.columns, new.columns):
                yield name, old._replace(is_ranked=False)
            else:
                if not is_hidden(name):
                    size = count_of(self.transaction.connection, f"SELECT count(*) FROM {table_in(STATE, name)}")
                    self.transaction.dropped(name, size)
                    self.run(f"DROP TABLE IF EXISTS {table_in(FEED, name)}")
                self.run(f"DROP TABLE IF EXISTS {table_in(STATE, name)}")
                self.tables.sizes.pop(name, None)

    def prepare_table(self, name: str, old: Shape | None, shape: Shape) -> None:
        table, empty = table_in(STATE, name), empty_query(Relation(name, (old or shape).columns))
        if not old:
            self.unbuilt.add(name)
        elif self.distrust or old.fingerprint != shape.fingerprint:
            self.stale.add(name)
        if self.distrust or (not old and shape.is_ranked):  # others of its stratum may have rows to compare with
            self.run(f"CREATE TABLE IF NOT EXISTS {table} AS {empty}")
            self.tables.sizes.pop(name, None)
        if old and (_names(old) != _names(shape) or (old.is_ranked and not shape.is_ranked)):
            rank = f", {LEVEL}" * (shape.is_ranked and name not in self.stale)
            create(name, f"SELECT {_names(shape)}{rank} FROM {table} AS old({_names(shape)})", self.tables)
        if not is_hidden(name) and (not old or self.distrust):
            columns = f"{slot_definitions(shape.columns)}, {SIGN} TINYINT, {COMMIT} BIGINT"
            self.run(f"CREATE TABLE IF NOT EXISTS {table_in(FEED, name)} ({columns})")

    def update_base(self, name: str, files: inputs.Contents | None, has_new_rules: bool) -> None:
        transaction, known = self.transaction, self.known.get(name, [])
        base, ledger = transaction.compiled.bases[name], transaction.layout.ledgers[name]
        touched = []
        if has_new_rules:
            touched += inputs.synchronise(transaction, ledger, "rules", known, inputs.rule_contents(base), True)
        if has_new_rules and files is not None:
            touched += inputs.synchronise(transaction, ledger, "file", known, files, self.allow_empty)
        if base.name in self.unbuilt:
            listed = self.tables.listed(base.name)
            said = " UNION ".join(f"SELECT {listed} FROM {rows}" for rows in touched) or empty_query(base)
            create(base.name, ledger.standing() if known else said, self.tables, not known and len(touched) == 1)
        elif base.name in self.stale or ledger.table != self.old.ledgers.get(name, ledger).table:
            self.tables.replace(
                base.name, f"FROM {self.tables.catalog.tables[base.name]}", f"FROM ({ledger.standing()})"
            )
        else:
            inputs.settle(transaction, name, touched)

    def save(self, layout: Layout, changed: str | None) -> None:
        commit, ledgers = self.transaction.commit.id, encode_ledgers(layout.ledgers)
        self.run(f"DELETE FROM {LAYOUT}")
        self.run(f"INSERT INTO {LAYOUT} VALUES (?, ?)", [layout.token, layout.encode()])
        if (layout.source, ledgers) != (self.old.source, encode_ledgers(self.old.ledgers)):
            self.run(f"DELETE FROM {DEFINITIONS} WHERE commit = {commit}")
            self.run(f"INSERT INTO {DEFINITIONS} VALUES (?, ?, ?)", [commit, layout.source, ledgers])
            is_set = changed in layout.definition.sets
            deed = f"{'set' if is_set else 'remove'} rules {changed}" if changed else "widen types"
            self.transaction.deeds = {deed: None} | self.transaction.deeds
        rows = ", ".join(f"({', '.join(map(text.literal, row))})" for row in _rules(layout.definition, layout.compiled))
        self.run(f"DELETE FROM {RULES};" + f"INSERT INTO {RULES} VALUES {rows};" * bool(rows))
        relations = layout.compiled.analysed.relations
        derived = {name for name, it in relations.items() if len(it.rules) > (invent(name, Role.BASE) in relations)}
        self.run(views.removals(self.old.shapes) + views.statements(layout.shapes, self.all_ledgers(), derived))

    def all_ledgers(self) -> Iterable[Ledger]:
        found = self.run(f"SELECT DISTINCT ledgers FROM {DEFINITIONS} ORDER BY ALL").fetchall()
        return {it.table: it for (encoded,) in found for it in decode_ledgers(encoded).values()}.values()


def _names(shape: Shape) -> str:
    return ", ".join(column_names(shape.columns))


def _rules(definition: Definition, compiled: Compiled) -> Iterator[Row]:
    """Rules and constraints as they were written. Facts are in the ledger."""
    for name, rules in definition.sets.items():
        used = (it for it in rules.program.rules if it.body and it.head.relation in compiled.analysed.relations)
        origins = {it.origin: it.head.relation for it in used} | {it.origin: None for it in rules.program.constraints}
        for origin, relation in origins.items():
            yield name, relation, origin.label or None, origin.span.place, origin.span.text
