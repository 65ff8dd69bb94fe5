"""Guards totals against rows that were merged before they could be counted."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from lemmasql.analysis.logic import IDEMPOTENT, Check, Logic, Relation, relation_of, unused_name
from lemmasql.analysis.strata import stratify
from lemmasql.analysis.terms import call
from lemmasql.syntax import types
from lemmasql.syntax.tree import Aggregate, Atom, Bind, Body, Const, Rule, Test, Var
from lemmasql.syntax.walk import bound_variables, fresh, positive_atoms, variables, walk


def guard_totals(logic: Logic) -> Logic:
    """A repeated row of a source that a total reads is refused, and a merged row that a sum reads is reported."""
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
        for rule in logic.relations[name].rules:
            if not logic.relations[name].hidden and set(bound_variables(rule.body)) - variables(rule.head):
                counts, merged = _merged_rows(rule, unused_name(f"{name}#merged", relations))
                relations |= {counts.name: counts, merged.name: merged}
                checks.append(Check("merged", merged.name, rule.origin, total.span))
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
    """The relation, and those whose rows reach it only through relations of ours."""
    found, pending = {relation.name: relation}, [relation]
    while pending:
        current = pending.pop()
        for atom in (atom for rule in current.rules for atom in positive_atoms(rule.body)):
            if atom.relation not in found and (current.hidden or atom.relation == f"{current.name}#base"):
                pending.append(found.setdefault(atom.relation, logic.relations[atom.relation]))
    return found.values()


def _merged_rows(rule: Rule, name: str) -> tuple[Relation, Relation]:
    tally = Aggregate("count", (), type=types.INT)
    counts = relation_of(Rule(Atom(f"{name}#counts", (*rule.head.args, tally)), rule.body, rule.origin))
    row = (*(fresh(column.name, column.type) for column in counts.columns[:-1]), fresh("Solutions", types.INT))
    several = Test(call(">", row[-1], Const(1, types.INT)))
    return counts, relation_of(Rule(Atom(name, row), (Atom(counts.name, row), several), rule.origin))
