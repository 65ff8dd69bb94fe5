"""A program's types and relations, and the columns that hold their values."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import TypeAlias, TypeVar

from lemmasql.errors import Diagnostic, Span, counted, did_you_mean
from lemmasql.syntax.parsers import Problems
from lemmasql.syntax.souffle.problems import invalid, unsupported
from lemmasql.syntax.souffle.statements import (
    NIL,
    Attribute,
    Branch,
    Clause,
    Directive,
    FunctorType,
    Relation,
    Statement,
    TypeDefinition,
)
from lemmasql.syntax.tree import Atom, Call, Column, Const, Value
from lemmasql.syntax.types import FLOAT32, FLOAT64, INT32, INT64, TEXT, UINT32, UINT64
from lemmasql.syntax.walk import branches

PRIMITIVES = {"number": INT32, "unsigned": UINT32, "float": FLOAT32, "symbol": TEXT}
WIDE_PRIMITIVES = {"number": INT64, "unsigned": UINT64, "float": FLOAT64, "symbol": TEXT}
ZEROS: dict[str, Value] = {"number": 0, "unsigned": 0, "float": 0.0, "symbol": ""}
SIZED_FUNCTORS = {"to_number", "to_unsigned", "to_float", "strlen", "read_number", "read_unsigned", "read_float"}
DEEPEST_TYPE = 50
MOST_COLUMNS = 1000
MOST_SEARCHES = 50

# A type is the set of its alternatives. Each is the path to it through its supertypes, starting at a primitive or a
# record, so that a subtype extends its base. The bare ("number",) is the type of a constant or a sum, which fits any
# subtype, whereas the declared type `number` is ("number", "number").
Lineage: TypeAlias = tuple[str, ...]
Domain: TypeAlias = frozenset[Lineage]
Named = TypeVar("Named", TypeDefinition, Relation, Branch)


def within(lineage: Lineage, domain: Domain) -> bool:
    return any(lineage[: len(other)] == other for other in domain)


def intersect(left: Domain, right: Domain) -> Domain:
    return frozenset([each for each in left if within(each, right)] + [each for each in right if within(each, left)])


def roots(domain: Domain) -> Domain:
    return frozenset(lineage[:1] for lineage in domain)


def describe(domain: Domain) -> str:
    return " or ".join(sorted({f"`{lineage[-1]}`" for lineage in domain}))


class Schema:
    """A record is spread out over columns. Where `nil` can occur, those start with one that is 0 for `nil`, and else 1.

    A recursive record, and a value of an algebraic data type, is instead *boxed* in one column of text.
    """

    def __init__(self, statements: Sequence[Statement], problems: Problems, bits: int) -> None:
        self.definitions = _by_name((each for each in statements if isinstance(each, TypeDefinition)), problems)
        self.relations = declared = _by_name((each for each in statements if isinstance(each, Relation)), problems)
        self.bits, self.primitives = bits, PRIMITIVES if bits == 32 else WIDE_PRIMITIVES
        self.branches = _by_name((each for type in self.definitions.values() for each in type.branches), problems)
        self.owners = {each.name: name for name, type in self.definitions.items() for each in type.branches}
        self.functors = {each.name: each for each in statements if isinstance(each, FunctorType)}
        self._searches = 0
        self._contents: dict[str, set[str]] = {}
        self._depths: dict[str, int | None] = {}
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
                return any(isinstance(node, Call) and node.function == NIL for node in branches((head, body)))
            case Directive("input", name):
                return name in self.relations and self.has_records(name)
        return False

    def _near(self, name: str, known: Iterable[str], otherwise: str) -> str:
        """Each search takes time for every known name, and a missing include can leave thousands of names unknown."""
        self._searches += 1
        return did_you_mean(name, known, otherwise) if self._searches <= MOST_SEARCHES else otherwise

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
        for field in self.fields(definition.name):
            self.domain(field.type, field.span)

    def fields(self, root: str) -> list[Attribute]:
        """Those of a record, or of all the branches of an algebraic data type."""
        if root in PRIMITIVES:
            return []
        definition = self.definitions[root]
        return [*definition.fields, *(field for branch in definition.branches for field in branch.fields)]

    def contents(self, root: str) -> set[str]:
        """The types of all that a value of this type can hold, at any depth."""
        if root not in self._contents:
            found, pending = set[str](), [root]
            while pending:
                fresh = set(map(self.root, self.fields(pending.pop()))) - found
                found |= fresh
                pending += fresh
            self._contents[root] = found
        return self._contents[root]

    def is_sum(self, root: str) -> bool:
        return root in self.definitions and self.definitions[root].form == "sum"

    def is_boxed(self, root: str) -> bool:
        return root in self.definitions and (self.is_sum(root) or root in self.contents(root))

    def holds_boxes(self, root: str) -> bool:
        return any(map(self.is_boxed, (root, *self.contents(root))))

    def depth(self, root: str) -> int | None:
        """How deeply the brackets of a value can nest. It is None if there is no bound, or may be a large one."""
        if root not in self._depths:
            if root in self.contents(root) or len(self.contents(root)) > DEEPEST_TYPE:
                return None
            inner = [self.depth(self.root(field)) for field in self.fields(root)]
            own = 0 if root in PRIMITIVES else 1 + max(filter(None, inner), default=0)
            self._depths[root] = None if None in inner else own
        return self._depths[root]

    def zero(self, primitive: str, span: Span) -> Const:
        return Const(ZEROS[primitive], self.primitives[primitive], span)

    def number(self, value: int, span: Span) -> Const:
        return Const(value, self.primitives["number"], span)

    def sized(self, function: str) -> str:
        """The name of a functor, for this size of word. Only one whose arguments do not tell the size has two."""
        return f"{function}64" if self.bits == 64 and function in SIZED_FUNCTORS else function

    def functor(self, name: Const) -> FunctorType:
        if name.value not in self.functors:
            remedy = did_you_mean(str(name.value), self.functors, "declare it with `.functor`")
            raise invalid("unknown-function", f"there is no functor `{name.value}`", name.span, remedy)
        declared = self.functors[str(name.value)]
        for attribute in (*declared.parameters, declared.result):
            if self.root(attribute) not in PRIMITIVES:
                raise unsupported("a functor that takes or gives a record", attribute.span, "pass its fields instead")
        return declared

    def branch(self, name: Const) -> Branch:
        if name.value not in self.branches:
            remedy = did_you_mean(str(name.value), self.branches, "declare it in a `.type`")
            raise invalid("unknown-type", f"there is no branch `{name.value}`", name.span, remedy)
        return self.branches[str(name.value)]

    def domain(self, name: str, span: Span, defining: tuple[str, ...] = ()) -> Domain:
        if name in self.domains:
            return self.domains[name]
        if name not in self.definitions:
            remedy = self._near(name, chain(PRIMITIVES, self.definitions), "declare it with `.type`")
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
            return (Column("", self.primitives[root]),)
        if self.is_boxed(root):
            return (Column("", TEXT),)
        if len(records) > DEEPEST_TYPE:
            raise unsupported(f"nesting over {DEEPEST_TYPE} record types", span, "flatten them")
        fields = self.columns(self.definitions[root].fields, (*records, root))
        return (Column("", INT32), *fields) if self.has_nil else fields

    def relation(self, name: str, span: Span) -> Relation:
        if name not in self.relations:
            remedy = self._near(name, self.relations, "declare it with `.decl`")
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
    name, form, span, bases, *_ = definition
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
