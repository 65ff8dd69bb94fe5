"""Maintains a recursion with a `sum` or a `count` in it.

Analysis has given each such total a relation of its terms (`analysis/recursive_totals`). A total rests on all of its
terms at once, so it has no level, and this is delete-and-rederive in its classic form:

1. Everything that a lost row helped to derive is deleted, and a total goes with any one of its terms.
2. The deleted rows are looked for again, and new rows spread. A group that gains a term is added up anew.

A total that grows in step 2 takes nothing back. A threshold that it passed stays passed, and a roll-up is read only
once its last term has come. In a bill of materials, step 1 thus deletes only the assemblies above a changed part.
"""

from __future__ import annotations

from collections.abc import Sequence

from lemmasql.analysis.logic import Relation
from lemmasql.analysis.recursive_totals.drafts import dependent_variables
from lemmasql.analysis.strata import Stratum
from lemmasql.engine.maintenance.derivations import derivations
from lemmasql.engine.maintenance.recursive import ANY_LEVEL, Repair
from lemmasql.engine.maintenance.tables import LEVELLED, SIGNED, Rows
from lemmasql.sql.relations import folded_query
from lemmasql.sql.select import union
from lemmasql.syntax.names import Role, role_of
from lemmasql.syntax.walk import variables


def can_follow_totals(stratum: Stratum) -> bool:
    """Whether each aggregate is exact and made of terms, and no row keeps a total that may yet grow."""
    totals = [relation for relation in stratum.relations if relation.folds]
    growing = {(total.name, position) for total in totals if total.role is Role.DRAFT for position in total.folds}
    keeps_one = any(dependent_variables(rule, growing) & variables(rule.head) for rule in stratum.rules)
    return not keeps_one and all(map(_is_exact_total, totals))


def _is_exact_total(relation: Relation) -> bool:
    is_exact = not any(relation.columns[position].type.kind.startswith("float") for position in relation.folds)
    return is_exact and not relation.is_timeline and all(role_of(name) is Role.TERMS for name in relation.reads)


class TotalsRepair(Repair):
    def levels_at_risk(self, premise: str) -> Sequence[str]:
        return ANY_LEVEL

    def unfounded(self, name: str, suspects: Rows) -> Rows:
        return self.tables.fill(name, f"SELECT *, -1 FROM {suspects.table}", LEVELLED | SIGNED, is_simple=True)

    def remove(self, name: str, rows: Rows) -> None:
        self.doubt(name, rows)
        self.tables.delete(name, rows)

    def new_rows(self, name: str, candidates: Sequence[str]) -> Rows:
        """The candidates for a total only tell which groups to add up. The rows that those had before are deleted."""
        relation, tables, positions = self.recursion.relations[name], self.tables, self.keys[name]
        if not relation.folds:
            return super().new_rows(name, candidates)
        touched = f"SELECT DISTINCT {self.key_values(name)} FROM ({union(candidates)})"
        if not (groups := tables.fill(name, touched, positions=positions, is_simple=self.is_simple)):
            return groups
        stored = f"SELECT *, -1 {tables.among(name, groups.table, positions)}"
        bodies = [(rule, derivations(rule, groups, positions, tables).select) for rule in relation.rules]
        added_up = f"SELECT *, 0, 1 FROM ({folded_query(relation, self.catalog, bodies)})"
        tables.delete(name, tables.fill(name, stored, LEVELLED | SIGNED, is_simple=self.is_simple))
        rows = tables.fill(name, added_up, LEVELLED | SIGNED, is_simple=self.is_simple)
        tables.release(groups)
        return rows
