"""Totals of non-negative terms that are only tested from below, as in ownership of 50% or more."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from lemmasql.analysis.logic import Relation
from lemmasql.analysis.monotony import NEGATIVE_TERM, Monotony, follow_trends
from lemmasql.analysis.recursive_totals.drafts import Drafts, contributing, dependent_variables, running
from lemmasql.analysis.strata import TOTALS, Stratum
from lemmasql.analysis.terms import call
from lemmasql.errors import RuleError
from lemmasql.syntax import types
from lemmasql.syntax.names import Role, invent, role_of
from lemmasql.syntax.tree import Atom, Body, Const, Rule, Term, Test
from lemmasql.syntax.walk import ordered_variables, positive_atoms, rename_relations, variables


def under_thresholds(stratum: Stratum) -> Monotony | None:
    """Whether the totals are tested, can only pass more tests as they grow, and feed no other total."""
    try:
        monotony = follow_trends(stratum)
    except RuleError:
        return None
    folded = {relation.name for relation in stratum.relations if relation.folds}
    holders = {name for name, _ in monotony.moving if name not in folded and role_of(name) is not Role.SOLUTIONS}
    is_tested = False
    for relation in stratum.relations:
        for rule in relation.rules:
            dependent = dependent_variables(rule, monotony.moving)
            is_tested |= any(isinstance(literal, Test) and dependent & variables(literal) for literal in rule.body)
            is_fed = dependent & variables(rule.head) or holders & {atom.relation for atom in positive_atoms(rule.body)}
            if is_fed and _is_total(relation):
                return None
    return monotony if is_tested else None


def _is_total(relation: Relation) -> bool:
    return not TOTALS.isdisjoint(relation.folds.values())


def lower_thresholds(stratum: Stratum, drafts: Mapping[str, str], monotony: Monotony, result: Drafts) -> None:
    for relation in stratum.relations:
        draft = replace(relation, name=drafts[relation.name], rules=rename_relations(relation.rules, drafts))
        if _is_total(relation):
            ignored = [dependent_variables(rule, monotony.moving) for rule in relation.rules]
            terms = result.terms(
                invent(draft.name, Role.TERMS), [contributing(rule, relation) for rule in draft.rules], ignored
            )
            draft = draft.with_rules(_adding_up(draft, terms))
            for position in (position for position, function in relation.folds.items() if function == "sum"):
                shown = [terms.args[n] for n in (*relation.keys, position)]
                _refuse_negative(terms.args[position], shown, (terms,), relation.rules[-1], result)
        result.put(draft)
    for rule, factor in monotony.factors:
        _refuse_negative(factor, [factor], rename_relations(rule.body, drafts), rule, result)


def _adding_up(draft: Relation, terms: Atom) -> Iterator[Rule]:
    folds, origin = draft.folds, draft.rules[-1].origin
    head = (running(folds[n], arg) if n in folds else arg for n, arg in enumerate(terms.args[: len(draft.columns)]))
    yield Rule(Atom(draft.name, tuple(head)), (terms,), origin)
    if draft.always_has_a_row:
        starts = (Const(0 if folds[n] in TOTALS else None, column.type) for n, column in enumerate(draft.columns))
        yield Rule(Atom(draft.name, tuple(starts)), (), origin)


def _refuse_negative(term: Term, shown: Sequence[Term], body: Body, rule: Rule, result: Drafts) -> None:
    """On the drafts, as a negative term can undo the very row that brought it in."""
    is_negative = Test(call("<", term, Const(0, types.INT)))
    result.add(rule, NEGATIVE_TERM, ordered_variables(tuple(shown)), (*body, is_negative), rule.head.span)
