"""Builds the tree of the rule language, production by production, as it is parsed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any, NamedTuple, TypeAlias

from lemmasql.errors import Diagnostic, Document, RuleError, Span
from lemmasql.syntax import types
from lemmasql.syntax.constants import constant_value, quote, unquote
from lemmasql.syntax.definitions import BUILT_IN, Definition, unknown_type
from lemmasql.syntax.intervals import BEGINNING, DURING, END, LIMIT, VALID, constant_interval, typed_clock
from lemmasql.syntax.lalr import Token
from lemmasql.syntax.limits import refuse_large_type
from lemmasql.syntax.names import Role, invent
from lemmasql.syntax.structures import INDEX, RECORD, WITH_REST, as_constant
from lemmasql.syntax.tree import (
    Aggregate,
    Atom,
    Body,
    Call,
    Column,
    Const,
    Constraint,
    Declaration,
    Function,
    Not,
    Or,
    Origin,
    Output,
    Parameter,
    Rank,
    Rule,
    Source,
    Term,
    Test,
    Validity,
    Var,
)
from lemmasql.syntax.types import Fields, Type
from lemmasql.syntax.values import is_field_name
from lemmasql.syntax.walk import OURS, fresh

TYPES = {name: types.named(name) for name in BUILT_IN} | {"hugeint": types.HUGEINT}
SPELLINGS = {"=<": "<=", "\\=": "!="}


class TypedText(Document):
    """Text that was typed at a prompt. It may give a bare time of day, which means today."""


class Include(NamedTuple):
    location: str
    is_library: bool
    span: Span


class Conjunction(NamedTuple):
    parts: tuple[Phrase, ...]
    span: Span


class Named(NamedTuple):
    column: str
    term: Term


class Ends(NamedTuple):
    terms: tuple[Term, Term]
    span: Span


# The grammar cannot tell a condition from a value. `as_body` or `as_term` decides, once a phrase's place is known.
Phrase: TypeAlias = Term | Atom | Not | Or | Conjunction
Statement: TypeAlias = Rule | Declaration | list[Output] | Parameter | Constraint | Function | Definition | Include


def refuse(message: str, span: Span, remedy: str) -> RuleError:
    return RuleError(Diagnostic("syntax", message, span, remedy))


def as_body(phrase: Phrase) -> Body:
    match phrase:
        case Conjunction():
            return tuple(literal for part in phrase.parts for literal in as_body(part))
        case Atom() | Not() | Or():
            return (phrase,)
    return (Test(phrase),)


def as_term(phrase: Phrase) -> Term:
    match phrase:
        case Atom(columns=columns) if columns:
            raise refuse("a function takes no named arguments", phrase.span, "pass them by position")
        case Atom(args=()) if not phrase.span.text.endswith(")"):
            return Const(phrase.relation, span=phrase.span)
        case Atom():
            return Call(phrase.relation, phrase.args, span=phrase.span)
        case Conjunction():
            return Call("and", as_terms(phrase), span=phrase.span)
        case Or():
            return Call("or", tuple(_condition(arm, phrase.span) for arm in phrase.arms), span=phrase.span)
        case Not():
            return Call("not", (_condition(phrase.body, phrase.span),), span=phrase.span)
    return phrase


def _condition(body: Body, span: Span) -> Term:
    parts = [part.term if isinstance(part, Test) else part for part in body]
    terms = tuple(as_term(part) for part in parts if isinstance(part, Phrase))
    return terms[0] if len(terms) == 1 else Call("and", terms, span=span)


def as_terms(phrase: Phrase | None) -> tuple[Term, ...]:
    if phrase is None:
        return ()
    return tuple(map(as_term, phrase.parts)) if isinstance(phrase, Conjunction) else (as_term(phrase),)


def refuse_closed(closing: Token) -> None:
    if closing == "]":
        raise refuse("an interval leaves out its end", closing.span, "close it with `)`")


def on_timeline(atom: Atom, ends: tuple[Term, Term], span: Span) -> Atom:
    columns = atom.columns and (*atom.columns, *(column.name for column in VALID))
    return Atom(invent(atom.relation, Role.TIMELINE), (*atom.args, *ends), columns, span)


def refuse_as_part(type: Type, whole: str, span: Span) -> None:
    if type.kind in ("row", "key", "place") or type.required == types.DECIMAL:
        remedy = "write `int` or `text`, or give a decimal its digits, as in `decimal(10, 2)`"
        raise refuse(f"{whole} cannot hold a plain `{type.kind}`", span, remedy)


def refuse_field_names(names: Sequence[str], span: Span) -> None:
    """DuckDB ignores the letter case of a field's name."""
    seen: set[str] = set()
    for name in names:
        if name.lower() in seen:
            raise refuse(f"the field `{name}` is named twice", span, "name each field once, in any letter case")
        if not is_field_name(name):
            raise refuse(f"{quote(name)} cannot name a field", span, "leave out braces, quotes and backslashes")
        seen.add(name.lower())


