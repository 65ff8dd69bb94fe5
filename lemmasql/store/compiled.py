"""A definition, analysed and made ready to maintain."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import fields, is_dataclass, replace
from functools import cached_property, lru_cache
from hashlib import sha256

from lemmasql.analysis.analyse import analyse
from lemmasql.analysis.conversions import common_type
from lemmasql.analysis.logic import Logic
from lemmasql.analysis.names import columns_of
from lemmasql.analysis.strata import Stratum, stratify
from lemmasql.engine.maintenance.offers import separate_offers
from lemmasql.engine.maintenance.recompute import as_input
from lemmasql.engine.maintenance.strategy import Maintainer
from lemmasql.errors import Document, Span
from lemmasql.rewrite.optimise import over_time, prepare_for_store
from lemmasql.sql.catalog import Catalog
from lemmasql.sql.functions.probes import refuse_malformed_patterns
from lemmasql.store.definition import Columns, Definition
from lemmasql.store.layout import Shape
from lemmasql.store.rulesets import merge
from lemmasql.store.schema import STATE, table_in
from lemmasql.syntax import types
from lemmasql.syntax.intervals import is_temporal, without_time
from lemmasql.syntax.names import Role, parent_of
from lemmasql.syntax.tree import Column, Declaration, Output, Program, Rule, Validity, Var
from lemmasql.syntax.walk import atoms


class Compiled:
    """`analysed` has the rules of one instant, `timed` those of all, and `logic` those over stored base relations."""

    def __init__(self, definition: Definition) -> None:
        self.program = _with_stored_types(merge(definition.sets), definition)
        self.analysed = analyse(self.program, definition.settings)
        refuse_malformed_patterns(self.analysed)
        self.timed = over_time(self.analysed, maintained=True)
        relations = self.timed.relations
        # By the name that the ledger and the user know them by.
        self.bases = {
            parent_of(name) if it.role is Role.BASE else name: it for name, it in relations.items() if not it.rules
        }
        visible = tuple(Output(name) for name, relation in relations.items() if not relation.hidden)
        stored = self.timed.with_relations(as_input(it.name, it.columns) for it in self.bases.values())
        self.logic = replace(stored, outputs=(*visible, *stored.outputs))

    @cached_property
    def maintained(self) -> Logic:
        return separate_offers(prepare_for_store(self.logic))

    @cached_property
    def catalog(self) -> Catalog:
        relations = self.maintained.relations
        return Catalog(relations, tables={name: table_in(STATE, name) for name in relations})

    @cached_property
    def maintainers(self) -> list[Maintainer]:
        return [Maintainer(stratum) for stratum in stratify(self.maintained) if not stratum.relations[0].input]

    @cached_property
    def shapes(self) -> dict[str, Shape]:
        shapes: dict[str, Shape] = {}
        for stratum in stratify(self.maintained):
            fingerprint, is_ranked = _fingerprint(stratum), stratum.is_recursive
            for it in stratum.relations:
                shapes[it.name] = Shape(it.columns, fingerprint, is_ranked, it.name in self.bases)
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
def compile_definition(source: str) -> Compiled:
    return Compiled(Definition.decode(source))


def _with_stored_types(program: Program, definition: Definition) -> Program:
    declarations = {it.name: it for it in program.declarations}
    heads: dict[str, list[Rule]] = defaultdict(list)
    for rule in program.rules:
        heads[rule.head.relation].append(rule)
    implied = [
        _implied(name, its, heads[name], program) for name, its in definition.given.items() if name not in declarations
    ]
    typed = (_typed(it, definition.read.get(it.name), definition.given.get(it.name)) for it in program.declarations)
    return program._replace(declarations=(*typed, *implied))


def _typed(declaration: Declaration, read: Columns | None, given: Columns | None) -> Declaration:
    """A decimal that takes its digits from its data needs room for all of that data."""
    if not declaration.is_input or not declaration.needs_data:
        return declaration
    columns, given = without_time(read or ()), without_time(given or ())
    columns = columns or tuple(it._replace(type=_narrowest(it.type)) for it in declaration.columns or ())
    if declaration.columns is None:
        declaration = declaration._replace(columns=tuple(map(with_open_digits, columns)))
    if given and len(given) == len(columns):
        columns = tuple(map(_widened, columns, given, declaration.columns or ()))
    return declaration.as_loaded(columns)


def with_open_digits(column: Column) -> Column:
    return column._replace(type=column.type._replace(precision=0, scale=0))


def _narrowest(type: types.Type) -> types.Type:
    return types.decimal(1, 0).or_null(type.nullable) if type.required == types.DECIMAL else type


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
    text = f"{name}({', '.join(f'{it}: {column.type}' for it, column in zip(names, given, strict=True))})"
    span = Span(Document(BY_HAND, text), 0, len(text))
    loaded = tuple(column.type for column in given)
    return Declaration(name, tuple(map(Column, names)), distinct=True, span=span, loaded=loaded, validity=validity)


def _fingerprint(stratum: Stratum) -> str:
    parts = [
        (it.name, [column.type for column in it.columns], [_canonical(rule, {}) for rule in it.rules])
        for it in stratum.relations
    ]
    return sha256(repr(parts).encode()).hexdigest()[:16]


def _canonical(node: object, numbers: dict[Var, int]) -> object:
    """The node less its places and the names of its variables."""
    if isinstance(node, Var):
        return numbers.setdefault(node, len(numbers)), node.type
    if is_dataclass(node):
        return type(node).__name__, *(_canonical(getattr(node, it.name), numbers) for it in fields(node) if it.compare)
    return tuple(_canonical(part, numbers) for part in node) if type(node) is tuple else node
