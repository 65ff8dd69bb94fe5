"""A definition, analysed and made ready to maintain."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import fields, is_dataclass, replace
from functools import cached_property, lru_cache
from hashlib import sha256
from typing import NamedTuple

from lemmasql.analysis.analyse import analyse
from lemmasql.analysis.conversions import common_type
from lemmasql.analysis.logic import Logic
from lemmasql.analysis.names import columns_of
from lemmasql.analysis.strata import Stratum
from lemmasql.compiler import Compiled, Purpose, compile_logic
from lemmasql.engine.maintenance.groups import project_groups
from lemmasql.engine.maintenance.recompute import as_input
from lemmasql.engine.maintenance.strategy import Maintainer
from lemmasql.engine.maintenance.tallies import tally_name
from lemmasql.errors import Document, Span
from lemmasql.plan.nodes import Load
from lemmasql.sql.catalog import Catalog
from lemmasql.sql.functions.probes import refuse_malformed_patterns
from lemmasql.store.definition import Columns, Definition
from lemmasql.store.rulesets import merge
from lemmasql.store.schema import STATE, table_in
from lemmasql.syntax import types
from lemmasql.syntax.intervals import is_temporal, without_time
from lemmasql.syntax.names import Role, parent_of
from lemmasql.syntax.tree import Column, Declaration, Program, Rule, Validity, Var
from lemmasql.syntax.walk import atoms


class Shape(NamedTuple):
    """A stored table. `fingerprint` stands for the rules that its rows and their levels came from.

    Sources can give it rows directly if it `has_ledger`.
    """

    columns: Columns
    fingerprint: str
    has_levels: bool
    has_ledger: bool


class StoredProgram:
    """`analysed` has the rules as written, and `bases` the relations that the ledger fills, by the ledger's names."""

    def __init__(self, definition: Definition) -> None:
        self.program = _with_stored_types(merge(definition.sets), definition)
        self.analysed = analyse(self.program, definition.settings)
        refuse_malformed_patterns(self.analysed)
        bases = (relation for relation in self.analysed.relations.values() if not relation.rules)
        self.bases = {parent_of(base.name) if base.role is Role.BASE else base.name: base for base in bases}

    def _from_ledger(self, purpose: Purpose) -> Compiled:
        """The facts in the rules are in the ledger too, so every base relation is simply an input."""
        compiled = compile_logic(self.analysed, purpose)
        inputs = (as_input(base.name, base.columns) for base in self.bases.values())
        return replace(compiled, logic=compiled.logic.with_relations(inputs))

    @cached_property
    def logic(self) -> Logic:
        """What derives any relation from the ledger alone."""
        return self._from_ledger(Purpose.GOAL).logic

    @cached_property
    def maintained(self) -> Compiled:
        compiled = self._from_ledger(Purpose.STORE)
        return replace(compiled, logic=project_groups(compiled.logic))

    @cached_property
    def catalog(self) -> Catalog:
        relations = self.maintained.logic.relations
        names = [*relations, *map(tally_name, relations)]
        return Catalog(relations, tables={name: table_in(STATE, name) for name in names})

    @cached_property
    def maintainers(self) -> list[Maintainer]:
        return [Maintainer(step) for step in self.maintained.procedure.computations if not isinstance(step, Load)]

    @cached_property
    def shapes(self) -> dict[str, Shape]:
        shapes: dict[str, Shape] = {}
        for stratum in (step.stratum for step in self.maintained.procedure.computations):
            fingerprint, has_levels = _fingerprint(stratum), stratum.is_recursive
            for relation in stratum.relations:
                shapes[relation.name] = Shape(relation.columns, fingerprint, has_levels, relation.name in self.bases)
        return shapes

    def open_columns(self, name: str) -> Columns:
        """The columns of a base relation, with no digits for a decimal that takes them from its data."""
        base = self.bases[name]
        declared = base.input.columns if base.input and base.input.columns else base.columns
        is_fixed = [
            bool(base.input and column.type.precision) for column in (*declared, *base.columns[len(declared) :])
        ]
        return tuple(
            column if fixed else with_open_digits(column) for column, fixed in zip(base.columns, is_fixed, strict=True)
        )

    def is_declared(self, name: str) -> bool:
        declaration = self.bases[name].input
        return bool(declaration and declaration.span.document.name != BY_HAND) or self.analysed.dialect == "souffle"

    def reads_by_name(self, name: str) -> bool:
        """Whether the names of its columns, rather than their order, say which value goes where."""
        return self.is_declared(name) and self.analysed.dialect != "souffle"


