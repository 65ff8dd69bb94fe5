"""The fact that a question is about. A variable or `_` in it stands for any value."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from lemmasql.analysis.conversions import convert_value, fits
from lemmasql.analysis.logic import Logic, Relation
from lemmasql.analysis.names import resolve_names
from lemmasql.errors import NOWHERE, Diagnostic, RuleError, did_you_mean, raise_any
from lemmasql.explain.wording import row_text
from lemmasql.sql import text
from lemmasql.syntax.names import Role, role_of
from lemmasql.syntax.parse import parse_goal
from lemmasql.syntax.show import show_value
from lemmasql.syntax.structures import as_constant
from lemmasql.syntax.tree import Atom, Const, Declaration, Program, Rule, Term, Value, Var
from lemmasql.syntax.types import Type, is_structured
from lemmasql.syntax.walk import atoms


class Pattern(NamedTuple):
    """By position, `given` has values, and `repeated` has the variables with no value that stand in several columns."""

    relation: Relation
    given: Mapping[int, Value]
    repeated: Mapping[int, str] = {}

    def __str__(self) -> str:
        return row_text(self.relation.name, len(self.relation.columns), self.given, self.repeated)

    @property
    def equal_pairs(self) -> list[tuple[int, int]]:
        names = self.repeated
        return [(left, right) for left, right in combinations(names, 2) if names[left] == names[right]]

    def without(self, positions: Container[int]) -> Pattern:
        given = {position: value for position, value in self.given.items() if position not in positions}
        return Pattern(self.relation, given, {n: name for n, name in self.repeated.items() if n not in positions})

    def sql(self, position: int) -> str:
        return f"{_literal(self.given[position])}::{text.type_name(self.relation.columns[position].type)}"

    def condition(self, columns: Sequence[str]) -> str:
        """The SQL that tests whether a row with these columns matches."""
        tests = [
            f"{columns[n]} {'IS NULL' if value is None else f'= {self.sql(n)}'}" for n, value in self.given.items()
        ]
        tests += [f"{columns[left]} = {columns[right]}" for left, right in self.equal_pairs]
        return " AND ".join(tests) or "true"


def _literal(value: Value | list[Value]) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    return "NULL" if value is None else f"({text.string(text.plain(value))})"


def read_pattern(fact: str, logic: Logic, whole: bool = False) -> Pattern:
    """With `whole`, a bare name stands for all the rows of its relation."""
    if not isinstance(fact, str):
        raise RuleError(Diagnostic("bad-goal", "a fact must be a text", help='write it as in "path(1, 2)"'))
    relations = {name: relation for name, relation in logic.relations.items() if not relation.hidden}
    atom = _parse(fact)
    if not (relation := relations.get(atom.relation)):
        known = ", ".join(list(relations)[:30]) or "none"
        remedy = did_you_mean(atom.relation, relations, f"the relations are: {known}")
        raise RuleError(Diagnostic("unknown-relation", f"there is no relation `{atom.relation}`", atom.span, remedy))
    if whole and not atom.args:
        return Pattern(relation, {})
    problems: list[Diagnostic] = []
    declared = Declaration(relation.name, relation.columns, span=relation.span)
    resolved = resolve_names(Program((Rule(Atom("#", ()), (atom,)),), (declared,)), {}, problems)
    raise_any(problems)
    atom = atoms(resolved.relations["#"].rules[0].body)[0]
    for arg in (arg for arg in atom.args if isinstance(arg, Var) and atom.args.count(arg) > 1):
        remedy = "give its value, or use `query`"
        raise RuleError(Diagnostic("not-a-fact", f"`{arg.name}` is used twice", arg.span, remedy))
    terms = {position: arg for position, arg in enumerate(atom.args) if not isinstance(arg, Var)}
    return Pattern(relation, {n: _value(term, relation.columns[n].type, relation, n) for n, term in terms.items()})


def _parse(fact: str) -> Atom:
    body, span = parse_goal(fact)
    match body:
        case (Atom() as atom, *_) if role_of(atom.relation) is Role.TIMELINE:
            message, remedy = "a fact is explained at one instant", "leave out the time, and give it with --as-of"
            raise RuleError(Diagnostic("not-a-fact", message, span, remedy))
        case (Atom() as atom,):
            return atom
    raise RuleError(Diagnostic("not-a-fact", "this is not one fact", span, "write one, as in `path(1, 2)`"))


def _value(term: Term, type: Type, relation: Relation, position: int) -> Value:
    match as_constant(term, any_case=is_structured(type)):
        case Const(value) if fits(value, type):
            return convert_value(value, type)
        case Const(value):
            column = f"column `{relation.columns[position].name}` of `{relation.name}`"
            remedy = "put text in quotes" if type.kind == "text" else "check the order of the values, and their digits"
            message = f"{column} is {type}, which {show_value(value)} is not"
            raise RuleError(Diagnostic("type", message, term.span, remedy))
    span = term.span if term.span.text else NOWHERE
    raise RuleError(Diagnostic("not-a-fact", "this is not a value", span, "give a plain value, or `_` for any"))
