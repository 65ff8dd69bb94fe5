"""Refuses the recursions that have no one meaning, and rewrites those through an aggregate that have."""

from __future__ import annotations

from dataclasses import replace

from lemmasql.analysis.logic import Logic, Relation
from lemmasql.analysis.monotony import check_monotony
from lemmasql.analysis.strata import Stratum, cycles_of, stratify
from lemmasql.analysis.validity import timeline_cycles
from lemmasql.errors import Diagnostic, RuleError
from lemmasql.syntax.names import Role, invent
from lemmasql.syntax.walk import rename_relations


def check_recursion(logic: Logic, problems: list[Diagnostic]) -> Logic:
    strata = stratify(logic)
    observed = {*logic.goals, *(name for stratum in strata for name in stratum.reads)}
    for stratum in (stratum for stratum in strata if stratum.is_recursive):
        cycles = [*cycles_of(stratum), *timeline_cycles(stratum)]
        problems += cycles
        if cycles or any(relation.faulty for relation in stratum.relations):
            continue
        if stratum.has_running_totals:
            from lemmasql.analysis.recursive_totals import ambiguous_totals

            problems += ambiguous_totals(stratum)
        try:
            holders = _holders(stratum)
        except RuleError as error:
            problems += error.diagnostics
            continue
        # Soufflé leaves superseded values in such a relation, and which ones depends on its order of evaluation.
        for holder in (holder for holder in holders if logic.dialect == "souffle" and holder.name in observed):
            message = f"reading `{holder.name}`, which holds values that subsumption later removes, is not supported"
            problems.append(Diagnostic("unsupported", message, holder.span, "derive it again after the recursion"))
    return logic


def _holders(stratum: Stratum) -> list[Relation]:
    """The relations without an aggregate through which improving values pass."""
    moving = {name for name, _ in check_monotony(stratum).moving}
    return [relation for relation in stratum.relations if relation.name in moving and not relation.folds]


def lower_recursive_aggregates(logic: Logic) -> Logic:
    """A relation without an aggregate never loses a row, so inside a cycle with `min` it would keep every value that
    was once the best. The cycle therefore runs on a draft of it, and the relation itself follows from the final values.

    >>> after(lower_recursive_aggregates, '''
    ...     road(a, b, 7e0). far(a, 0e0). far(Y, min(D)) :- via(Y, D). via(Y, D) :- far(X, C), road(X, Y, K), D = C + K.
    ... ''')
    far(Y, min(D)) :- via#draft(Y, D).
    via#draft(Y, D) :- far(X, C), road(X, Y, K), D = C + K.
    """
    for stratum in stratify(logic):
        if stratum.has_running_totals:
            from lemmasql.analysis.recursive_totals import lower_totals

            logic = lower_totals(logic, stratum)
        elif stratum.is_recursive and _holders(stratum):
            drafts = {member.name: invent(member.name, Role.DRAFT) for member in stratum.relations if not member.folds}
            logic = logic.with_relations(
                replace(member, name=drafts.get(member.name, member.name), rules=rename_relations(member.rules, drafts))
                for member in stratum.relations
            )
    return logic
