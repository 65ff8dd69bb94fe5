"""Trees and values as text of the rule language."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

from lemmasql.syntax.constants import quote
from lemmasql.syntax.intervals import DURING, INSIDE, LIMIT, OpenEnd, show_interval, without_time
from lemmasql.syntax.limits import DEEPEST_RULE
from lemmasql.syntax.names import Role, parent_of, role_of, written
from lemmasql.syntax.tree import Aggregate, Atom, Bind, Call, Column, Const, Not, Or, Rank, Rule, Test, Value, Var
from lemmasql.syntax.types import BOUND, TAG
from lemmasql.syntax.values import Case
from lemmasql.syntax.walk import OURS, Node, ordered_variables, substitute

INFIX = {"+", "-", "*", "/", "div", "mod", "=", "!=", "<", "<=", ">", ">=", "in", ".."}
RESERVED = {"not", "true", "false", "null"}


def show_value(value: Value | list[Value]) -> str:
    match value:
        case str():
            is_word = re.fullmatch(r"[a-z]\w*", value) and value not in RESERVED
            return value if is_word else quote(value)
        case None | bool():
            return json.dumps(value)
        case list() | tuple():
            return f"[{', '.join(map(show_value, value))}]"
        case Case():
            return f"{value.name}({', '.join(map(show_value, value.args))})" if value.args else value.name
        case dict() if list(value) != sorted(value) and next(iter(value)) == TAG:  # a record's fields are sorted
            return _stored_variant(value, 0)
        case dict():
            return "{" + ", ".join(f"{show_value(name)}: {show_value(part)}" for name, part in value.items()) + "}"
        case OpenEnd():
            return "..."
        case Decimal():
            return format(value, "f")
    return str(value)


def _stored_variant(part: Any, level: int) -> str:
    """A variant as a result has it, less the nulls of its other cases. Without its type, its fields must be named."""
    if isinstance(part, str) and part.startswith(f'{{"{TAG}":') and level < DEEPEST_RULE:
        with suppress(ValueError, RecursionError):
            part = json.loads(part)
    if isinstance(part, list | dict) and level >= DEEPEST_RULE:
        return "..."
    if isinstance(part, list):
        return f"[{', '.join(_stored_variant(element, level + 1) for element in part)}]"
    if isinstance(part, dict):
        fields = {name: own for name, own in part.items() if own is not None or TAG not in part}
        return (
            "{"
            + ", ".join(f"{show_value(name)}: {_stored_variant(own, level + 1)}" for name, own in fields.items())
            + "}"
        )
    return show_value(part)


def printable(text: str) -> str:
    """Users' text cannot steer the terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def show_fact(relation: str, row: Iterable[Value]) -> str:
    return show(Atom(relation, tuple(map(Const, row))))


def show_row(relation: str, columns: Sequence[Column], row: Sequence[Any]) -> str:
    """As `show_fact`, with the interval if the columns have one."""
    width = len(without_time(columns))
    fact = show_fact(relation, row[:width])
    return f"{fact} {show_interval(*row[width : width + 2])}" if width < len(columns) else fact


def with_distinct_names(rule: Rule) -> Rule:
    """Invented variables can look alike when shown, so those that do are numbered."""
    seen, names = Counter[str](), {}
    for var in ordered_variables(rule):
        seen[stem := written(var.name).replace(OURS, "T" if var.type == BOUND else "V").capitalize()] += 1
        names[var] = Var(stem if seen[stem] == 1 or stem == "_" else f"{stem}{seen[stem]}")
    return substitute(rule, names)


def show(node: Node) -> str:
    match node:
        case Var():
            return written(node.name)
        case Const():
            return show_value(node.value)
        case Call(function, (left, right)) if function in INFIX:
            return f"{_operand(left)} {function} {_operand(right)}"
        case Call("negate", (operand,)):
            return f"-{_operand(operand)}"
        case Call("and" | "or" as function):
            return f"({(', ' if function == 'and' else ' ; ').join(map(show, node.args))})"
        case Call("is_null", (operand,)):
            return f"{_operand(operand)} = null"
        case Call("not", (Call("is_null", (operand,)),)):
            return f"{_operand(operand)} != null"
        case Call(function) if function in (DURING, LIMIT):
            return f"during [{show(node.args)})"
        case Call(function, (moment, *_)) if function == INSIDE:
            return f"at {show(moment)}"
        case Call("$today"):
            return node.function
        case Call("[]"):
            return f"[{show(node.args)}]"
        case Call("{}", args):
            return (
                "{"
                + ", ".join(f"{show(name)}: {show(part)}" for name, part in zip(args[::2], args[1::2], strict=True))
                + "}"
            )
        case Call("#case", (_, name, *fields)):
            return f"{show(name)}({show(tuple(fields))})" if fields else show(name)
        case Call("[|]", (*first, rest)):
            return f"[{show(tuple(first))} | {show(rest)}]"
        case Call("[i]" | "#element", (whole, position)):
            return f"{_operand(whole)}[{show(position)}]"
        case Call() | Aggregate(bodies=()):
            return f"{node.function}({show(node.args)})"
        case Aggregate():
            terms = f"{show(node.args)} : " if node.args else ""
            return f"{node.function} {{ {terms}{' ; '.join(map(show, node.bodies))} }}"
        case Rank():
            pairs = zip(node.keys, node.descending, strict=True)
            keys = ", ".join(f"{show(key)} desc" if down else show(key) for key, down in pairs)
            keys = f"{show(node.values)} : {keys}" if node.values else keys
            return f"{node.function} {{ {keys}{f' per {show(node.groups)}' if node.groups else ''} }}"
        case Atom(relation, (*args, start, end)) if role_of(relation) is Role.TIMELINE:
            return f"{show(Atom(parent_of(relation), tuple(args)))} [{show((start, end))})"
        case Atom():
            return f"{node.relation}({show(node.args)})" if node.args else node.relation
        case Not((Atom() as atom,)):
            return f"not {show(atom)}"
        case Not():
            return f"not ({show(node.body)})"
        case Or():
            return f"({' ; '.join(map(show, node.arms))})"
        case Test():
            return show(node.term)
        case Bind():
            return f"{show(node.var)} {'in' if node.each else '='} {show(node.term)}"
        case Rule():
            return f"{show(node.head)} :- {show(node.body)}." if node.body else f"{show(node.head)}."
        case tuple():
            return ", ".join(map(show, node))


def _operand(node: Node) -> str:
    return f"({show(node)})" if isinstance(node, Call) and node.function in INFIX - {".."} else show(node)
