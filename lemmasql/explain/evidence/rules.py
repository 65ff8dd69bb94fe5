"""The rules that proofs are searched on: the user's own, except for the rewrites that decide the levels of rows.

Passes that split a body or hoist a subquery are left out. After those, a row is still above the whole rule's premises.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime

from lemmasql.analysis.logic import Logic, Relation
from lemmasql.analysis.strata import Stratum, stratify
from lemmasql.analysis.validity import speaks_of_time, temporal_relations
from lemmasql.compiler import Compiled
from lemmasql.rewrite.candidates import separate_candidates
from lemmasql.rewrite.context import PassContext
from lemmasql.rewrite.instant import at_one_instant
from lemmasql.syntax.intervals import split_interval, without_time
from lemmasql.syntax.names import Role, invent, parent_of, role_of, roles_of, written
from lemmasql.syntax.tree import Atom, Call, Column, Rule, Test
from lemmasql.syntax.walk import contributed

# The rows of these hidden relations are facts of the user's relation. In the provisional ones, they may be superseded.
STAND_IN = {Role.BASE, Role.STATED, Role.STEP, Role.DRAFT, Role.CANDIDATES}
PROVISIONAL = {Role.STEP, Role.DRAFT, Role.CANDIDATES}


class ProofRules:
    """The rules of one instant, as `written` and as searched (`logic`).

    `levelled` gives each relation with levels the relations whose levels compare with its own. `filled` gives each
    input that takes its rows from a whole timeline the name of that timeline.
    """

    def __init__(self, compiled: Compiled, moment: datetime) -> None:
        logic, proved_on = compiled.analysed, compiled.proved_on
        self.temporal, self.filled = set[str](), dict[str, str]()
        if speaks_of_time(logic):
            self.temporal = temporal_relations(logic)
            (logic, self.filled), proved_on = at_one_instant(logic, moment), at_one_instant(proved_on, moment)[0]
        self.written, stored = logic, separate_candidates(proved_on, PassContext())
        recursive = [stratum for stratum in stratify(stored) if stratum.is_recursive]
        self.levelled = {name: frozenset(stratum.names) for stratum in recursive for name in stratum.names}
        self.logic = stored.with_relations(_around_running_totals(logic))
        strata = stratify(self.logic)
        self.strata: dict[str, Stratum] = {name: stratum for stratum in strata for name in stratum.names}
        self.stratum_order = {name: number for number, stratum in enumerate(strata) for name in stratum.names}

    def needed_for(self, name: str) -> set[str]:
        """The relations that a proof may read, with those that tell whether a value was superseded."""
        needed = self.written.needed_for([name])
        needed = self.written.needed_for(needed | set(map(written, needed)) & self.written.relations.keys())
        return self.logic.needed_for(needed)

    def has_threshold(self, names: Iterable[str]) -> bool:
        """Whether a recursive `sum` is among them. A store keeps no levels for one."""
        drafts = (self.logic.relations[name] for name in names if name in self.levelled and role_of(name) is Role.DRAFT)
        return any("sum" in draft.folds.values() for draft in drafts)

    def base_behind(self, relation: Relation) -> Relation:
        """The base relation whose sources give the rows of this one, which has no rules."""
        name = invent(relation.owner, Role.BASE) if relation.role is Role.TIMELINE else relation.name
        return self.written.relations[name]

    def is_derived_timeline(self, name: str) -> bool:
        """Whether each row holds for reasons that are found at other instants."""
        relation = self.logic.relations[name]
        is_timeline = name in self.filled and relation.role is Role.TIMELINE
        return is_timeline and not all(map(is_copy, self.written.relations[relation.owner].rules))


def own_columns(relation: Relation) -> tuple[Column, ...]:
    """Its columns, without those of the interval."""
    return split_interval(relation.columns).values if relation.role is Role.TIMELINE else without_time(relation.columns)


def holds_facts(relation: Relation) -> bool:
    """Whether a proof shows its rows. Other relations only carry part of a rule's body."""
    return not relation.rules or roles_of(relation.name) <= STAND_IN


def is_copy(rule: Rule) -> bool:
    """Whether the rule only copies a fact between two relations that stand for the same relation of the user's."""
    match rule.body:
        case (Atom(name, _), Test(Call("#inside"))) if name == invent(rule.head.relation, Role.BASE):
            return True
        case (Atom(name, args),) if name != rule.head.relation and written(name) == written(rule.head.relation):
            are_facts = roles_of(name) | roles_of(rule.head.relation) <= STAND_IN
            return are_facts and args == tuple(map(contributed, rule.head.args))
    return False


def _around_running_totals(logic: Logic) -> Iterator[Relation]:
    """Copying rules that choose where a recursive total is proved.

    A roll-up has no cycle in its data, so it is proved on the final relations. A threshold may have one, so it is
    proved on the drafts, by the part of the total that first reached it.
    """
    for stratum in (stratum for stratum in stratify(logic) if stratum.has_running_totals):
        for draft in (relation for relation in stratum.relations if relation.role is Role.DRAFT):
            final = logic.relations[parent_of(draft.name)]
            if invent(final.name, Role.SHAPE) in logic.relations:
                yield _copy(draft, final.name)
            elif not draft.folds:
                yield _copy(final, draft.name)


def _copy(relation: Relation, source: str) -> Relation:
    row = relation.atom()
    return relation.with_rules([Rule(row, (replace(row, relation=source),), relation.rules[-1].origin)])
