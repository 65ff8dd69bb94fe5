"""A fixpoint as one recursive CTE."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import chain, count

from lemmasql.analysis.logic import Relation
from lemmasql.plan.nodes import Fixpoint, Join, Merge, Table, Version
from lemmasql.sql import text
from lemmasql.sql.catalog import Catalog, column_types
from lemmasql.sql.relations import candidates_query, folded_query, join_select
from lemmasql.sql.select import aliased, as_branch, union
from lemmasql.syntax.walk import contributed

TAG = "relation"


def needs_tag(fixpoint: Fixpoint) -> bool:
    """A lone aggregate with no group has one too, because `USING KEY` needs a key."""
    first = fixpoint.merges[0].relation
    return len(fixpoint.merges) > 1 or bool(first.folds and not first.keys)


def _as_one(selects: Sequence[str]) -> str:
    """Without parentheses, all but the last of several selects would count as the start of the recursion."""
    return as_branch(selects[0]) if len(selects) == 1 else text.nested(union(selects))


class RecursiveCte:
    """Relations that recurse through each other share the CTE. A tag says whose a row is, and they share its columns.

    Inside the CTE, its own name gives the delta, and `recurring.` before that gives all its rows. Aggregated columns
    become the payload of `USING KEY`, which keeps the best value for each key.
    """

    def __init__(self, fixpoint: Fixpoint, catalog: Catalog, name: str = "") -> None:
        self.fixpoint, self.stratum, self.catalog = fixpoint, fixpoint.stratum, catalog
        self.is_tagged = needs_tag(fixpoint)
        self.name = name or text.name(catalog.names[self.stratum.names[0]] + "#recursion")
        self.slots: dict[str, tuple[str, str]] = {}  # the SQL type and the aggregate of each column of the CTE
        self.places = {relation.name: self._place(relation) for relation in self.stratum.relations}
        self.is_keyed = any(function for _, function in self.slots.values())
        self.tags = {name: tag for tag, name in enumerate(self.stratum.names)}

    def _place(self, relation: Relation) -> list[str]:
        """Gives each column of the relation a slot of its type and aggregate: if it can, one of its own name.

        Failing that it shares another, since each slot widens every row. A new slot is named after its first column.
        """
        names = self.catalog.columns(relation.name)
        folds = {} if relation.is_timeline else relation.folds
        kinds = [(type, folds.get(position, "")) for position, type in enumerate(column_types(relation.columns))]
        namesakes = {name for name, kind in zip(names, kinds, strict=True) if self.slots.get(name) == kind}
        free = [slot for slot in self.slots if slot not in namesakes]
        places = []
        for name, kind in zip(names, kinds, strict=True):
            if name in namesakes:
                places.append(name)
            elif shared := next((slot for slot in free if self.slots[slot] == kind), None):
                free.remove(shared)
                places.append(shared)
            else:
                places.append(self._new_slot(name) if self.is_tagged else name)
                self.slots[places[-1]] = kind
        return places

    def _new_slot(self, column: str) -> str:
        """A column that the optimiser named is called `value`, since it could have the name of a level."""
        stem = column if text.PLAIN_NAME.fullmatch(column) else "value"
        taken = {TAG, "rowid", *self.slots}
        return next(name for name in chain([stem], (f"{stem}_{n}" for n in count(2))) if name not in taken)

    def definition(self, each_round: Sequence[str] = (), materialized: bool = False) -> str:
        """`each_round` are FROM clauses that run in every round for their effect, and give no rows."""
        nulls = self._nulls()
        variants = [select for merge in self.fixpoint.merges for select in self._variants(merge)]
        variants += [f"{nulls} {source}" for source in each_round]
        # A round over timelines gives only time that was not covered before, so there are no repeats to remove.
        keyword = "UNION ALL" if self.stratum.relations[0].is_timeline else "UNION"
        body = f"{_as_one(self._anchor())}\n{keyword}\n{self._round(variants or [f'FROM {self.name} WHERE false'])}"
        head = text.wrapped(f"{self.name}({', '.join(self._tagged(TAG, list(self.slots)))}){self._key()}")
        return f"{head} AS {'MATERIALIZED ' if materialized else ''}{text.nested(body)}"

    def seeds(self) -> list[str]:
        """The selects that give the first rows."""
        seeds = [select for merge in self.fixpoint.merges for select in self._seeds(merge)]
        return seeds or [f"{self._nulls()} WHERE false"]

    def _round(self, variants: list[str]) -> str:
        return _as_one(variants)

    def _anchor(self) -> list[str]:
        return self.seeds()

    def _nulls(self) -> str:
        return text.select(self._tagged("0", [f"NULL::{type}" for type, _ in self.slots.values()]))

    def column_definitions(self) -> str:
        return ", ".join(self._tagged(f"{TAG} INTEGER", [f"{slot} {type}" for slot, (type, _) in self.slots.items()]))

    def rows(self, relation: str, source: str = "", extra: Sequence[str] = ()) -> str:
        """The query for one relation, from the CTE or from a copy of it. DuckDB widens a sum, so that is cast back."""
        slots = ((slot, *self.slots[slot]) for slot in self.places[relation])
        values = [f"TRY_CAST({slot} AS {type})" if function == "sum" else slot for slot, type, function in slots]
        select = text.select([*map(aliased, values, self.catalog.columns(relation)), *extra])
        rest = f"FROM {source or self.name}" + (f" WHERE {TAG} = {self.tags[relation]}" if self.is_tagged else "")
        return f"{select} {rest}" if len(select + rest) <= text.WIDEST_LIST else f"{select}\n{rest}"

    def _table(self, table: Table) -> str:
        """A CTE cannot tell its old rows from its new ones. Reading both finds some derivations twice, at no harm."""
        source = self.name if table.version is Version.DELTA else f"recurring.{self.name}"
        return text.enclosed(self.rows(table.relation, source)) if self.is_tagged else source

    def _tagged(self, tag: str, items: list[str]) -> list[str]:
        return [tag, *items] if self.is_tagged else items

    def _key(self) -> str:
        payload = {slot: f"{function}({slot})" for slot, (_, function) in self.slots.items() if function}
        keys = self._tagged(TAG, [slot for slot in self.slots if slot not in payload])
        return f" USING KEY ({', '.join([*keys, *payload.values()])})" if self.is_keyed else ""

    def _seeds(self, merge: Merge) -> Iterator[str]:
        if not merge.relation.is_timeline:
            yield from map(self._joined, merge.seeds)
        elif merge.seeds:
            bodies = [(join.rule, join_select(join, self.catalog)) for join in merge.seeds]
            yield self._in_slots(merge.relation, folded_query(merge.relation, self.catalog, bodies))

    def _variants(self, merge: Merge) -> Iterator[str]:
        if not (relation := merge.relation).is_timeline:
            yield from map(self._joined, merge.variants)
            return
        from lemmasql.sql.timelines import uncovered_query

        found = candidates_query(relation, merge.variants, self.catalog, self._table)
        known = f"recurring.{self.name}"
        known = self.rows(relation.name, known) if self.is_tagged else f"FROM {known}"
        yield self._in_slots(relation, uncovered_query(relation, found, known, self.catalog.macros))

    def _in_slots(self, relation: Relation, query: str) -> str:
        items = self._items(relation.name, self.catalog.columns(relation.name))
        return f"{text.select(items)}\nFROM {text.nested(query)}" if self.is_tagged else query

    def _joined(self, join: Join) -> str:
        select, head = join_select(join, self.catalog, self._table), join.rule.head
        return select.sql(
            self._items(head.relation, [select.term(contributed(term)) for term in head.args] or ["true"])
        )

    def _items(self, relation: str, values: Sequence[str]) -> list[str]:
        own = dict(zip(self.places[relation], values, strict=True))
        label = re.sub(r"\W", "_", self.catalog.names[relation])
        items = [own.get(slot, f"NULL::{type}") for slot, (type, _) in self.slots.items()]
        return self._tagged(f"{self.tags[relation]} /* {label} */", items)