def text_of(token: Token) -> str:
    return unquote(token) if token.type == "STRING" else str(token)


def column_name(token: Token) -> str:
    if not (name := text_of(token)) or "\0" in name:
        raise refuse("a column needs a name", token.span, "write one between the quotes")
    return name


class Builder:
    """Each method is named after a production of grammar/lemmasql.lark, and takes its parts."""

    def program(self, *statements: Statement) -> tuple[Statement, ...]:
        return statements

    def goal(self, body: Phrase) -> Body:
        return as_body(body)

    def rule(self, label: Token | None, head: Atom, ends: Ends | None, body: Phrase | None, end: Token) -> Rule:
        span = (label.span if label else head.span).to(end.span)
        literals, origin = () if body is None else as_body(body), Origin(span, str(label or ""))
        if not ends:
            return Rule(head, literals, origin)
        if not (valid := constant_interval(*ends)):
            return Rule(head, (*literals, Test(Call(LIMIT, ends.terms, span=ends.span))), origin)
        if not literals and all(isinstance(arg, Const) for arg in head.args):
            return Rule(head, (), origin, valid)
        return Rule(head, (*literals, Test(Call(DURING, tuple(map(Const, valid)), span=ends.span))), origin)

    def interval(self, opening: Token, start: Phrase | Token, end: Phrase | Token, closing: Token) -> Ends:
        refuse_closed(closing)
        first, last = (
            Const(open_end, span=given.span) if isinstance(given, Token) else as_term(given)
            for given, open_end in ((start, BEGINNING), (end, END))
        )
        return Ends((first, last), opening.span.to(closing.span))

    def clock(self, token: Token) -> Const:
        span = token.span
        return Const(typed_clock(token, span, isinstance(span.document, TypedText)), span=span)

    def throughout(self, atom: Atom, ends: Ends) -> Atom:
        constant_interval(*ends)
        return on_timeline(atom, ends.terms, atom.span.to(ends.span))

    def at(self, atom: Atom, moment: Phrase) -> Conjunction:
        instant, span = as_term(moment), atom.span.to(moment.span)
        start, end = fresh(OURS, span=atom.span), fresh(OURS, span=atom.span)
        inside = Call("#inside", (instant, start, end), span=span)
        return Conjunction((on_timeline(atom, (start, end), span), inside), span)

    def constraint(self, keyword: Token, label: Token | None, body: Phrase, end: Token) -> Constraint:
        origin = Origin(keyword.span.to(end.span), str(label or ""))
        return Constraint("never" if keyword == "never" else "warn", as_body(body), origin)

    def include(self, path: Token, _end: Token) -> Include:
        return Include(unquote(path), False, path.span)

    def use(self, name: Token, _end: Token) -> Include:
        return Include(str(name), True, name.span)

    def param(self, name: Token, type: Type, default: Phrase | None, _end: Token) -> Parameter:
        value = (
            None
            if default is None
            else as_constant(as_term(default), any_case=type.kind in ("named", "list", "record"))
        )
        if value is not None and not isinstance(value, Const):
            raise refuse("a parameter's default is a plain value", value.span, "compute from it in a rule instead")
        return Parameter(str(name), type, value, name.span)

    def function(self, _keyword: Token, name: Token, *rest: Any) -> Function:
        *parameters, result, body, _end = rest
        return Function(str(name), tuple(parameters), result or types.UNKNOWN, as_term(body), name.span)

    def formal(self, name: Token, type: Type | None) -> Var:
        return replace(self.variable(name), type=type or types.UNKNOWN)

    def input(
        self, name: Token, columns: tuple[Column, ...] | None, sources: tuple[Source, ...], *traits: Token | Validity
    ) -> Declaration:
        times = [trait for trait in traits if isinstance(trait, Validity)]
        durings, keys = (
            [value for value in values if value is not None] for values in zip(Validity(), *times, strict=True)
        )
        if len(durings) > 1 or len(keys) > 1:
            raise refuse(f"`{name}` has more than one `during` or `key`", name.span, "keep one")
        validity = Validity(next(iter(durings), None), next(iter(keys), None)) if times else None
        return Declaration(str(name), columns, True, sources, "distinct" in traits, name.span, validity=validity)

    def temporal(self) -> Validity:
        return Validity()

    def during(self, _opening: Token, start: Token, end: Token, closing: Token) -> Validity:
        refuse_closed(closing)
        first, last = ("" if token.type == "ELLIPSIS" else text_of(token) for token in (start, end))
        return Validity(during=(first, last))

    def key(self, *columns: Token) -> Validity:
        return Validity(key=tuple(text_of(column) for column in columns if column.type != "CLOSE"))

    def columns(self, *columns: Column) -> tuple[Column, ...]:
        return columns

    def column(self, name: Token, type: Type) -> Column:
        column = Column(column_name(name), type)
        if type.kind in ("key", "place"):
            text = types.TEXT.or_null(type.nullable)
            return column._replace(type=text, locator="key" if type.kind == "key" else "place")
        return column._replace(type=types.INT, numbered=True) if type.kind == "row" else column

    def type(self, name: Token, precision: Token | None, scale: Token | None, nullable: Token | None) -> Type:
        type = (TYPES.get(name) or types.NamedType(str(name), name.span)).or_null(bool(nullable))
        if precision is None or scale is None:
            return type
        digits, after = (int(number) if number.isdigit() and len(number) < 3 else -1 for number in (precision, scale))
        if name != "decimal" or not 0 <= after <= digits <= types.MOST_DIGITS or not digits:
            remedy = f"write decimal(p, s): p digits in all, up to {types.MOST_DIGITS}, with s of them after the point"
            raise refuse("these digits do not fit the type", name.span.to(scale.span), remedy)
        return types.with_digits(type, digits, after)

    def list_type(self, name: Token, element: Type, nullable: Token | None) -> Type:
        if name != "list":
            raise refuse(f"`{name}` holds no other type", name.span, f"write `list({element})`")
        refuse_as_part(element, "a list", name.span)
        refuse_large_type(types.list_of(element), name.span)
        return types.list_of(element).or_null(bool(nullable))

    def field(self, name: Token, type: Type) -> tuple[Token, Type]:
        refuse_as_part(type, "a field", name.span)
        return name, type

    def fields(self, *fields: tuple[Token, Type]) -> Fields:
        named = tuple((column_name(name), type) for name, type in fields)
        refuse_field_names([name for name, _ in named], fields[0][0].span)
        refuse_large_type(types.RecordType(named), fields[0][0].span)
        return named

    def record_type(self, fields: Fields, nullable: Token | None) -> Type:
        return types.RecordType(tuple(sorted(fields)), nullable=bool(nullable))

    def filled_case(self, name: Token, fields: Fields = ()) -> tuple[str, Fields]:
        return str(name), fields

    bare_case = filled_case

    def definition(self, _keyword: Token, name: Token, *rest: Any) -> Definition:
        if isinstance(rest[0], tuple):
            return Definition(str(name), name.span, cases=rest[:-1])
        refuse_as_part(rest[0], "a named type", name.span)
        return Definition(str(name), name.span, alias=rest[0])

    def sources(self, *sources: Source) -> tuple[Source, ...]:
        return sources

    def source(self, kind: Token | None, location: Token, database: Token | None, options: dict[str, str]) -> Source:
        source = Source("file", unquote(location), options=options, span=location.span)
        if kind is None and database:
            raise refuse("`in` follows a table or a query", database.span, 'write `from table "name" in "file"`')
        if kind is None:
            return source
        return source._replace(kind="sql" if kind == "sql" else "table", database=unquote(database or ""))

    def options(self, *options: tuple[str, str]) -> dict[str, str]:
        return dict(options)

    def option(self, name: Token, value: Token) -> tuple[str, str]:
        return str(name), text_of(value)

    def output(self, *parts: Output | Token) -> list[Output]:
        return [part for part in parts if isinstance(part, Output)]

    def shown(self, name: Token, *columns: Token | None) -> Output:
        names = tuple(column_name(column) for column in columns if column)
        return Output(str(name), names or None, span=name.span)

    def disjunction(self, *arms: Phrase) -> Or:
        return Or(tuple(map(as_body, arms)), arms[0].span.to(arms[-1].span))

    def conjunction(self, *parts: Phrase) -> Conjunction:
        return Conjunction(parts, parts[0].span.to(parts[-1].span))

    def negation(self, sign: Token, negated: Phrase) -> Not:
        return Not(as_body(negated), sign.span.to(negated.span))

    def operation(self, left: Phrase, operator: Token, right: Phrase) -> Call:
        function = SPELLINGS.get(operator, str(operator))
        return Call(function, (as_term(left), as_term(right)), span=left.span.to(right.span))

    comparison = operation

    def membership(self, element: Phrase, first: Phrase, last: Phrase | None) -> Call:
        values = as_term(first)
        if last is not None:
            values = Call("..", (values, as_term(last)), span=first.span.to(last.span))
        return Call("in", (as_term(element), values), span=element.span.to(values.span))

    def negative(self, sign: Token, operand: Phrase) -> Term:
        term, span = as_term(operand), sign.span.to(operand.span)
        match term:
            case Const(Decimal() as value):
                return Const(value.copy_negate() if value else value, span=span)  # `-` would round to 28 digits
            case Const(int() | float() as value) if not isinstance(value, bool):
                return Const(0 - value, span=span)
        return Call("negate", (term,), span=span)

    def variable(self, name: Token) -> Var:
        return fresh(span=name.span) if name == "_" else Var(str(name), span=name.span)

    def parameter(self, name: Token) -> Call:
        return Call(str(name), (), span=name.span)

    def constant(self, token: Token) -> Const:
        span = token.span
        return Const(constant_value(token.type, str(token), span), span=span)

    def group(self, opening: Token, inner: Phrase, closing: Token) -> Phrase:
        """Parentheses widen a span, so that messages quote `(A + B) * C` whole."""
        span = opening.span.to(closing.span)
        match inner:
            case Call():
                return Call(inner.function, inner.args, span=span)
            case Or():
                return Or(inner.arms, span)
            case Conjunction():
                return Conjunction(inner.parts, span)
        return inner

    def enumeration(self, opening: Token, *rest: Any) -> Call:
        return Call("[]", tuple(map(as_term, rest[:-1])), span=opening.span.to(rest[-1].span))

    def with_rest(self, opening: Token, *rest: Any) -> Call:
        return replace(self.enumeration(opening, *rest), function=WITH_REST)

    def record(self, opening: Token, *rest: Any) -> Call:
        span = opening.span.to(rest[-1].span)
        refuse_field_names([field.column for field in rest[:-1]], span)
        pairs = ((Const(name), term) for name, term in sorted(rest[:-1]))
        return Call(RECORD, tuple(term for pair in pairs for term in pair), span=span)

    def index(self, whole: Phrase, _opening: Token, position: Phrase, closing: Token) -> Call:
        return Call(INDEX, (as_term(whole), as_term(position)), span=whole.span.to(closing.span))

    def cast(self, name: Token, operand: Phrase, type: Type, closing: Token) -> Call:
        span = name.span.to(closing.span)
        if name not in ("cast", "try_cast"):
            raise refuse("`as` belongs in a cast", span, "write `cast(X as int)`, or `int(X)`")
        if isinstance(type, types.NamedType):
            raise unknown_type(type)
        if types.is_structured(type):
            raise refuse(f"nothing converts to `{type}`", span, "convert its parts, or declare the column's type")
        digits = (Const(type.precision), Const(type.scale)) if type.precision else ()
        return Call(name.removesuffix("cast") + type.kind, (as_term(operand), *digits), span=span)

    def aggregate(self, function: Atom, terms: Phrase | None, body: Phrase, closing: Token) -> Aggregate:
        span = function.span.to(closing.span)
        return Aggregate(function.relation, (*function.args, *as_terms(terms)), (as_body(body),), span=span)

    def rank(self, keyword: Token, value: Phrase | None, *rest: Any) -> Rank:
        *keys, groups, closing = rest
        terms, descending = zip(*keys, strict=True)
        span = keyword.span.to(closing.span)
        if (needs_value := keyword in ("lag", "lead")) != (value is not None):
            form = f"{keyword} {{ {'Value : ' if needs_value else ''}Key per Group }}"
            raise refuse(f"`{keyword}` takes {'a' if needs_value else 'no'} value", span, f"write `{form}`")
        return Rank(terms, descending, as_terms(groups), span=span, function=str(keyword), values=as_terms(value))

    def sort_key(self, key: Phrase, direction: Token | None) -> tuple[Term, bool]:
        return as_term(key), direction == "desc"

    def atom(self, name: Token, *rest: Any) -> Atom:
        span = Span(name.document, name.start, (rest[-1] if rest else name).end)
        args = rest[:-1]
        if not any(isinstance(arg, Named) for arg in args):
            return Atom(str(name), tuple(map(as_term, args)), span=span)
        named = [arg if isinstance(arg, Named) else Named("", as_term(arg)) for arg in args]
        return Atom(str(name), tuple(arg.term for arg in named), tuple(arg.column for arg in named), span)

    def named(self, column: Token, value: Phrase) -> Named:
        return Named(column_name(column), as_term(value))
