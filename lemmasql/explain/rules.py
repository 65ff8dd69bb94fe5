"""The rules that proofs are searched on: the user's own, but for the rewrites on which a store's ranks depend.

Splitting a body or hoisting a subquery leaves a row ranked above the premises of the whole rule, so those are not here.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import replace
from datetime import datetime

from lemmasql.analysis.logic import Logic, Relation
from lemmasql.analysis.strata import Stratum, stratify
from lemmasql.analysis.validity import speaks_of_time, temporal_relations
from lemmasql.engine.maintenance.offers import separate_offers
from lemmasql.rewrite.instant import at_one_instant
from lemmasql.rewrite.optimise import linearise_for_store
from lemmasql.sql.relations import offered
from lemmasql.syntax.intervals import TIMELINE, without_time
from lemmasql.syntax.tree import Atom, Call, Column, Rule, Test
from lemmasql.syntax.walk import written

# Relations of ours whose rows are facts of the user's relation, and those in which such a fact may be superseded.
STAND_IN = re.compile(r"[^#]+(#(base|step|draft|offers|stated|all))*")
PROVISIONAL = re.compile(r"#(step|draft|offers)")


class ProofRules:
    """`ranked` has, for each relation with ranks, the relations whose ranks compare with its own.

    The rules are those of one instant. Each of the inputs that are `filled` takes its rows from a whole timeline.
    """

    def __init__(self, logic: Logic, temporal: Set[str] = frozenset(), filled: Mapping[str, str] = {}) -> None:
        self.written, self.temporal, self.filled = logic, temporal, filled
        stored = separate_offers(_linearised(logic))
        recursive = [stratum for stratum in stratify(stored) if stratum.is_recursive]
        self.ranked = {name: frozenset(stratum.names) for stratum in recursive for name in stratum.names}
        self.logic = stored.with_relations(_around_running_totals(logic))
        strata = stratify(self.logic)
        self.strata: dict[str, Stratum] = {name: stratum for stratum in strata for name in stratum.names}
        self.levels = {name: level for level, stratum in enumerate(strata) for name in stratum.names}

    def needed_for(self, name: str) -> set[str]:
        """The relations that a proof may read, with those that tell whether a value was superseded."""
        needed = self.written.needed_for([name])
        needed = self.written.needed_for(needed | set(map(written, needed)) & self.written.relations.keys())
        return self.logic.needed_for(needed)

    def has_threshold(self, names: Iterable[str]) -> bool:
        """A store keeps no ranks for these."""
        return any(
            name in self.ranked and "sum" in self.logic.relations[name].folds.values() and name.endswith("#draft")
            for name in names
        )

    def base_behind(self, relation: Relation) -> Relation:
        """The base relation whose sources give the rows of this one, which has no rules."""
        return self.written.relations[relation.name.replace(TIMELINE, "#base")]

    def is_derived_timeline(self, name: str) -> bool:
        """Whether each row holds for reasons that are found at other instants."""
        rules = self.written.relations[written(name)].rules if name.endswith(TIMELINE) and name in self.filled else ()
        return not all(map(is_copy, rules))


def rules_at(analysed: Logic, moment: datetime) -> ProofRules:
    if not speaks_of_time(analysed):
        return ProofRules(analysed)
    logic, filled = at_one_instant(analysed, moment)
    return ProofRules(logic, temporal_relations(analysed), filled)


def own_columns(relation: Relation) -> tuple[Column, ...]:
    """Less the interval, if it has one."""
    return relation.columns[:-2] if relation.name.endswith(TIMELINE) else without_time(relation.columns)


def holds_facts(relation: Relation) -> bool:
    """Whether a proof shows its rows. Other relations only carry part of a rule's body."""
    return not relation.rules or bool(STAND_IN.fullmatch(relation.name))


def is_copy(rule: Rule) -> bool:
    """Whether the rule only hands a fact on between two of our relations for the same one of the user's."""
    match rule.body:
        case (Atom(name, _), Test(Call("#inside"))) if name == f"{rule.head.relation}#base":
            return True
        case (Atom(name, args),) if name != rule.head.relation and written(name) == written(rule.head.relation):
            are_facts = STAND_IN.fullmatch(name) and STAND_IN.fullmatch(rule.head.relation)
            return bool(are_facts) and args == tuple(map(offered, rule.head.args))
    return False


def _linearised(logic: Logic) -> Logic:
    """Only the closures are rewritten, so that other relations keep the variables that the user wrote."""
    linear = linearise_for_store(logic).relations
    steps = [name for name in linear if name not in logic.relations]
    return logic.with_relations(linear[name] for step in steps for name in (step, step.rpartition("#")[0]))


def _around_running_totals(logic: Logic) -> Iterator[Relation]:
    """A roll-up has no cycle, so the user's rules prove it. A threshold is proved by the part that first reached it."""
    for stratum in (stratum for stratum in stratify(logic) if stratum.has_running_totals):
        for draft in (relation for relation in stratum.relations if relation.name.endswith("#draft")):
            final = logic.relations[draft.name.removesuffix("#draft")]
            if f"{final.name}#shape" in logic.relations:
                yield _copy(draft, final.name)
            elif not draft.folds:
                yield _copy(final, draft.name)


def _copy(relation: Relation, source: str) -> Relation:
    row = relation.atom()
    return relation.with_rules([Rule(row, (replace(row, relation=source),), relation.rules[-1].origin)])