BY_HAND = "<facts added by hand>"


@lru_cache(maxsize=16)
def compile_definition(source: str) -> StoredProgram:
    return StoredProgram(Definition.decode(source))


def _with_stored_types(program: Program, definition: Definition) -> Program:
    declarations = {declaration.name for declaration in program.declarations}
    heads: dict[str, list[Rule]] = defaultdict(list)
    for rule in program.rules:
        heads[rule.head.relation].append(rule)
    implied = [
        _implied(name, given, heads[name], program)
        for name, given in definition.given.items()
        if name not in declarations
    ]
    typed = (_typed(own, definition.read.get(own.name), definition.given.get(own.name)) for own in program.declarations)
    return program._replace(declarations=(*typed, *implied))


def _typed(declaration: Declaration, read: Columns | None, given: Columns | None) -> Declaration:
    """A decimal that takes its digits from its data needs room for all of that data."""
    if not declaration.is_input or not declaration.needs_data:
        return declaration
    columns, given = without_time(read or ()), without_time(given or ())
    columns = columns or tuple(own._replace(type=_narrowest(own.type)) for own in declaration.columns or ())
    if declaration.columns is None:
        declaration = declaration._replace(columns=tuple(map(with_open_digits, columns)))
    if given and len(given) == len(columns):
        if sorted(names := [column.name for column in columns]) == sorted(column.name for column in given):
            given = tuple(sorted(given, key=lambda column: names.index(column.name)))  # They may have changed places.
        columns = tuple(map(_widened, columns, given, declaration.columns or ()))
    return declaration.as_loaded(columns)


def with_open_digits(column: Column) -> Column:
    return column._replace(type=types.with_digits(column.type))


def _narrowest(type: types.Type) -> types.Type:
    return types.decimal(1, 0).or_null(type.nullable) if type.required == types.DECIMAL else type


def _storable(type: types.Type) -> types.Type:
    return types.decimal(type.precision, type.scale).or_null(type.nullable) if type.kind == "decimal" else type


def _widened(column: Column, given: Column, declared: Column) -> Column:
    if declared.type.required != types.DECIMAL or given.type.kind != "decimal":
        return column
    return column._replace(type=common_type(column.type, given.type.required) or column.type)


def _implied(name: str, given: Columns, rules: list[Rule], program: Program) -> Declaration:
    """A relation that holds facts added by hand, but has no `input` line. Its facts and rules may widen it further."""
    given, validity = without_time(given), Validity() if is_temporal(given) else None
    readers = [atom for atom in atoms(tuple(rule.body for rule in program.rules)) if atom.relation == name]
    found = columns_of(rules, readers) if rules else ()
    names = [column.name for column in (found if len(found) == len(given) else given)]
    text = f"{name}({', '.join(f'{own}: {_storable(column.type)}' for own, column in zip(names, given, strict=True))})"
    span = Span(Document(BY_HAND, text), 0, len(text))
    loaded = tuple(_storable(column.type) for column in given)
    return Declaration(name, tuple(map(Column, names)), distinct=True, span=span, loaded=loaded, validity=validity)


def _fingerprint(stratum: Stratum) -> str:
    parts = [
        (member.name, [column.type for column in member.columns], [_canonical(rule, {}) for rule in member.rules])
        for member in stratum.relations
    ]
    return sha256(repr(parts).encode()).hexdigest()[:16]


def _canonical(node: object, numbers: dict[Var, int]) -> object:
    """The node less its places and the names of its variables."""
    if isinstance(node, Var):
        return numbers.setdefault(node, len(numbers)), node.type
    if is_dataclass(node):
        parts = (getattr(node, field.name) for field in fields(node) if field.compare)
        return type(node).__name__, *(_canonical(part, numbers) for part in parts)
    return tuple(_canonical(part, numbers) for part in node) if type(node) is tuple else node
