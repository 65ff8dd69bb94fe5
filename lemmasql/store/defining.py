"""Changes the rules, types or day of a store, and with them its tables. An unchanged stratum keeps its rows."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress

from lemmasql.analysis.comments import comments_of
from lemmasql.analysis.logic import Relation
from lemmasql.engine.database import count_of
from lemmasql.engine.maintenance.recompute import create
from lemmasql.engine.maintenance.tables import Scratch
from lemmasql.engine.maintenance.tallies import drop_tally
from lemmasql.errors import Diagnostic, RuleError
from lemmasql.sources import Snapshots
from lemmasql.sql import text
from lemmasql.sql.catalog import column_names, column_types
from lemmasql.sql.merging import LEVEL
from lemmasql.sql.relations import empty_query
from lemmasql.store import days, given_types, inputs, retyping, salvage, views
from lemmasql.store.compiled import Shape, StoredProgram, compile_definition
from lemmasql.store.definition import TODAY, Columns, Definition
from lemmasql.store.layout import EMPTY, Layout, all_ledgers, encode_ledgers
from lemmasql.store.ledger import Source
from lemmasql.store.notes import drop_notes, keep_notes, notes_on
from lemmasql.store.places import keep_places
from lemmasql.store.renumbering import move_retractions
from lemmasql.store.rereading import InputNote, Rereading, last_file_batches
from lemmasql.store.rulesets import MAIN, RuleSet, in_step_with, merge
from lemmasql.store.schema import DEFINITIONS, FEED, FORMAT, LAYOUT, RULES, STAMP, STATE, feed_creation, table_in
from lemmasql.store.transaction import Transaction
from lemmasql.syntax import intervals
from lemmasql.syntax.names import Role, invent, written
from lemmasql.syntax.tree import Declaration, Row

Files = Mapping[str, inputs.Contents]  # by relation, leaving out those whose files were not read again


def set_rules(transaction: Transaction, name: str, rules: RuleSet | None, allow_empty: bool = False) -> None:
    """Reads the sources of this set again, and of no other. `rules` None removes the set."""
    old = transaction.layout.definition
    sets = {other: old.sets[other] for other in old.sets if other != name}
    if rules:
        if name == MAIN and TODAY not in dict(rules.settings):
            sets = days.unpinned(sets)
        sets = {**old.sets, **{other: in_step_with(rules, sets[other]) for other in sets}, name: rules}
    change = _Change(transaction, distrust=not transaction.layout.is_current)
    definition, files = change.read(Definition(sets, {}, change.given_for(sets), days.day_for(sets)), name)
    for relation in () if allow_empty else files.keys() & change.old.ledgers.keys():
        known = change.unsettled(relation, files[relation])
        inputs.refuse_emptied(transaction, change.old.ledgers[relation], known, files[relation])
    change.apply(change.without_idle_types(definition), f"{'set' if rules else 'remove'} rules {name}", files)
    change.note_files()
    transaction.commit.warnings += transaction.compiled.analysed.warnings
    transaction.unchecked.update(transaction.layout.shapes)  # to warn of all that a run with no store would


def widen(transaction: Transaction, name: str, columns: Columns) -> None:
    """Makes room in a relation for facts with these columns, which are about to be added by hand."""
    old, change = transaction.layout.definition, _Change(transaction)
    given = given_types.joined(change.needed(name), columns)
    change.apply(old._replace(given={**old.given, name: given}), "widen types")


def narrow(transaction: Transaction) -> None:
    """Takes back the room that facts added by hand no longer need."""
    names, transaction.shrunk = transaction.shrunk & transaction.layout.definition.given.keys(), set()
    if any(given_types.may_be_narrower(transaction, name) for name in names):
        change = _Change(transaction)
        if (definition := change.narrowest()) != change.old.definition:
            change.apply(definition, "narrow types")


def catch_up(transaction: Transaction) -> None:
    """Makes the tables those of this release and of today."""
    if not transaction.layout.is_current:
        rebuild(transaction)
    elif days.is_behind(definition := transaction.layout.definition):
        today = intervals.today()
        _Change(transaction).apply(definition._replace(today=today), f"set today to {today}")


def rebuild(transaction: Transaction) -> None:
    """Makes every table anew from the ledger."""
    change = _Change(transaction, distrust=True)
    definition = change.narrowest()
    if days.is_behind(definition):
        change.apply(definition._replace(today=intervals.today()), f"set today to {intervals.today()}")
    else:
        change.apply(definition, "narrow types")


class _Change:
    """One change of the definition. With `distrust`, no table is taken to have the right rows, or even to exist."""

    def __init__(self, transaction: Transaction, distrust: bool = False) -> None:
        if distrust or transaction.layout is EMPTY:  # an older release may have made the file, and left it empty
            retyping.upgrade(transaction)
            drop_notes(transaction.connection)
        transaction.propagate()
        self.transaction, self.tables, self.run = transaction, transaction.tables, transaction.connection.execute
        self.old, self.distrust = transaction.layout, distrust
        self.known = inputs.known_sources(transaction)
        self.stale: set[str] = set()
        self.unbuilt: set[str] = set()
        self.readings: dict[str, Rereading] = {}

    # Choosing the new definition

    def has_callers(self, name: str) -> bool:
        return any(source.kind == "caller" for source in self.known.get(name, ()))

    def needed(self, name: str) -> Columns | None:
        """The columns that the relation's standing facts added by hand need, or None if it has none."""
        return given_types.needed(self.transaction, self.old.ledgers[name]) if self.has_callers(name) else None

    def given_for(self, sets: Mapping[str, RuleSet]) -> dict[str, Columns]:
        """The relations whose types the rules must leave room for. One that only callers know stays, even if empty."""
        program = merge(sets)
        closed = {declaration.name for declaration in program.declarations if not declaration.needs_data}
        defined = {declaration.name for declaration in program.declarations}
        defined |= {rule.head.relation for rule in program.rules}
        given = {name: columns for name, columns in self.old.definition.given.items() if name not in defined}
        needs = {name: self.needed(name) for name in self.old.ledgers if name not in closed}
        return given | {name: columns for name, columns in needs.items() if columns}

    def narrowest(self) -> Definition:
        """The present definition with no more room than the facts need, unless the rules would then be refused."""
        old = self.old.definition
        with suppress(RuleError):
            definition = old._replace(given=self.given_for(old.sets))
            compile_definition(definition.encode())
            return self.without_idle_types(definition)
        return old

    def without_idle_types(self, definition: Definition) -> Definition:
        """Keeps the old `given` if nothing else differs and the types are the same, so that nothing is committed."""
        kept = definition._replace(given=self.old.definition.given)
        if kept._replace(today=self.old.definition.today).encode() != self.old.source:
            return definition
        bases = compile_definition(definition.encode()).bases
        before = {name: self.old.ledgers[name].columns for name in self.old.shapes if self.old.shapes[name].has_ledger}
        return kept if before == {name: base.columns for name, base in bases.items()} else definition

    def read(self, definition: Definition, changed: str) -> tuple[Definition, Files]:
        """Reads the sources of the changed set, and gives the definition the columns that they have."""
        declared = {
            declaration.name: (declaration, rules)
            for rules in sorted(definition.sets.values(), key=lambda rules: rules is definition.sets.get(changed))
            for declaration in rules.program.declarations
            if declaration.is_input
        }
        own = {name: pair for name, pair in declared.items() if pair[1] is definition.sets.get(changed)}
        kept = {name: columns for name, columns in self.old.definition.read.items() if name in declared.keys() - own}
        scratch = self.transaction.session.aside()
        self.read_changed({name: pair for name, pair in own.items() if inputs.has_sources(*pair)}, scratch)
        definition = definition._replace(read=kept | {name: own.columns for name, own in self.readings.items()})
        bases = compile_definition(definition.encode()).bases
        for name, reading in self.readings.items():
            if reading.may_repeat(bases[name], scratch):
                reading.read_all(scratch)
                definition = definition._replace(read={**definition.read, name: reading.columns})
        bases, files = compile_definition(definition.encode()).bases, {}
        # Repeated rows were merged silently while no total read them, so a new total means checking the files again.
        for name in kept if self.old.is_current else ():
            is_stricter = bases[name].repeats == "refuse" != self.old.compiled.bases[name].repeats
            if is_stricter and inputs.has_sources(*declared[name]):
                declaration, rules = declared[name]
                inputs.file_contents(
                    bases[name], inputs.read_input(declaration, inputs.facts_folder(rules), scratch), scratch
                )
        for name, reading in self.readings.items():
            with self.transaction.timing(name):
                files[name] = reading.contents(bases[name], scratch)
        return definition, {name: files.get(name, {}) for name in bases if name not in kept}

    def read_changed(self, declared: Mapping[str, tuple[Declaration, RuleSet]], scratch: Scratch) -> None:
        if not declared:
            return
        notes = {name: InputNote.decode(note) for name, note in notes_on(self.transaction.connection, "read").items()}
        batches = last_file_batches(self.transaction)
        with Snapshots() as snapshots:
            for name, (declaration, rules) in declared.items():
                with self.transaction.timing(name):
                    self.readings[name] = Rereading(self.transaction, declaration, rules)
                    self.readings[name].read(notes.get(name), batches.get(name), scratch, snapshots)

    def unsettled(self, name: str, files: inputs.Contents) -> list[Source]:
        """The relation's known sources, less the files whose entries in the ledger are sure to be right."""
        known = self.known.get(name, [])
        return self.readings[name].unsettled(known, files) if name in self.readings else known

    def note_files(self) -> None:
        if not self.readings:
            return
        batches, bases = last_file_batches(self.transaction), self.transaction.compiled.bases
        notes = {name: reading.note(bases[name], batches.get(name)) for name, reading in self.readings.items()}
        changed = {name: note for name, note in notes.items() if note != self.readings[name].earlier}
        keep_notes(self.transaction.connection, "read", changed)

    # Carrying it out

    def apply(self, definition: Definition, deed: str, files: Files | None = None) -> None:
        """`deed` is what the log says, if the definition differs."""
        source = definition.encode()
        compiled = self.old.compiled if source == self.old.source else compile_definition(source)
        for name, shape in self.old.shapes.items():
            if shape.has_ledger and name not in compiled.bases:
                self.retire(name)
        ledgers = {name: retyping.ledger_for(self.transaction, name, compiled) for name in compiled.bases}
        layout = Layout.of(source, compiled.shapes, {**self.old.ledgers, **ledgers})
        if self.distrust:
            salvage.mend_columns(self.transaction)
        for name in () if self.distrust else self.old.shapes:
            if layout.shapes.get(name) != self.old.shapes[name]:
                drop_tally(name, self.tables)
        kept, former = dict(self.surviving(layout.shapes)), {}
        if self.distrust:
            former = {name: salvage.set_aside(self.transaction, name, layout.shapes[name].columns) for name in kept}
            kept = {}
        self.transaction.session.layout = layout
        self.tables.adopt(compiled.catalog)
        for name, shape in layout.shapes.items():
            self.prepare_table(name, kept.get(name), shape)
        for name in compiled.bases:
            with self.transaction.timing(name):
                self.update_base(name, files.get(name) if files else None)
        self.transaction.propagate(self.stale, self.unbuilt, former)
        if layout.token != self.old.token or self.distrust:
            self.save(layout, deed)

    def retire(self, name: str) -> None:
        """Withdraws the facts of files and rules, which would otherwise stand again if the relation came back."""
        if self.needed(name) is not None:
            message = f"`{written(name)}` has facts that were added by hand, and the new rules have no place for them"
            raise RuleError(Diagnostic("derived-relation", message, help="retract them first, or keep it an input"))
        for kind in ("rules", "file"):
            inputs.synchronise(self.transaction, self.old.ledgers[name], kind, self.known.get(name, []), {})

    def surviving(self, shapes: Mapping[str, Shape]) -> Iterator[tuple[str, Shape]]:
        """The tables whose values fit their new columns, so that the commit can list what changed. Drops the others."""
        for name, old in self.old.shapes.items():
            new, is_visible = shapes.get(name), name in self.old.visible
            if self.distrust and not is_visible:
                continue
            if new and len(old.columns) == len(new.columns) and column_types(old.columns) == column_types(new.columns):
                # Rows are compared with `=` in a column that takes no null, and that would never find these.
                self.tables.has_faults |= not self.distrust and self.has_stray_nulls(name, old.columns, new.columns)
                yield name, old
            elif new and retyping.convert_tables(self.tables, name, old.columns, new.columns, is_visible):
                yield name, old._replace(has_levels=False)
            else:
                if is_visible:
                    size = count_of(self.transaction.connection, f"SELECT count(*) FROM {table_in(STATE, name)}")
                    self.transaction.dropped(name, size)
                    if new:
                        retyping.archive_feed(self.tables, name, old.columns)
                    self.run(f"DROP TABLE IF EXISTS {table_in(FEED, name)}")
                self.run(f"DROP TABLE IF EXISTS {table_in(STATE, name)}")
                self.tables.sizes.pop(name, None)

    def has_stray_nulls(self, name: str, old: Columns, new: Columns) -> bool:
        """Whether the table has a null in a column that no longer takes one."""
        triples = zip(column_names(old), old, new, strict=False)
        tests = [f"{value} IS NULL" for value, was, now in triples if was.type.nullable and not now.type.nullable]
        return bool(tests and self.run(f"FROM {table_in(STATE, name)} WHERE {' OR '.join(tests)} LIMIT 1").fetchall())

    def prepare_table(self, name: str, old: Shape | None, shape: Shape) -> None:
        table = table_in(STATE, name)
        if not old:
            self.unbuilt.add(name)
            if shape.has_levels:  # the other relations of its stratum may have rows, and then all are compared
                self.run(f"CREATE TABLE IF NOT EXISTS {table} AS {empty_query(Relation(name, shape.columns))}")
                self.tables.sizes.pop(name, None)
            if name in self.transaction.layout.visible:
                self.run(feed_creation(name, shape.columns))
            return
        if old.fingerprint != shape.fingerprint:
            self.stale.add(name)
        if _names(old) != _names(shape) or (old.has_levels and not shape.has_levels):
            rank = f", {LEVEL}" if shape.has_levels and name not in self.stale else ""
            create(name, f"SELECT {_names(shape)}{rank} FROM {table} AS old({_names(shape)})", self.tables)

    def update_base(self, name: str, files: inputs.Contents | None) -> None:
        transaction, known = self.transaction, self.known.get(name, [])
        base, ledger = transaction.compiled.bases[name], transaction.layout.ledgers[name]
        touched = inputs.synchronise(transaction, ledger, "rules", known, inputs.rule_contents(base))
        if files is not None:
            touched += move_retractions(transaction, ledger, files) if self.has_callers(name) else []
            touched += inputs.synchronise(transaction, ledger, "file", self.unsettled(name, files), files)
            if name in self.readings and (reading := self.readings[name].reading) and reading.loaded.places:
                keep_places(transaction, ledger, reading)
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

    def save(self, layout: Layout, deed: str) -> None:
        commit, ledgers = self.transaction.commit.id, encode_ledgers(layout.ledgers)
        self.run(f"UPDATE {STAMP} SET format = {FORMAT} WHERE format < {FORMAT}")  # older code would misread the layout
        self.run(f"DELETE FROM {LAYOUT}")
        self.run(f"INSERT INTO {LAYOUT} VALUES (?, ?)", [layout.token, layout.encode()])
        if (layout.source, ledgers) != (self.old.source, encode_ledgers(self.old.ledgers)):
            self.run(f"DELETE FROM {DEFINITIONS} WHERE commit = {commit}")
            self.run(f"INSERT INTO {DEFINITIONS} VALUES (?, ?, ?)", [commit, layout.source, ledgers])
            self.transaction.deeds = {deed: None} | self.transaction.deeds
        self.run(f"DELETE FROM {RULES}")
        rules = _rules(layout.definition, layout.compiled)
        if rows := ", ".join(f"({', '.join(map(text.literal, row))})" for row in rules):
            self.run(f"INSERT INTO {RULES} VALUES {rows}")
        relations = layout.compiled.analysed.relations
        derived = {name for name in relations if len(relations[name].rules) > (invent(name, Role.BASE) in relations)}
        [(store_id,)] = self.run(f"SELECT id::VARCHAR FROM {STAMP}").fetchall()
        self.run(views.removals(self.old.shapes, store_id))
        self.run(views.statements(layout.shapes, all_ledgers(self.transaction.connection), derived, store_id))
        if comments := views.commenting(layout.shapes, comments_of(layout.compiled.analysed)):
            self.run(comments)


def _names(shape: Shape) -> str:
    return ", ".join(column_names(shape.columns))


def _rules(definition: Definition, compiled: StoredProgram) -> Iterator[Row]:
    """Rules and constraints as they were written. Facts are in the ledger."""
    for name, rules in definition.sets.items():
        used = (rule for rule in rules.program.rules if rule.body and rule.head.relation in compiled.analysed.relations)
        origins = {rule.origin: rule.head.relation for rule in used}
        constraints = {constraint.origin: None for constraint in rules.program.constraints}
        for origin, relation in (origins | constraints).items():
            yield name, relation, origin.label or None, origin.span.place, origin.span.text
