"""Lowers a typed clause to a rule of the common tree. Records become columns, and functors and constants get types."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import count
from math import isfinite

from lemmasql.errors import Span
from lemmasql.syntax.names import invent
from lemmasql.syntax.souffle.boxing import Boxing
from lemmasql.syntax.souffle.counting import Projections
from lemmasql.syntax.souffle.grounding import have_one_constructor
from lemmasql.syntax.souffle.inference import Slot, Typing
from lemmasql.syntax.souffle.patterns import lower_match
from lemmasql.syntax.souffle.problems import invalid, unsupported
from lemmasql.syntax.souffle.schema import DEEPEST_TYPE, MOST_COLUMNS, PRIMITIVES, ZEROS, Schema
from lemmasql.syntax.souffle.statements import (
    BRANCH,
    CAST,
    COUNTER,
    MATCH,
    NIL,
    ORD,
    RECORD,
    USER_CALL,
    Attribute,
    Clause,
)
from lemmasql.syntax.souffle.traversal import equal, functor
from lemmasql.syntax.souffle.value_text import NIL_TEXT, integer_range, rounded
from lemmasql.syntax.tree import (
    Aggregate,
    Atom,
    Body,
    Call,
    Const,
    Functor,
    Literal,
    Not,
    Origin,
    Rule,
    Term,
    Test,
    Var,
)
from lemmasql.syntax.types import INT32, TEXT, Type

ORDERINGS = ("<", "<=", ">", ">=")


class Lowering:
    """Each `body` parameter is the conjunction being built, to which a term may add literals that give its value."""

    def __init__(self, typing: Typing, projections: Projections, orders_texts: Callable[[], bool]) -> None:
        """`orders_texts` says whether the program uses `ord` only to compare values, which then need no numbers."""
        self.orders_texts = orders_texts
        self.typing = typing
        self.schema = typing.schema
        self.projections = projections
        self.serial = count(1)
        self.functors: dict[str, Functor] = {}
        self.pending: set[str] = set()  # which of `MATCH`, `ORD` and `COUNTER` it has left for later passes

    def rule(self, clause: Clause) -> Rule:
        body = self.body(clause.body)
        head = self.atom(clause.head, body)
        for arg in head.args:
            if isinstance(arg, Const) and repr(arg.value) == "-0.0":
                raise unsupported("storing `-0.0` apart from `0.0`", arg.span, "write `0.0`")
        return Rule(head, tuple(body), Origin(clause.span))

    def body(self, literals: Body) -> list[Literal]:
        body: list[Literal] = []
        for literal in literals:
            match literal:
                case Atom():
                    body.append(self.atom(literal, body))
                case Not((Atom() as atom,)):
                    body.append(Not((self.atom(atom, body),), literal.span))
                case Test(Call() as constraint):
                    body += list(self.constraint(constraint, body))
        return body

    def atom(self, atom: Atom, body: list[Literal]) -> Atom:
        return Atom(atom.relation, self.columns(atom.args, body), span=atom.span)

    def constraint(self, constraint: Call, body: list[Literal]) -> Iterator[Literal]:
        function, (left, right), span = constraint.function, constraint.args, constraint.span
        match function, left, right:
            case ("=", Var() as value, Call("range") as numbers) | ("=", Call("range") as numbers, Var() as value):
                yield self.generator(value, numbers, body)
                return
            case _, Call("ord", (one,)), Call("ord", (other,)) if self.compares_texts(function, one, other):
                yield Test(Call(function, (self.ord_key(one, body), self.ord_key(other, body)), span=span))
                return
            case "=", Call() as first, Call() as second if have_one_constructor(first, second):
                start = 1 if first.function == BRANCH else 0
                for sides in zip(first.args[start:], second.args[start:], strict=True):
                    yield from self.constraint(Call("=", sides, span=span), body)
                return
        pairs = list(zip(self.values(left, body), self.values(right, body), strict=True))
        if function == "=":
            yield from (Test(Call("=", pair, span=span)) for pair in pairs)
        elif len(pairs) != 1:
            yield Not(tuple(equal(*pair) for pair in pairs or [(Const(0, INT32),) * 2]), span)
        elif function.endswith("match"):
            yield Test(lower_match(function, *pairs[0], span))
        elif function.endswith("contains") or self.typing.slot(left).root == "float":
            yield Test(functor(function, *pairs[0], span=span))
        else:
            yield Test(Call(function, pairs[0], span=span))

    def generator(self, value: Var, numbers: Call, body: list[Literal]) -> Test:
        elements = functor("range", *self.columns(numbers.args, body), span=numbers.span)
        return Test(Call("in", (value, elements), span=numbers.span))

    def columns(self, terms: Sequence[Term], body: list[Literal]) -> tuple[Term, ...]:
        return tuple([value for term in terms for value in self.values(term, body)])

    def values(self, term: Term, body: list[Literal]) -> tuple[Term, ...]:
        """One term for each column of the term's type."""
        slot, span = self.typing.slot(term), term.span
        match term:
            case Var() if slot.root in PRIMITIVES:
                return (term,)
            case Const():
                return (_constant(term, slot.root, self.schema),)
            case Call(function, (Const() as name, *args)) if function == BRANCH:
                branch = self.schema.branch(name)
                return (self.box(branch.name, branch.fields, self.columns(args, body), span, body),)
            case Call(function, args) if function == RECORD and self.schema.is_boxed(slot.root):
                return (self.box("", self.schema.definitions[slot.root].fields, self.columns(args, body), span, body),)
            case Var() if self.schema.is_boxed(slot.root):
                return (term,)
            case Var(name) if slot.root not in PRIMITIVES and (slot.root or slot.fields is not None):
                return tuple(Var(invent(name, label=f".{index}"), span=span) for index in range(len(self.layout(slot))))
            case Aggregate():
                return (self.aggregate(term),)
            case Call(function, args) if function == RECORD:
                fields = self.columns(args, body)
                return (Const(1, INT32, span), *fields) if self.schema.has_nil else fields
            case Call(function) if function == NIL:
                if (
                    slot.root in PRIMITIVES
                    or self.schema.is_sum(slot.root)
                    or not (slot.root or slot.fields is not None)
                ):
                    raise invalid("type", "`nil` is a record", span, "use it where a record is expected")
                if self.schema.is_boxed(slot.root):
                    return (Const(NIL_TEXT, TEXT, span),)
                zeros = {type: ZEROS[name] for name, type in self.schema.primitives.items()}
                return tuple(Const(zeros.get(type, 0), type, span) for type in self.layout(slot))
            case Call(function, (value, _)) if function == CAST:
                return self.cast(value, slot, body)
            case Call(function, (Const() as name, *args)) if function == USER_CALL:
                return (self.user_call(name, self.columns(args, body), span),)
            case Call("ord", (value,)):
                return (self.ordinal(value, span, body),)
            case Call("autoinc"):
                return (self.deferred(Call(COUNTER, (), span=span), body),)
            case Call("range"):
                element = Var(invent("range", label=next(self.serial)), span=span)
                body.append(self.generator(element, term, body))
                return (element,)
            case Call("div" | "mod" as function, (_, Const(int(divisor))) as args) if divisor > 0:
                return (functor(f"{function}_by_positive", *self.columns(args, body), span=span),)
            case Call(function, args):
                return (functor(self.schema.sized(function), *self.columns(args, body), span=span),)
        return (term,)

    def box(
        self, branch: str, fields: Sequence[Attribute], columns: Sequence[Term], span: Span, body: list[Literal]
    ) -> Term:
        boxing = Boxing(self.schema, span)
        if all(isinstance(column, Const) for column in columns):
            return boxing.pack(branch, fields, iter(columns))
        value = Var(invent("value", label=next(self.serial)), span=span)
        body.append(boxing.match(value, branch, fields, columns))
        self.pending.add(MATCH)
        return value

    def user_call(self, name: Const, args: Sequence[Term], span: Span) -> Term:
        label, parameters, result = self.schema.functor(name)
        *types, returned = (self.schema.primitives[self.schema.root(each)] for each in (*parameters, result))
        self.functors.setdefault(label, Functor(label, tuple(types), returned, span))
        texts = (functor("write_field", arg, span=span) for arg in args)
        return functor("call", self.schema.zero(self.schema.root(result), span), Const(label, TEXT), *texts, span=span)

    def deferred(self, call: Call, body: list[Literal]) -> Var:
        number = Var(invent(call.function[1:], label=f"n{next(self.serial)}"), span=call.span)
        body.append(equal(number, call))
        self.pending.add(call.function)
        return number

    def compares_texts(self, operator: str, *values: Term) -> bool:
        roots = {self.typing.slot(value).root for value in values}
        is_text = len(roots) == 1 and roots.isdisjoint(("number", "unsigned", "float"))
        return is_text and (operator not in ORDERINGS or self.orders_texts())

    def ord_key(self, value: Term, body: list[Literal]) -> Term:
        """The text by which a symbol or record is numbered. That of `nil` is empty, and so gets the number 0."""
        if (root := self.typing.slot(value).root) in ("", "float"):
            feature = f"`ord` of a {root or 'record with no declared type'}"
            raise unsupported(feature, value.span, "convert it with `to_number`, or give a record its type with `as`")
        columns = self.values(value, body)
        if root == "symbol":
            return columns[0]
        return functor("ord_key", Boxing(self.schema, value.span).text(root, iter(columns)), span=value.span)

    def ordinal(self, value: Term, span: Span, body: list[Literal]) -> Term:
        """As in Soufflé, a number is its own ordinal, and an enumeration counts its branches by their names."""
        root = self.typing.slot(value).root
        if root in ("number", "unsigned"):
            return functor(self.schema.sized("to_number"), *self.values(value, body), span=span)
        if self.schema.is_sum(root) and not self.schema.fields(root):
            names = sorted(f"${branch.name}" for branch in self.schema.definitions[root].branches)
            position = functor("position", *self.values(value, body), *(Const(name, TEXT) for name in names), span=span)
            return functor(self.schema.sized("to_number"), position, span=span)
        return self.deferred(Call(ORD, (self.ord_key(value, body),), span=span), body)

    def layout(self, slot: Slot, depth: int = 0) -> list[Type]:
        slot = slot.find()
        if slot.root or slot.fields is None:
            return [column.type for column in self.schema.layout(slot.root or "number", slot.span)]
        types = [INT32] if self.schema.has_nil else []
        for field in slot.fields:
            if depth > DEEPEST_TYPE or len(types) > MOST_COLUMNS:
                raise unsupported("a recursive record with no declared type", slot.span, "give it one with `as`")
            types += self.layout(field, depth + 1)
        return types

    def cast(self, value: Term, target: Slot, body: list[Literal]) -> tuple[Term, ...]:
        """`as` keeps a value's bits."""
        source = self.typing.slot(value)
        if source.root == target.root or (not source.root and self.layout(source) == self.layout(target)):
            return self.values(value, body)
        if {source.root, target.root} == {"number", "unsigned"}:
            return (functor(self.schema.sized(f"to_{target.root}"), *self.values(value, body), span=value.span),)
        if target.root == "number" and source.root != "float":
            return (self.ordinal(value, value.span, body),)
        feature = f"`as` from `{source.root or 'record'}` to `{target.root}`"
        raise unsupported(feature, value.span, "convert with `to_number`, `to_unsigned`, `to_float` or `to_string`")

    def aggregate(self, aggregate: Aggregate) -> Term:
        body = self.body(aggregate.bodies[0])
        args = self.columns(aggregate.args, body)
        function = "avg" if aggregate.function == "mean" else aggregate.function
        if function in ("min", "max") and self.typing.slot(aggregate.args[0]).root == "float":
            args = (functor(f"offer_{function}", *args, span=aggregate.span),)
        lowered = Aggregate(function, args, (self.projections.counted(aggregate, body),), span=aggregate.span)
        if function == "count":
            return functor(self.schema.sized("to_number"), lowered, span=aggregate.span)
        return lowered


def _constant(constant: Const, primitive: str, schema: Schema) -> Const:
    value, fits = constant.value, True
    if primitive == "float" and isinstance(value, int | float):
        value = rounded(value, schema.bits)
        fits = isfinite(value)
    elif primitive != "symbol":
        fits = value in integer_range(primitive, schema.bits)
    if not fits:
        signed, unsigned = (integer_range(each, schema.bits) for each in ("number", "unsigned"))
        remedy = f"a `number` is from {signed[0]} to {signed[-1]}, and an `unsigned` from 0 to {unsigned[-1]}"
        remedy += "; `--word-size 64` gives more" if schema.bits == 32 else ""
        raise invalid("range", f"{constant.span.text} does not fit in the type `{primitive}`", constant.span, remedy)
    return Const(value, schema.primitives[primitive], constant.span)
