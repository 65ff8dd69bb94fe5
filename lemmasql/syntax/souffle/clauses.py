"""Reads clauses, and splits each into ones with one head and no disjunction, as Soufflé does before it checks them."""

from __future__ import annotations

import re
from itertools import chain, count, product
from math import prod
from typing import Any

from lemmasql.errors import RuleError, Span, raise_any
from lemmasql.syntax.lalr import Token, Tree
from lemmasql.syntax.names import invent
from lemmasql.syntax.souffle.problems import invalid, unsupported
from lemmasql.syntax.souffle.source import Text, join
from lemmasql.syntax.souffle.statements import BRANCH, CAST, NIL, RECORD, USER_CALL, Clause
from lemmasql.syntax.souffle.traversal import is_wildcard
from lemmasql.syntax.souffle.value_text import LONGEST_NUMBER
from lemmasql.syntax.tree import Aggregate, Atom, Body, Call, Const, Literal, Not, Term, Test, Var
from lemmasql.syntax.types import FLOAT32, TEXT, UINT32
from lemmasql.syntax.walk import transform

DEEPEST_NESTING = 100
MOST_ALTERNATIVES = 1024
OPERATORS = {"+": "add", "-": "sub", "*": "mul", "/": "div", "%": "mod", "^": "pow"}
OPPOSITES = {"=": "!=", "!=": "=", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}
ESCAPES = dict(zip("\"'\\abfnrtv", "\"'\\\a\b\f\n\r\t\v", strict=True))
UNSUPPORTED_TERMS = {
    "recursive_iteration_cnt": ("`recursive_iteration_cnt()`", "carry the depth in a column"),
    "user_aggregate": ("a user-defined aggregate", "compute the values beforehand and read them with `.input`"),
}


