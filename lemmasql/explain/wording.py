"""Parts of a rule as they were written, with the values of one solution in place of their variables."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime

from lemmasql.display import one_line as one_line
from lemmasql.errors import Span
from lemmasql.syntax.intervals import show_end, split_interval
from lemmasql.syntax.names import Role, is_hidden, role_of, written
from lemmasql.syntax.show import show, show_value
from lemmasql.syntax.tree import Aggregate, Atom, Bind, Call, Const, Literal, Not, Rule, Term, Test, Value, Var
from lemmasql.syntax.walk import OURS, Node, substitute, walk

Values = Mapping[Var, Value]


def is_written(var: Var) -> bool:
    return var.span.text == written(var.name) != "_"


def named_values(values: Values) -> dict[str, Value]:
    return {written(var.name): value for var, value in values.items() if is_written(var)}


def shown_with(node: Node, values: Values) -> str:
    return show(substitute(node, {var: Const(value) for var, value in values.items()}))


def with_values(node: Term | Not, rule: Rule, values: Values) -> str:
    """The node's source text, with values put in. The whole rule is searched, as analysis may have moved its parts."""
    if not (span := node.span).text:
        return shown_with(node, values)
    changes = {}
    for part in walk(rule):
        if isinstance(part, Var) and part in values and is_written(part):
            changes[part.span] = values[part]
        elif isinstance(part, Const) and part.span.text.startswith("$"):
            changes[part.span] = part.value
    chunks, position = [], span.start
    for place in sorted(changes, key=lambda place: place.start):
        if place.document.name == span.document.name and position <= place.start and place.end <= span.end:
            chunks += [span.document.text[position : place.start], show_value(changes[place])]
            position = place.end
    return one_line("".join([*chunks, span.document.text[position : span.end]]))


def atom_text(atom: Atom, values: Values) -> str:
    """Every column by position, with `_` where any value would do."""
    return row_text(atom.relation, len(atom.args), known_values(atom, values), repeated_variables(atom, values))


def known_values(atom: Atom, values: Values) -> dict[int, Value]:
    constants = {position: arg.value for position, arg in enumerate(atom.args) if isinstance(arg, Const)}
    return constants | {n: values[arg] for n, arg in enumerate(atom.args) if isinstance(arg, Var) and arg in values}


def repeated_variables(atom: Atom, values: Values) -> dict[int, str]:
    """The variables with no value that stand in several columns. A `_` would hide that those must be equal."""
    free = {position: arg for position, arg in enumerate(atom.args) if isinstance(arg, Var) and arg not in values}
    repeated = {position: var for position, var in free.items() if atom.args.count(var) > 1}
    return {n: written(var.name) if is_written(var) else f"V{atom.args.index(var) + 1}" for n, var in repeated.items()}


def joins_null(atom: Atom, values: Values) -> bool:
    """Whether a variable of the atom is already null. No row then matches, not even one with a null there."""
    return any(isinstance(arg, Var) and arg in values and values[arg] is None for arg in atom.args)


def row_text(relation: str, width: int, known: Mapping[int, Value], repeated: Mapping[int, str]) -> str:
    args, interval = tuple(show_value(known[n]) if n in known else repeated.get(n, "_") for n in range(width)), ""
    if role_of(relation) is Role.TIMELINE:
        args, start, end = split_interval(args)
        interval = "" if start == end == "_" else f" [{start}, {end})".replace(" 00:00:00", "")
    return f"{written(relation)}({', '.join(args)}){interval}" if args else written(relation) + interval


def is_our_null_test(node: Node) -> bool:
    """Analysis adds these to keep nulls out of an aggregate. They have no text, since the user never wrote them."""
    match node:
        case Test(term):
            return is_our_null_test(term)
        case Call("and" | "or", parts):
            return all(map(is_our_null_test, parts))
        case Call("not", (Call("is_null"),)):
            return not node.span.text
    return False


def literal_text(literal: Literal, rule: Rule, values: Values) -> str | None:
    """None for what analysis added, such as a conversion."""
    match literal:
        case Atom():
            return atom_text(literal, values)
        case Not((Atom() as atom,)) if not is_hidden(atom.relation):
            reason = ", as null joins with nothing" if joins_null(atom, values) else ""
            return f"not {atom_text(atom, values)}{reason}"
        case Not((Atom() as atom,)) if role_of(atom.relation) is Role.DOMINATED:
            return f"nothing subsumes {atom_text(atom, values)}"
        case Not():
            return with_values(literal, rule, values)
        case Test(Call("#inside", terms)):
            moment, start, end = (_end(term, rule, values) for term in terms)
            return f"{moment} in [{start}, {end})"
        case Test(Call("=", args, span=span)) if span.text and any(arg.span == span for arg in args):
            return None
        case Test() if is_our_null_test(literal):
            return "the value to aggregate is not null"
        case Test(term):
            return with_values(term, rule, values)
        case Bind(var, term, each) if _is_worth_showing(var, term):
            value, source = show_value(values[var]) if var in values else "_", with_values(term, rule, values)
            return f"{value} in {source}" if each else f"{source} = {value}"
    return None


def _end(term: Term, rule: Rule, values: Values) -> str:
    if isinstance(term, Call) and term.function in ("cast", "coalesce"):
        return _end(term.args[0], rule, values)
    if isinstance(term, Call):
        return with_values(term, rule, values)
    if isinstance(term, Var) and term not in values:
        return "_"
    value = values[term] if isinstance(term, Var) else getattr(term, "value", None)
    return show_end(value) if isinstance(value, datetime | None) else show_value(value)


def _is_worth_showing(var: Var, term: Term) -> bool:
    if isinstance(term, Call) and any(arg.span == term.span for arg in term.args):
        return False
    return isinstance(term, Aggregate) or (isinstance(term, Call) and (is_written(var) or written(var.name) == OURS))


def place_in(rule: Rule, literal: Literal) -> int:
    """Where to show the literal among the others. What the head computes comes last."""
    span, head = _span_of(literal), rule.head.span
    is_in_head = head != rule.origin.span and head.start <= span.start < head.end
    return rule.origin.span.end if is_in_head or not span.text else span.start


def _span_of(literal: Literal) -> Span:
    if isinstance(literal, Test | Bind):
        spans = (node.span for node in walk(literal.term) if isinstance(node, Term) and node.span.text)
        return next(spans, literal.term.span)
    return literal.span
