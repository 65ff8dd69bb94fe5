"""Guards totals against rows that were merged before they could be counted."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from lemmasql.analysis.logic import IDEMPOTENT, Check, Logic, Relation, relation_of
from lemmasql.analysis.strata import stratify
from lemmasql.analysis.terms import call
from lemmasql.syntax import types
from lemmasql.syntax.names import Role, invent, role_of, written
from lemmasql.syntax.tree import Aggregate, Atom, Bind, Body, Column, Const, Origin, Rule, Test, Var
from lemmasql.syntax.walk import OURS, bound_variables, fresh, positive_atoms, variables, walk


def guard_totals(logic: Logic) -> Logic:
    """A repeated row of a source that a total reads is refused, and a merged row that a sum reads is reported.

    A relation is a set, so below two payments of 20 are one row of `paid`, and the sum is probably not what was meant.

    >>> after(guard_totals, "pay(1, 20). pay(2, 20). paid(A) :- pay(_, A). total(sum(A)) :- paid(A).")
    paid#merged#counts(A, count()) :- pay(_, A).
    paid#merged(A, Solutions) :- paid#merged#counts(A, Solutions), Solutions > 1.
    """
    if logic.dialect == "souffle":
        return logic
    relations, checks = dict(logic.relations), []
    recursive = {name for stratum in stratify(logic) if stratum.is_recursive for name in stratum.names}
    summed: dict[str, Aggregate] = {}
    for total, body in _totals(logic):
        amounts = _sources_of(variables(total.args), body) if total.function == "sum" else set()
        for atom in positive_atoms(body):
            for relation in _behind(logic.relations[atom.relation], logic):
                if relation.input and not relation.input.distinct:
                    relations[relation.name] = replace(relation, repeats="refuse")
                if amounts & variables(atom) and relation.name not in recursive and not relation.folds:
                    summed.setdefault(relation.name, total)
    for name, total in summed.items():
        for arms in _may_merge(logic.relations[name]):
            counts, merged = _merged_rows(logic.relations[name], arms, invent(name, Role.CHECK, "merged", relations))
            relations |= {counts.name: counts, merged.name: merged}
            checks.append(Check("merged", merged.name, arms[0].origin, total.span))
    return replace(logic, relations=relations, checks=(*logic.checks, *checks))


def _totals(logic: Logic) -> Iterator[tuple[Aggregate, Body]]:
    for relation in logic.relations.values():
        for rule in relation.rules:
            for node in walk(rule):
                if isinstance(node, Aggregate) and node.function not in IDEMPOTENT:
                    yield from ((node, body) for body in node.bodies or [rule.body])


def _sources_of(wanted: set[Var], body: Body) -> set[Var]:
    for literal in reversed(body):
        if isinstance(literal, Bind) and literal.var in wanted:
            wanted |= variables(literal.term)
    return wanted


def _behind(relation: Relation, logic: Logic) -> Iterable[Relation]:
    """The relation, and those whose rows reach it only through hidden relations."""
    found, pending = {relation.name: relation}, [relation]
    while pending:
        current = pending.pop()
        for atom in (atom for rule in current.rules for atom in positive_atoms(rule.body)):
            if atom.relation not in found and (current.hidden or role_of(atom.relation) is Role.BASE):
                pending.append(found.setdefault(atom.relation, logic.relations[atom.relation]))
    return found.values()


def _may_merge(relation: Relation) -> Iterator[list[Rule]]:
    """Groups of arms of one written rule. The arms of a group differ in their variables, so share no solution."""
    groups: dict[tuple[Origin, int], list[Rule]] = defaultdict(list)
    seen: Counter[tuple[Origin, frozenset[Var]]] = Counter()
    for rule in relation.rules if not relation.hidden else ():
        shape = rule.origin, _dropped(rule)
        groups[rule.origin, seen[shape]].append(rule)
        seen[shape] += 1
    return (arms for arms in groups.values() if any(map(_dropped, arms)))


def _dropped(rule: Rule) -> frozenset[Var]:
    """The user's variables that the head leaves out."""
    return frozenset(var for var in bound_variables(rule.body) if written(var.name) != OURS) - variables(rule.head)


def _merged_rows(relation: Relation, arms: list[Rule], name: str) -> tuple[Relation, Relation]:
    tally = Aggregate("count", (), type=types.INT)
    rules = tuple(
        Rule(Atom(invent(name, label="counts"), (*arm.head.args, tally)), arm.body, arm.origin) for arm in arms
    )
    counts = Relation(invent(name, label="counts"), (*relation.columns, Column("count", types.INT)), rules)
    row = (*(fresh(column.name, column.type) for column in counts.columns[:-1]), fresh("Solutions", types.INT))
    several = Test(call(">", row[-1], Const(1, types.INT)))
    return counts, relation_of(Rule(Atom(name, row), (Atom(counts.name, row), several), arms[0].origin))
