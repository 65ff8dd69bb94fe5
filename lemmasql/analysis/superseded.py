"""In a cycle with an aggregate, plain relations end as the final values give them."""

from __future__ import annotations

from dataclasses import replace

from lemmasql.analysis.logic import Logic, Relation
from lemmasql.analysis.monotony import check_monotony
from lemmasql.analysis.strata import Stratum, stratify
from lemmasql.errors import Diagnostic, RuleError
from lemmasql.syntax.names import Role, invent
from lemmasql.syntax.walk import rename_relations


def _holders(stratum: Stratum) -> list[Relation]:
    """The plain relations through which improving values pass."""
    moving = {name for name, _ in check_monotony(stratum).moving}
    return [relation for relation in stratum.relations if relation.name in moving and not relation.folds]


def refuse_order_dependence(logic: Logic) -> None:
    """Soufflé leaves superseded values in such a relation, and which ones depends on its order of evaluation."""
    strata = stratify(logic)
    observed = {*logic.goals, *(name for stratum in strata for name in stratum.reads)}
    for relation in (holder for stratum in strata for holder in _holders(stratum) if holder.name in observed):
        message = f"reading `{relation.name}`, which holds values that subsumption later removes, is not supported"
        raise RuleError(Diagnostic("unsupported", message, relation.span, "derive it again after the recursion"))


def drop_superseded_rows(logic: Logic) -> Logic:
    """The cycle runs on drafts, which keep superseded rows. Each plain relation follows from the cycle's result."""
    for stratum in stratify(logic):
        if stratum.has_running_totals:
            from lemmasql.analysis.recursive_totals import lower_totals

            logic = lower_totals(logic, stratum)
        elif _holders(stratum):
            drafts = {
                relation.name: invent(relation.name, Role.DRAFT) for relation in stratum.relations if not relation.folds
            }
            logic = logic.with_relations(
                replace(
                    relation,
                    name=drafts.get(relation.name, relation.name),
                    rules=rename_relations(relation.rules, drafts),
                )
                for relation in stratum.relations
            )
    return logic
