"""A program's types and relations, and the columns that hold their values."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TypeAlias, TypeVar

from lemmasql.errors import Diagnostic, Span, counted, did_you_mean
from lemmasql.syntax.parsers import Problems
from lemmasql.syntax.souffle.problems import invalid, unsupported
from lemmasql.syntax.souffle.statements import NIL, Attribute, Clause, Directive, Relation, Statement, TypeDefinition
from lemmasql.syntax.tree import Atom, Call, Column
from lemmasql.syntax.types import FLOAT32, INT32, TEXT, UINT32
from lemmasql.syntax.walk import walk

PRIMITIVES = {"number": INT32, "unsigned": UINT32, "float": FLOAT32, "symbol": TEXT}
DEEPEST_TYPE = 50
MOST_COLUMNS = 1000

# A type is the set of its alternatives. Each is the path to it through its supertypes, starting at a primitive or a
# record, so that a subtype extends its base. The bare ("number",) is the type of a constant or a sum, which fits any
# subtype, whereas the declared type `number` is ("number", "number").
Lineage: TypeAlias = tuple[str, ...]
Domain: TypeAlias = frozenset[Lineage]
Named = TypeVar("Named", TypeDefinition, Relation)


def within(lineage: Lineage, domain: Domain) -> bool:
    return any(lineage[: len(other)] == other for other in domain)


def intersect(left: Domain, right: Domain) -> Domain:
    return frozenset([each for each in left if within(each, right)] + [each for each in right if within(each, left)])


def roots(domain: Domain) -> Domain:
    return frozenset(lineage[:1] for lineage in domain)


def describe(domain: Domain) -> str:
    return " or ".join(sorted({f"`{lineage[-1]}`" for lineage in domain}))


class Schema:
    """Where `nil` can occur, a record's columns start with one that is 0 for `nil`, and else 1."""

    def __init__(self, statements: Sequence[Statement], problems: Problems) -> None:
        self.definitions = _by_name((each for each in statements if isinstance(each, TypeDefinition)), problems)
        self.relations = declared = _by_name((each for each in statements if isinstance(each, Relation)), problems)
        self.domains: dict[str, Domain] = {name: frozenset({(name, name)}) for name in PRIMITIVES}
        for definition in self.definitions.values():
            with problems:
                self._check_definition(definition)
        self.has_nil, self.relations = False, {}
        for name, relation in declared.items():
            with problems:
                self.columns(relation.attributes)
                self.relations[name] = relation
        self.has_nil = any(map(self._may_bring_nil, statements))

    def _may_bring_nil(self, statement: Statement) -> bool:
        match statement:
            case Clause(head, body):
                return any(isinstance(node, Call) and node.function == NIL for node in walk((head, body)))
            case Directive("input", name):
                return name in self.relations and self.has_records(name)
        return False

    def has_records(self, relation: str) -> bool:
        return any(self.root(attribute) not in PRIMITIVES for attribute in self.relations[relation].attributes)

    def _check_definition(self, definition: TypeDefinition) -> None:
        if definition.name in PRIMITIVES:
            raise invalid(
                "duplicate", f"`{definition.name}` is a built-in type", definition.span, "choose another name"
            )
        if relation := self.relations.get(definition.name):
            raise invalid("duplicate", f"`{relation.name}` is also the name of a type", relation.span, "rename one")
        self.domain(definition.name, definition.span)
        for field in definition.fields:
            self.domain(field.type, field.span)

    def domain(self, name: str, span: Span, defining: tuple[str, ...] = ()) -> Domain:
        if name in self.domains:
            return self.domains[name]
        if name not in self.definitions:
            remedy = did_you_mean(name, [*PRIMITIVES, *self.definitions], "declare it with `.type`")
            raise invalid("unknown-type", f"there is no type `{name}`", span, remedy)
        if name in defining:
            raise invalid("cycle", f"the type `{name}` is defined by itself", span, "base it on a built-in type")
        if len(defining) > DEEPEST_TYPE:
            raise unsupported(f"a chain of over {DEEPEST_TYPE} types", span, "shorten it")
        definition = self.definitions[name]
        bases = [self.domain(base, definition.span, (*defining, name)) for base in definition.bases]
        return self.domains.setdefault(name, _define(definition, frozenset().union(*bases)))

    def root(self, attribute: Attribute) -> str:
        """The primitive or record that the attribute's type comes down to."""
        return min(self.domain(attribute.type, attribute.span))[0]

    def columns(self, attributes: Sequence[Attribute], records: tuple[str, ...] = ()) -> tuple[Column, ...]:
        columns: list[Column] = []
        for attribute in attributes:
            parts = self.layout(self.root(attribute), attribute.span, records)
            columns += [Column(f"{attribute.name}.{part.name}".rstrip("."), part.type) for part in parts]
            if len(columns) > MOST_COLUMNS:
                raise unsupported(f"a row of over {MOST_COLUMNS:,} values", attribute.span, "split it")
        return tuple(columns)

    def layout(self, root: str, span: Span, records: tuple[str, ...] = ()) -> tuple[Column, ...]:
        if root in PRIMITIVES:
            return (Column("", PRIMITIVES[root]),)
        if self.definitions[root].form == "sum":
            raise unsupported(f"the algebraic data type `{root}`", span, "use one relation for each branch")
        if root in records or len(records) > DEEPEST_TYPE:
            raise unsupported(f"the recursive record `{root}`", span, "keep the links in a relation")
        fields = self.columns(self.definitions[root].fields, (*records, root))
        return (Column("", INT32), *fields) if self.has_nil else fields

    def relation(self, name: str, span: Span) -> Relation:
        if name not in self.relations:
            remedy = did_you_mean(name, self.relations, "declare it with `.decl`")
            raise invalid("unknown-relation", f"there is no relation `{name}`", span, remedy)
        return self.relations[name]

    def attributes(self, atom: Atom) -> tuple[Attribute, ...]:
        attributes = self.relation(atom.relation, atom.span).attributes
        if len(attributes) != len(atom.args):
            message = f"`{atom.relation}` takes {counted(len(attributes), 'argument')}, not {len(atom.args)}"
            shape = ", ".join(attribute.name for attribute in attributes)
            raise invalid("arity", message, atom.span, f"write `{atom.relation}({shape})`")
        return attributes


def _by_name(statements: Iterable[Named], problems: Problems) -> dict[str, Named]:
    found: dict[str, Named] = {}
    for statement in statements:
        if statement.name in found:
            remedy = f"keep this declaration or the one at {found[statement.name].span.place}"
            problems.note(Diagnostic("duplicate", f"`{statement.name}` is declared twice", statement.span, remedy))
        found.setdefault(statement.name, statement)
    return found


def _define(definition: TypeDefinition, base: Domain) -> Domain:
    name, form, span, bases, _ = definition
    if form in ("record", "sum"):
        return frozenset({(name,)})
    if form == "union" and len(bases) == 1:
        return base
    if len(roots(base)) > 1 or min(base)[0] not in PRIMITIVES:
        message = f"`{name}` is built on {describe(roots(base))}"
        raise invalid("type", message, span, "build it on one of `number`, `unsigned`, `float` and `symbol`")
    if form == "union":
        return frozenset(lineage for lineage in base if not within(lineage[:-1], base))
    if len(base) > 1:
        raise invalid("type", f"`{name}` is a subtype of a union", span, "base it on one of the union's members")
    return frozenset({(*min(base), name)})
