"""Lowers a typed clause to a rule of the common tree. Records become columns, and functors and constants get types."""

from __future__ import annotations

from collections.abc import Iterator
from ctypes import c_float
from dataclasses import replace
from itertools import count
from math import isfinite

from lemmasql.errors import Span
from lemmasql.syntax.names import invent
from lemmasql.syntax.souffle.counting import Projections
from lemmasql.syntax.souffle.inference import Slot, Typing
from lemmasql.syntax.souffle.patterns import lower_match
from lemmasql.syntax.souffle.problems import invalid, unsupported
from lemmasql.syntax.souffle.schema import DEEPEST_TYPE, MOST_COLUMNS, PRIMITIVES
from lemmasql.syntax.souffle.statements import CAST, NIL, RECORD, Clause
from lemmasql.syntax.souffle.traversal import equal
from lemmasql.syntax.tree import Aggregate, Atom, Body, Call, Const, Literal, Not, Origin, Rule, Term, Test, Value, Var
from lemmasql.syntax.types import FLOAT32, INT32, TEXT, UINT32, Type

RANGES = {INT32: range(-(2**31), 2**31), UINT32: range(2**32)}
ZEROS: dict[Type, Value] = {INT32: 0, UINT32: 0, FLOAT32: 0.0, TEXT: ""}


def functor(name: str, *args: Term, span: Span) -> Call:
    return Call(f"souffle.{name}", args, span=span)


class Lowering:
    """Each `body` parameter is the conjunction being built, to which a `range` adds its generator."""

    def __init__(self, typing: Typing, projections: Projections) -> None:
        self.typing = typing
        self.schema = typing.schema
        self.projections = projections
        self.serial = count(1)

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
        return replace(atom, args=self.columns(atom.args, body))

    def constraint(self, constraint: Call, body: list[Literal]) -> Iterator[Literal]:
        function, (left, right), span = constraint.function, constraint.args, constraint.span
        match function, left, right:
            case ("=", Var() as value, Call("range") as numbers) | ("=", Call("range") as numbers, Var() as value):
                yield self.generator(value, numbers, body)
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

    def columns(self, terms: tuple[Term, ...], body: list[Literal]) -> tuple[Term, ...]:
        return tuple([value for term in terms for value in self.values(term, body)])

    def values(self, term: Term, body: list[Literal]) -> tuple[Term, ...]:
        """One term for each column of the term's type."""
        slot, span = self.typing.slot(term), term.span
        match term:
            case Var(name) if slot.root not in PRIMITIVES and (slot.root or slot.fields is not None):
                return tuple(Var(invent(name, label=f".{index}"), span=span) for index in range(len(self.layout(slot))))
            case Const():
                return (_constant(term, PRIMITIVES[slot.root]),)
            case Aggregate():
                return (self.aggregate(term),)
            case Call(function, args) if function == RECORD:
                fields = self.columns(args, body)
                return (Const(1, INT32, span), *fields) if self.schema.has_nil else fields
            case Call(function) if function == NIL:
                if slot.root in PRIMITIVES or not (slot.root or slot.fields is not None):
                    raise invalid("type", "`nil` is a record", span, "use it where a record is expected")
                return tuple(Const(ZEROS[type], type, span) for type in self.layout(slot))
            case Call(function, (value, _)) if function == CAST:
                return self.cast(value, slot, body)
            case Call("range"):
                element = Var(invent("range", label=next(self.serial)), span=span)
                body.append(self.generator(element, term, body))
                return (element,)
            case Call("div" | "mod" as function, (_, Const(int(divisor))) as args) if divisor > 0:
                return (functor(f"{function}_by_positive", *self.columns(args, body), span=span),)
            case Call(function, args):
                return (functor(function, *self.columns(args, body), span=span),)
        return (term,)

    def layout(self, slot: Slot, depth: int = 0) -> list[Type]:
        slot = slot.find()
        if slot.root or slot.fields is None:
            return [column.type for column in self.schema.layout(slot.root or "number", slot.span)]
        types = [INT32] if self.schema.has_nil else []
        for field in slot.fields:
            if depth > DEEPEST_TYPE or len(types) > MOST_COLUMNS:
                raise unsupported("a recursive record", slot.span, "keep the links in a relation")
            types += self.layout(field, depth + 1)
        return types

    def cast(self, value: Term, target: Slot, body: list[Literal]) -> tuple[Term, ...]:
        """`as` keeps a value's bits."""
        source, values = self.typing.slot(value), self.values(value, body)
        if source.root == target.root or (not source.root and self.layout(source) == self.layout(target)):
            return values
        if {source.root, target.root} == {"number", "unsigned"}:
            return (functor(f"to_{target.root}", *values, span=value.span),)
        feature = f"`as` from `{source.root or 'record'}` to `{target.root}`"
        raise unsupported(feature, value.span, "convert with `to_number`, `to_unsigned`, `to_float` or `to_string`")

    def aggregate(self, aggregate: Aggregate) -> Term:
        body = self.body(aggregate.bodies[0])
        args = self.columns(aggregate.args, body)
        function = "avg" if aggregate.function == "mean" else aggregate.function
        if function in ("min", "max") and self.typing.slot(aggregate.args[0]).root == "float":
            args = (functor(f"offer_{function}", *args, span=aggregate.span),)
        lowered = Aggregate(function, args, (self.projections.counted(aggregate, body),), span=aggregate.span)
        return functor("to_number", lowered, span=aggregate.span) if function == "count" else lowered


def _constant(constant: Const, type: Type) -> Const:
    value = constant.value
    if type == FLOAT32 and isinstance(value, int | float):
        value = c_float(value).value
    if not isfinite(value) if isinstance(value, float) else type in RANGES and value not in RANGES[type]:
        name = next(name for name, primitive in PRIMITIVES.items() if primitive == type)
        remedy = "a `number` is from -2147483648 to 2147483647, and an `unsigned` from 0 to 4294967295"
        raise invalid("range", f"{constant.span.text} does not fit in the type `{name}`", constant.span, remedy)
    return Const(value, type, constant.span)
