"""`sum` and `count` in recursion, where they have one meaning.

Both cases run on drafts, in which a total only ever has terms added to it: each term is a row of a plain relation,
and so arrives once. The user's own relations then follow from the finished drafts by the user's own rules.
"""

from __future__ import annotations

from dataclasses import replace

from lemmasql.analysis.logic import Logic
from lemmasql.analysis.recursive_totals.drafts import Drafts
from lemmasql.analysis.recursive_totals.rollups import RollUp
from lemmasql.analysis.recursive_totals.thresholds import lower_thresholds, under_thresholds
from lemmasql.analysis.strata import Stratum
from lemmasql.syntax.names import Role, invent
from lemmasql.syntax.walk import rename_relations


def lower_totals(logic: Logic, stratum: Stratum) -> Logic:
    drafts = {name: invent(name, Role.DRAFT) for name in stratum.names}
    result = Drafts(logic)
    if monotony := under_thresholds(stratum):
        lower_thresholds(stratum, drafts, monotony, result)
    else:
        RollUp(stratum, drafts, result).lower()
    totals = {relation.name: drafts[relation.name] for relation in stratum.relations if relation.folds}
    result.add(*(relation.with_rules(rename_relations(relation.rules, totals)) for relation in stratum.relations))
    return replace(logic, relations=result.relations, checks=(*result.checks, *logic.checks))
