"""`sum` and `count` in recursion, in the two cases where they have one meaning.

A recursion can keep a running total only by adding to it, so each term must arrive exactly once. We therefore copy the
cycle to hidden drafts, and give each total a relation of its terms: a row for each solution, with all that tells it
from the others. That relation is a set, so no term comes twice. When the drafts are finished, the user's own relations
follow from them by the user's own rules, with no recursion through a total.

A threshold only tests its totals from below, and has no negative terms:

    held(Company, sum(Percent)) :- blocked(Owner), owns(Owner, Company, Percent).
    blocked(Company) :- held(Company, Total), Total >= 50.

If ann owns 30 of cobalt and bo owns 25, the draft of `held` is 30 once ann is blocked and 55 once bo is too. A partial
total does no harm, since a test that it passes stays passed. See `thresholds`.

A roll-up feeds totals into totals, so no partial total may be read:

    cost(Item, sum(Number * Cost)) :- part(Item, Part, Number), cost(Part, Cost).

Which rows exist does not depend on the costs. So we first run the rules without them, and count the terms of each row.
If a frame has two parts, its cost is released when two terms have arrived. A row that is never released waits on
itself, which is a fault that names the cycle. See `rollups`.
"""

from __future__ import annotations

from dataclasses import replace

from lemmasql.analysis.logic import Logic
from lemmasql.analysis.recursive_totals.drafts import Drafts
from lemmasql.analysis.recursive_totals.rollups import RollUp, decisions_by_totals, without_null_terms
from lemmasql.analysis.recursive_totals.thresholds import lower_thresholds, under_thresholds
from lemmasql.analysis.strata import Stratum
from lemmasql.errors import Diagnostic
from lemmasql.syntax.names import Role, invent
from lemmasql.syntax.walk import rename_relations


def ambiguous_totals(stratum: Stratum) -> list[Diagnostic]:
    return [] if under_thresholds(stratum) else list(decisions_by_totals(stratum))


def lower_totals(logic: Logic, stratum: Stratum) -> Logic:
    drafts = {name: invent(name, Role.DRAFT) for name in stratum.names}
    result = Drafts(logic)
    if monotony := under_thresholds(stratum):
        lower_thresholds(stratum, drafts, monotony, result)
    else:
        RollUp(without_null_terms(stratum), drafts, result).lower()
    totals = {relation.name: drafts[relation.name] for relation in stratum.relations if relation.folds}
    for relation in stratum.relations:
        rules = (replace(rule, body=rename_relations(rule.body, totals)) for rule in relation.rules)
        result.put(relation.with_rules(rules))
    return result.finish()