class ClauseReader:
    """Each `node` is a `Tree` or a `Token`."""

    def __init__(self, text: Text) -> None:
        self.text = text
        self.wildcards = count(1)

    def span(self, node: Any) -> Span:
        first = last = node
        while not isinstance(first, Token):
            first = first.children[0]
        while not isinstance(last, Token):
            last = last.children[-1]
        return self.text.span(first.start, last.end)

    def name(self, node: Any) -> str:
        return "".join(node.children)

    def string(self, token: Token) -> str:
        def unescape(escape: re.Match[str]) -> str:
            if escape[1] not in ESCAPES:
                raise invalid(
                    "syntax", f"unknown escape `{escape[0]}`", self.span(token), "write a backslash as `\\\\`"
                )
            return ESCAPES[escape[1]]

        return re.sub(r"\\(.)", unescape, token[1:-1]) if "\\" in token else token[1:-1]

    def clauses(self, node: Any) -> list[Clause]:
        try:
            return self.split(node)
        except RuleError:  # someone who ports a program wants to hear of all that is unsupported at once
            refusals = (self.refusal(part) for part in node.parts() if isinstance(part, Tree))
            raise_any([refusal.diagnostics[0] for refusal in refusals if refusal])
            raise

    def refusal(self, node: Tree) -> RuleError | None:
        feature = UNSUPPORTED_TERMS.get(node.children[0] if node.data == "call" else node.data)
        return unsupported(feature[0], self.span(node), feature[1]) if feature else None

    def split(self, node: Any) -> list[Clause]:
        parts = list(node.children)
        if not isinstance(parts[-1], Token):
            self.check_plan(parts.pop())
        span = join(self.span(parts[0]), self.span(parts.pop()))
        bodies = self.alternatives(parts.pop(), False, 0) if len(parts) > 1 else [()]
        heads = [self.atom(part, 0) for part in parts]
        if node.data == "subsumption":
            return [Clause(heads[0], (*heads, *body), span, subsumptive=True) for body in bodies]
        return [Clause(head, body, span) for head in heads for body in bodies]

    def check_plan(self, plan: Any) -> None:
        """A plan changes no answer, so it need only be well formed."""
        for order in plan.children:
            version, *atoms = (self.integer(token) for token in order.children)
            if sorted(atoms) != list(range(1, len(atoms) + 1)) or version >= max(1, len(atoms)):
                remedy = "list each atom's position once, in a version numbered below the count of atoms"
                raise invalid("plan", "this is not an order of the clause's atoms", self.span(order), remedy)

    def alternatives(self, node: Any, negated: bool, depth: int) -> list[Body]:
        """The disjunctive normal form of a body, or of its negation."""
        self.limit_nesting(node, depth)
        if node.data == "negation":
            return self.alternatives(node.children[1], not negated, depth + 1)
        if node.data not in ("conjunction", "disjunction"):
            return [(self.literal(node, negated, depth),)]
        parts = [self.alternatives(part, negated, depth + 1) for part in node.children]
        if (node.data == "disjunction") != negated:
            return list(chain(*parts))
        if prod(map(len, parts)) > MOST_ALTERNATIVES:
            remedy = "move some of its disjunctions to relations of their own"
            raise unsupported(f"a body with over {MOST_ALTERNATIVES:,} alternatives", self.span(node), remedy)
        return [tuple(chain(*choice)) for choice in product(*parts)]

    def literal(self, node: Any, negated: bool, depth: int) -> Literal:
        if node.data == "atom":
            atom = self.atom(node, depth)
            return Not((atom,), atom.span) if negated else atom
        span = self.span(node)
        match node.data, node.children:
            case "comparison", [left, operator, right]:
                sides = self.term(left, depth), self.term(right, depth)
                return Test(Call(OPPOSITES[operator] if negated else str(operator), sides, span=span))
            case "text_test", [function, _, terms, _]:
                return Test(Call(f"not_{function}" if negated else str(function), self.terms(terms, depth), span=span))
        zero, is_true = Const(0, span=span), node.children[0] == "true"
        return Test(Call("=" if is_true != negated else "!=", (zero, zero), span=span))

    def atom(self, node: Any, depth: int) -> Atom:
        name, _, terms, _ = node.children
        return Atom(self.name(name), self.terms(terms, depth), span=self.span(node))

    def terms(self, node: Any, depth: int) -> tuple[Term, ...]:
        return tuple([self.term(child, depth) for child in node.children])

    def term(self, node: Any, depth: int) -> Term:
        if isinstance(node, Token):
            return self.leaf(node)
        self.limit_nesting(node, depth)
        span, depth = self.span(node), depth + 1
        if refusal := self.refusal(node):
            raise refusal
        match node.data, node.children:
            case "infix", [left, operator, right]:
                sides = self.term(left, depth), self.term(right, depth)
                return Call(OPERATORS.get(operator, str(operator)), sides, span=span)
            case "prefix", [operator, operand]:
                return _prefixed(str(operator), self.term(operand, depth), span)
            case "record", [_, terms, _]:
                return Call(RECORD, self.terms(terms, depth), span=span)
            case "branch", [_, name, _, terms, _]:
                return Call(
                    BRANCH, (Const(self.name(name), span=self.span(name)), *self.terms(terms, depth)), span=span
                )
            case "user_call", [_, name, _, terms, _]:
                return Call(USER_CALL, (Const(str(name), span=self.span(name)), *self.terms(terms, depth)), span=span)
            case "cast", [_, _, value, _, name, _]:
                return Call(CAST, (self.term(value, depth), Const(self.name(name), span=self.span(name))), span=span)
            case "call", [function, _, terms, _]:
                return Call(str(function), self.terms(terms, depth), span=span)
            case "counter", _:
                return Call("autoinc", (), span=span)
            case "extreme", [function, _, first, _, rest, _]:
                return Call(str(function), (self.term(first, depth), *self.terms(rest, depth)), span=span)
        return self.aggregate(node, depth)

    def aggregate(self, node: Any, depth: int) -> Aggregate:
        function, *rest = node.children
        target = () if function == "count" else (self.term(rest[0], depth),)
        body, *others = self.alternatives(rest[-2] if isinstance(rest[-1], Token) else rest[-1], False, depth)
        if others:
            raise unsupported("a disjunction in an aggregate", self.span(node), "move it to a relation of its own")
        # Soufflé drops a repeated literal, which decides whether it counts each `_`.
        distinct = {transform(literal, lambda part: None if is_wildcard(part) else part): literal for literal in body}
        return Aggregate(str(function), target, (tuple(distinct.values()),), span=self.span(node))

    def leaf(self, token: Token) -> Term:
        span = self.text.span(token.start, token.end)
        match token.type:
            case "IDENT" if token == "__LINE__":
                return Const(span.line, span=span)
            case "IDENT" if token == "__FILE__":
                return Const(span.document.name, TEXT, span)
            case "IDENT":
                return Var(str(token), span=span)
            case "WILDCARD":
                return Var(invent("_", label=next(self.wildcards)), span=span)
            case "STRING":
                return Const(self.string(token), TEXT, span)
            case "NIL":
                return Call(NIL, (), span=span)
            case "FLOAT":
                return Const(float(token), FLOAT32, span)
            case "UNSIGNED":
                return Const(self.integer(token), UINT32, span)
            case "ADDRESS":
                return Const(_address(token, span), span=span)
        return Const(self.integer(token), span=span)

    def integer(self, token: Token) -> int:
        digits = token.removesuffix("u")
        if len(digits) > LONGEST_NUMBER:
            raise invalid("range", "this number is too long", self.span(token), "numbers have 32 or 64 bits")
        return int(digits, 10 if digits.isdigit() else 0)

    def limit_nesting(self, node: Any, depth: int) -> None:
        if depth > DEEPEST_NESTING:
            raise unsupported(f"nesting over {DEEPEST_NESTING} deep", self.span(node), "split it over several rules")


def _prefixed(operator: str, operand: Term, span: Span) -> Term:
    match operator, operand:
        case "-", Const(int(value) | float(value)) if value >= 0:
            return Const(-value, operand.type, span)
    return Call("neg" if operator == "-" else operator, (operand,), span=span)


def _address(text: str, span: Span) -> int:
    """`10.0.0.1` is the number with those four bytes."""
    parts = [int(part.lstrip("0")[:4] or 0) for part in text.split(".")]
    if max(parts) > 255:
        raise invalid("range", "this IPv4 address is out of range", span, "each part is at most 255")
    return int.from_bytes(parts, signed=True)
