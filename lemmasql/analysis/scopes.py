"""Which variables of a rule are the same, and which of them a body gives values to."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Set
from typing import Any

from lemmasql.analysis.matching import find_match, pattern_variables
from lemmasql.errors import Diagnostic
from lemmasql.syntax.names import Invented, Role
from lemmasql.syntax.show import show
from lemmasql.syntax.tree import Atom, Bind, Body, Call, Const, Literal, Or, Rule, Term, Test, Var
from lemmasql.syntax.walk import (
    Node,
    branches,
    children,
    fresh,
    is_subquery,
    map_children,
    occurrences,
    variables,
)


class Local(Invented):
    """The name of a variable that belongs to a negation or aggregate. Its `level` says how deeply that is nested."""

    level: int


def _local(var: Var, level: int) -> Local:
    name = Local(fresh(var.name).name)
    name.parent, name.role, name.level = var.name, Role.PART, level
    return name


def separate_locals(rule: Rule) -> Rule:
    """Give the local variables of each negation and aggregate names of their own, which say how deep they are."""
    if not any(map(is_subquery, branches(rule))):
        return rule

    def rename(node: Node, names: dict[Var, str], level: int) -> Any:
        if isinstance(node, Var):
            return Var(names[node], span=node.span)
        if is_subquery(node):
            level += 1
            own = {var: _local(var, level) for var in variables(children(node), False)}
            names = own | names
        return map_children(node, lambda child: rename(child, names, level))

    renamed: Rule = rename(rule, {var: var.name for var in variables(rule, subqueries=False)}, 0)
    return renamed


def needs(node: Node, level: int = 0) -> set[Var]:
    """The variables of a node at this level of nesting, less those local to its own subqueries."""
    return {var for var in occurrences(node) if not isinstance(var.name, Local) or var.name.level <= level}


def bindings(literal: Literal, bound: Set[Var], level: int) -> Iterator[Bind]:
    """The way to read an `=` or `in` as giving a variable its value, if there is one."""
    match literal:
        case Test(Call("=" | "in" as operator, (left, right))):
            for target, source in [(left, right), (right, left)] if operator == "=" else [(left, right)]:
                if isinstance(target, Var) and target not in bound and needs(source, level) <= bound:
                    yield Bind(target, source, each=operator == "in")


def match_in(literal: Literal, bound: Set[Var], level: int) -> tuple[Call, Term] | None:
    return find_match(literal, lambda term: needs(term, level) <= bound)


def preference(bind: Bind) -> tuple[bool, bool, bool, str]:
    """A single value before a whole range, and either before `= null`, which may be meant as a test.

    The text settles ties, so that the order of the body does not.
    """
    is_null = isinstance(bind.term, Const) and bind.term.value is None
    return is_null, bind.each, isinstance(bind.term, Call), show(bind)


def bound_by(body: Body, outer: Set[Var] = frozenset(), level: int = 0) -> set[Var]:
    """The variables that have a value in every solution of a body as written."""
    args = (arg for item in body if isinstance(item, Atom) for arg in item.args)
    bound = {*outer, *(var for arg in args for var in pattern_variables(arg))}
    while True:
        before = len(bound)
        for literal in body:
            if isinstance(literal, Or):
                bound |= set.intersection(*(bound_by(arm, bound, level) for arm in literal.arms))
            bound |= {bind.var for bind in bindings(literal, bound, level)}
            if found := match_in(literal, bound, level):
                bound.update(pattern_variables(found[0]))
        if len(bound) == before:
            return bound


def warn_of_singletons(rule: Rule) -> Iterator[Diagnostic]:
    """Takes a rule whose locals are separate."""
    for var, uses in Counter(occurrences(rule)).items():
        if uses == 1 and var.span.text[:1].isupper():
            remedy = "check its spelling, or write `_` if any value will do"
            yield Diagnostic("singleton", f"`{var.span.text}` is used only once", var.span, remedy, severity="warning")
