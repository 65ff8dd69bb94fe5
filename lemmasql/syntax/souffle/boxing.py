"""Terms that build and take apart *boxed* values: those that one column holds as the text of `value_text`.

`[x, rest]` may build a list or match one, and which it does is known only once relations are inlined. Until then a
variable stands for the list, and a call of `MATCH` has both directions: first the equation that builds it, and then the
conditions that take it apart. `orient` keeps the direction that the body needs.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence, Set
from dataclasses import replace

from lemmasql.errors import Span
from lemmasql.syntax.souffle.grounding import grounded
from lemmasql.syntax.souffle.schema import PRIMITIVES, Schema
from lemmasql.syntax.souffle.statements import MATCH, Attribute
from lemmasql.syntax.souffle.traversal import all_names, functor, replace_outermost
from lemmasql.syntax.souffle.value_text import NIL_TEXT, SEPARATOR, brackets, field_text
from lemmasql.syntax.tree import Aggregate, Body, Call, Const, Literal, Not, Or, Rule, Term, Test, Var
from lemmasql.syntax.types import TEXT
from lemmasql.syntax.walk import Node, positive_atoms


class Boxing:
    def __init__(self, schema: Schema, span: Span) -> None:
        self.schema, self.span = schema, span

    def constant(self, text: str) -> Const:
        return Const(text, TEXT, self.span)

    def pack(self, branch: str, fields: Sequence[Attribute], columns: Iterator[Term]) -> Term:
        """The text of a record or branch, whose fields take their values from `columns`."""
        opening, closing = brackets(branch, len(fields))
        texts = [self.text(self.schema.root(field), columns) for field in fields]
        between = [part for text in texts for part in (self.constant(SEPARATOR), text)][1:]
        parts = [self.constant(opening), *between, self.constant(closing)]
        constants = [str(part.value) for part in parts if isinstance(part, Const)]
        if len(constants) == len(parts):
            return self.constant("".join(constants))
        return functor("pack", *parts, span=self.span)

    def text(self, root: str, columns: Iterator[Term]) -> Term:
        if root in PRIMITIVES:
            value = next(columns)
            if isinstance(value, Const):
                return self.constant(field_text(value.value, self.schema.bits))
            return functor("escape" if root == "symbol" else "write_field", value, span=self.span)
        if self.schema.is_boxed(root):
            return next(columns)
        present = next(columns) if self.schema.has_nil else Const(1)
        record = self.pack("", self.schema.definitions[root].fields, columns)
        if isinstance(present, Const):
            return record if present.value else self.constant(NIL_TEXT)
        return functor("write_nil", present, record, span=self.span)

    def unpack(self, branch: str, fields: Sequence[Attribute], text: Term) -> Iterator[Term]:
        """A term for each column of the fields. Of `nil` they give zeros, as a record that is spread out has."""
        opening = brackets(branch, len(fields))[0]
        depths = [self.schema.depth(self.schema.root(field)) for field in fields]
        for position, field in enumerate(fields):
            if pattern := _field_pattern(opening, depths, position):
                part = functor("capture", text, self.constant(pattern), span=self.span)
            else:
                part = functor("nth_field", text, self.constant(opening), Const(position), span=self.span)
            yield from self.columns(self.schema.root(field), part)

    def columns(self, root: str, text: Term) -> Iterator[Term]:
        if root == "symbol":
            yield functor("unescape", text, span=self.span)
        elif root in PRIMITIVES:
            yield functor("parse_field", text, self.schema.zero(root, self.span), span=self.span)
        elif self.schema.is_boxed(root):
            yield text
        else:
            if self.schema.has_nil:
                yield functor("presence", text, span=self.span)
            yield from self.unpack("", self.schema.definitions[root].fields, text)

    def match(self, value: Var, branch: str, fields: Sequence[Attribute], columns: Sequence[Term]) -> Test:
        build = Call("=", (value, self.pack(branch, fields, iter(columns))), span=self.span)
        guard = functor("starts_with", value, self.constant(brackets(branch, len(fields))[0]), span=self.span)
        pairs = zip(columns, self.unpack(branch, fields, value), strict=True)
        return Test(Call(MATCH, (build, guard, *(Call("=", pair, span=self.span) for pair in pairs)), span=self.span))


def _field_pattern(opening: str, depths: Sequence[int | None], wanted: int) -> str | None:
    """A pattern can step over fields of a known depth, from either end. It cannot part two that have none."""
    patterns = [".*" if depth is None else _balanced(depth) for depth in depths]
    patterns[wanted] = f"({patterns[wanted]})"
    start = "(?s)^" + "".join(f"\\{character}" if character in "$[(.?" else character for character in opening)
    if None not in depths[: wanted + 1]:
        return start + SEPARATOR.join(patterns[: wanted + 1]) + r"[,\])]"
    return start + SEPARATOR.join(patterns) + r"[\])]$" if depths.count(None) == 1 else None


def _balanced(depth: int) -> str:
    """Matches one field whose brackets nest at most that deep."""
    group = ""
    for _ in range(depth):
        group = rf"[\[(](?:[^\[\]()]{'|' if group else ''}{group})*[\])]"
    return r"[^,\[\]()]*" + (f"(?:{group})?" if group else "")


def orient(rule: Rule) -> Rule:
    """Replaces each `MATCH` by the literals that build its value or by those that take it apart."""
    known = grounded(rule.body, set())
    head = replace_outermost(rule.head, lambda node: _nested(node, known))
    return Rule(head, _oriented(rule.body, set()), rule.origin)


def _nested(node: Node, known: Set[str]) -> Node | None:
    match node:
        case Aggregate(bodies=(body,)):
            return replace(node, bodies=(_oriented(body, known),))
        case Not(body):
            return replace(node, body=_oriented(body, known))
        case Or(arms):  # What is known outside may rest on what an arm gives, so no arm relies on it.
            return replace(node, arms=tuple(_oriented(arm, set()) for arm in arms))
    return None


def _oriented(body: Body, given: Set[str]) -> Body:
    """Each choice is made with the earlier ones in place, so that two matches never wait for each other."""
    done: list[Literal] = []
    for position, literal in enumerate(body):
        match literal:
            case Test(Call(function, (Call(_, (value, built)) as build, *conditions))) if function == MATCH:
                others = (*done, *body[position + 1 :])
                known = grounded(others, given)
                is_read = all_names(value) <= all_names(*positive_atoms(others))
                if all_names(built) <= known and not is_read:
                    done.append(Test(build))
                else:
                    done += map(Test, conditions if all_names(value) <= known else (build, *conditions))
            case _:
                done.append(literal)
    known = grounded(tuple(done), given)
    return replace_outermost(tuple(done), lambda node: _nested(node, known))
