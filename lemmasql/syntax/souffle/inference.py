"""Soufflé's type analysis of one clause: each term starts with every type, and each use narrows that."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from lemmasql.errors import Span, counted
from lemmasql.syntax.souffle.problems import invalid
from lemmasql.syntax.souffle.schema import PRIMITIVES, Domain, Schema, describe, intersect, roots, within
from lemmasql.syntax.souffle.statements import BRANCH, CAST, NIL, RECORD, USER_CALL, Clause
from lemmasql.syntax.tree import Aggregate, Atom, Body, Call, Const, Not, Term, Test, Var

NUMBER, UNSIGNED, FLOAT, SYMBOL = (frozenset({(name,)}) for name in PRIMITIVES)
INTEGRAL = NUMBER | UNSIGNED
NUMERIC = INTEGRAL | FLOAT
PRIMITIVE = NUMERIC | SYMBOL
CONSTANTS = {type: frozenset({(name,)}) for name, type in PRIMITIVES.items()}

# Functors whose arguments and result are all of one primitive, out of these.
UNIFORM = {
    **dict.fromkeys(["add", "min", "max"], PRIMITIVE),
    **dict.fromkeys(["sub", "mul", "div", "pow", "range"], NUMERIC),
    **dict.fromkeys(["mod", "band", "bor", "bxor", "bnot", "bshl", "bshr", "bshru"], INTEGRAL),
    **dict.fromkeys(["land", "lor", "lxor", "lnot"], INTEGRAL),
    "neg": NUMBER | FLOAT,
    "cat": SYMBOL,
}
# The other functors, with the types of their parameters and of their result.
FIXED: dict[str, tuple[Sequence[Domain | None], Domain | None]] = {
    "ord": ([None], NUMBER),
    "autoinc": ([], NUMBER),
    "strlen": ([SYMBOL], NUMBER),
    "substr": ([SYMBOL, NUMBER, NUMBER], SYMBOL),
    "to_number": ([PRIMITIVE], NUMBER),
    "to_unsigned": ([PRIMITIVE], UNSIGNED),
    "to_float": ([PRIMITIVE], FLOAT),
    "to_string": ([PRIMITIVE], SYMBOL),
    **dict.fromkeys(["match", "not_match", "contains", "not_contains"], ([SYMBOL, SYMBOL], None)),
}
AGGREGATES = {"count": NUMBER, "mean": FLOAT, "sum": NUMERIC, "min": NUMERIC, "max": NUMERIC}

_intersect, _roots = lru_cache(4096)(intersect), lru_cache(4096)(roots)


@dataclass(eq=False, slots=True)
class Slot:
    """A node of a union-find over terms that must have the same type. A `domain` of None allows any type."""

    span: Span
    domain: Domain | None = None
    fields: Sequence[Slot] | None = None
    merged: Slot | None = None

    def find(self) -> Slot:
        slot = self
        while slot.merged:
            slot = slot.merged
        return slot

    @property
    def root(self) -> str:
        """The primitive or record type, or "" for a record that no declaration describes."""
        domain = self.find().domain
        return min(domain)[0] if domain else ""


class Typing:
    """With `legacy`, a head may hold a value of any type with the right primitive."""

    def __init__(self, clause: Clause, schema: Schema, legacy: bool) -> None:
        self.schema = schema
        self.slots: dict[str | int, Slot] = {}
        self.same_primitive: list[tuple[Slot, Slot]] = []
        self.changed = False
        self.body(clause.body)
        self.atom(clause.head, is_source=False)
        self.propagate()
        self.choose_defaults()
        if not legacy:
            self.check_head(clause.head)

    def slot(self, term: Term) -> Slot:
        return self.slots[term.name if isinstance(term, Var) else id(term)].find()

    def body(self, body: Body, is_source: bool = True) -> None:
        # Atoms go first, so that a clash is reported where a value is misused rather than where it is declared.
        for literal in sorted(body, key=lambda literal: not isinstance(literal, Atom)):
            match literal:
                case Atom():
                    self.atom(literal, is_source)
                case Not():
                    self.body(literal.body, is_source=False)
                case Test(Call(function, args, _, span) as test) if function not in FIXED:
                    left, right = map(self.term, args)
                    self.unify(left, right, span)
                    if function not in ("=", "!="):
                        self.narrow(left, PRIMITIVE, test.span)
                case Test(term):
                    self.term(term)

    def atom(self, atom: Atom, is_source: bool) -> None:
        for arg, attribute in zip(atom.args, self.schema.attributes(atom), strict=True):
            domain = self.schema.domain(attribute.type, attribute.span)
            self.narrow(self.term(arg), domain if is_source else _roots(domain), arg.span)

    def term(self, term: Term) -> Slot:
        key = term.name if isinstance(term, Var) else id(term)
        slot = self.slots.get(key) or self.slots.setdefault(key, Slot(term.span))
        match term:
            case Var():
                pass
            case Const():
                self.narrow(slot, CONSTANTS.get(term.type, NUMERIC), term.span)
            case Aggregate(function, args, (body,)):
                self.body(body)
                self.narrow(slot, AGGREGATES[function], term.span)
                for arg in args:
                    self.unify(self.term(arg), slot, arg.span)
            case Call(function, (value, Const(str(name)) as type)) if function == CAST:
                self.narrow(slot, domain := self.schema.domain(name, type.span), term.span)
                self.narrow(self.term(value), domain if isinstance(value, Const) else None, value.span)
                if isinstance(value, Call) and value.function in (RECORD, NIL):
                    self.unify(self.slot(value), slot, value.span)
            case Call(function, args) if function == RECORD:
                self.unify(slot, Slot(term.span, fields=[self.term(arg) for arg in args]), term.span)
            case Call(function, (Const() as name, *args)) if function == BRANCH:
                self.branch(name, args, slot, term.span)
            case Call(function, (Const() as name, *args)) if function == USER_CALL:
                self.user_call(name, args, slot, term.span)
            case Call(function) if function != NIL:
                self.functor(term, slot)
        return slot

    def branch(self, name: Const, args: Sequence[Term], result: Slot, span: Span) -> None:
        label, fields, _ = self.schema.branch(name)
        if len(fields) != len(args):
            message = f"`{label}` has {counted(len(fields), 'field')}, not {len(args)}"
            raise invalid("arity", message, span, f"write `${label}({', '.join(field.name for field in fields)})`")
        self.narrow(result, self.schema.domain(self.schema.owners[label], span), span)
        for arg, field in zip(args, fields, strict=True):
            self.narrow(self.term(arg), self.schema.domain(field.type, field.span), arg.span)

    def user_call(self, name: Const, args: Sequence[Term], result: Slot, span: Span) -> None:
        label, parameters, returned = self.schema.functor(name)
        if len(parameters) != len(args):
            message = f"`{label}` takes {counted(len(parameters), 'argument')}, not {len(args)}"
            raise invalid("arity", message, span, "give one for each type in its `.functor`")
        self.narrow(result, _roots(self.schema.domain(returned.type, returned.span)), span)
        for arg, parameter in zip(args, parameters, strict=True):
            self.narrow(self.term(arg), _roots(self.schema.domain(parameter.type, parameter.span)), arg.span)

    def functor(self, call: Call, result: Slot) -> None:
        parameters, returned = FIXED.get(call.function) or ([UNIFORM[call.function]] * len(call.args), None)
        arities = (2, 3) if call.function == "range" else (len(parameters) or int(call.function in UNIFORM),)
        if len(call.args) not in arities:
            message = f"`{call.function.removeprefix('not_')}` cannot take {counted(len(call.args), 'argument')}"
            raise invalid("arity", message, call.span, f"give it {' or '.join(map(str, arities))}")
        self.narrow(result, UNIFORM.get(call.function, returned), call.span)
        for arg, parameter in zip(call.args, parameters, strict=True):
            self.narrow(self.term(arg), parameter, arg.span)
            if call.function in UNIFORM:
                self.same_primitive.append((self.slot(arg), result))

    def narrow(self, slot: Slot, domain: Domain | None, span: Span) -> None:
        slot = slot.find()
        if domain is None or slot.domain == domain:
            return
        narrowed = domain if slot.domain is None else _intersect(slot.domain, domain)
        if not narrowed:
            message = f"`{span.text[:60]}` cannot be both {describe(slot.domain or domain)} and {describe(domain)}"
            raise invalid("type", message, span, "convert with `as`, `to_number`, `to_float` or `to_string`")
        self.changed |= narrowed != slot.domain
        slot.domain = narrowed

    def unify(self, left: Slot, right: Slot, span: Span) -> None:
        left, right = left.find(), right.find()
        if left is right:
            return
        self.narrow(left, right.domain, span)
        right.merged = left
        if left.fields is None:
            left.fields = right.fields
        elif right.fields is not None:
            if len(left.fields) != len(right.fields):
                raise invalid("type", "these records differ in length", span, "give both the same fields")
            for fields in zip(left.fields, right.fields, strict=True):
                self.unify(*fields, span)

    def propagate(self) -> None:
        records = [slot for slot in self.slots.values() if slot.fields is not None]
        self.changed = True
        while self.changed:
            self.changed = False
            for pair in self.same_primitive:
                for slot, other in (pair, pair[::-1]):
                    self.narrow(slot, _roots(other.find().domain or PRIMITIVE), slot.span)
            for record in records:
                self.narrow_fields(record.find(), record.span)

    def narrow_fields(self, record: Slot, span: Span) -> None:
        if not record.domain or record.fields is None:
            return
        if record.root in PRIMITIVES or self.schema.is_sum(record.root):
            raise invalid("type", f"this is a record, not {describe(record.domain)}", span, "give a single value")
        declared = self.schema.definitions[record.root].fields
        if len(declared) != len(record.fields):
            message = f"`{record.root}` has {counted(len(declared), 'field')}, not {len(record.fields)}"
            raise invalid("arity", message, span, f"write `[{', '.join(field.name for field in declared)}]`")
        for slot, field in zip(record.fields, declared, strict=True):
            self.narrow(slot, self.schema.domain(field.type, field.span), slot.span)

    def choose_defaults(self) -> None:
        """What could still be of several primitives is the first of `number`, `unsigned` and `float`."""
        for slot in self.slots.values():
            if len(options := _roots(slot.find().domain or NUMBER)) > 1:
                self.narrow(slot, next(kind for kind in (NUMBER, UNSIGNED, FLOAT) if kind <= options), slot.span)
                self.propagate()

    def check_head(self, head: Atom) -> None:
        for arg, attribute in zip(head.args, self.schema.attributes(head), strict=True):
            found, declared = self.slot(arg).domain or NUMBER, self.schema.domain(attribute.type, attribute.span)
            if not all(len(lineage) == 1 or within(lineage, declared) for lineage in found):
                message = f"this is {describe(found)}, which is not a subtype of `{attribute.type}`"
                raise invalid("type", message, arg.span, f"write `as({arg.span.text}, {attribute.type})`")
