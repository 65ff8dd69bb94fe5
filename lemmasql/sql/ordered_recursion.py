"""A fixpoint as a CTE whose joins are pipelines from the delta, and which may keep indexes on its own rows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property

from lemmasql.analysis.logic import Relation
from lemmasql.plan.nodes import Fixpoint, Join, Merge, Strategy, Table, Version
from lemmasql.sql import text
from lemmasql.sql.catalog import Catalog, column_types
from lemmasql.sql.pipeline import Pipeline, Rows
from lemmasql.sql.recursion import TAG, RecursiveCte
from lemmasql.sql.select import union
from lemmasql.syntax.tree import Atom, Var
from lemmasql.syntax.walk import bound_variables, contributed

Gate = Callable[[str], str]  # For the name of the delta, a subquery that has a row only if the round is to count.


class OrderedCte(RecursiveCte):
    """With `USING KEY`, DuckDB keeps an index on the CTE's rows for each set of columns that some join probes.

    A round then costs what its delta costs. `seeds` is a table with the first rows, if their joins need the optimiser.
    """

    def __init__(self, fixpoint: Fixpoint, catalog: Catalog, seeds: str = "", gate: Gate | None = None) -> None:
        super().__init__(fixpoint, catalog)
        self.is_keyed = self.is_keyed or fixpoint.strategy is Strategy.INDEXED
        self._seed_table, self._gate = seeds, gate

    def _place(self, relation: Relation) -> list[str]:
        """Each index holds the rows of all the relations. So probed columns take the first slots, to share indexes."""
        if not self.is_tagged or self.fixpoint.strategy is not Strategy.INDEXED:
            return super()._place(relation)
        probes = sorted(self._probes[relation.name], key=lambda given: (len(given), sorted(given)))
        names, types = self.catalog.columns(relation.name), column_types(relation.columns)
        places: dict[int, str] = {}
        for position in sorted(range(len(names)), key=lambda n: [n not in given for given in probes]):
            kind = (types[position], relation.folds.get(position, ""))
            free = (slot for slot, own in self.slots.items() if own == kind and slot not in places.values())
            places[position] = next(free, None) or f"c{len(self.slots) + 1}"
            self.slots[places[position]] = kind
        return [places[position] for position in range(len(names))]

    @cached_property
    def _probes(self) -> dict[str, set[frozenset[int]]]:
        """For each relation, the sets of its columns by which some join looks for more than one row."""
        probes: dict[str, set[frozenset[int]]] = defaultdict(set)
        for join in (join for merge in self.fixpoint.merges for join in merge.variants):
            known = set[Var]()
            for literal in (join.rule.body[position] for position in join.order):
                if isinstance(literal, Atom) and known and literal.relation in self.stratum.members:
                    given = [n for n, arg in enumerate(literal.args) if not isinstance(arg, Var) or arg in known]
                    probes[literal.relation] |= {frozenset(given)} if len(given) < len(literal.args) else set()
                known.update(bound_variables([literal]))
        return probes

    def _anchor(self) -> list[str]:
        return [f"FROM {self._seed_table}"] if self._seed_table else super()._anchor()

    def _round(self, variants: list[str]) -> str:
        if not self._gate:
            return super()._round(variants)
        return text.nested(
            f"SELECT found.* FROM {text.nested(union(variants))} AS found\nCROSS JOIN {self._gate(self.name)}"
        )

    def _variants(self, merge: Merge) -> Iterator[str]:
        return map(self._pipeline, merge.variants)

    def _pipeline(self, join: Join) -> str:
        reads = {position: self._rows(table) for position, table in join.reads}
        pipeline, head = Pipeline(join, self.catalog, reads), join.rule.head
        values = [pipeline.term(contributed(term)) for term in head.args] or ["true"]
        return pipeline.sql(self._items(head.relation, values))

    def _rows(self, table: Table) -> Rows:
        places, tag = self.places[table.relation], {TAG: str(self.tags[table.relation])} if self.is_tagged else {}
        if table.version is Version.DELTA:
            return Rows(self.name, places, tag)
        plain = [slot for slot, (type, function) in self.slots.items() if not function and not _is_nested(type)]
        padding = {slot: f"NULL::{self.slots[slot][0]}" for slot in plain if slot not in places}
        return Rows(f"recurring.{self.name}", places, tag, [*tag, *plain] if self.is_keyed else (), padding)


def _is_nested(type: str) -> bool:
    return type.endswith("]") or type.startswith("STRUCT")
