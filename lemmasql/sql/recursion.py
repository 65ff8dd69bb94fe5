"""A fixpoint as one recursive CTE."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from lemmasql.analysis.logic import Relation
from lemmasql.plan.nodes import Fixpoint, Join, Merge, Table, Version
from lemmasql.sql import text
from lemmasql.sql.catalog import Catalog, column_types
from lemmasql.sql.merging import news
from lemmasql.sql.relations import candidates_query, folded_query, join_select
from lemmasql.sql.select import aliased, union
from lemmasql.syntax.walk import offered

TAG = "relation"


class RecursiveCte:
    """Relations that recurse through each other share the CTE. A tag says whose a row is, and they share its columns.

    Inside the CTE, its own name gives the delta, and `recurring.` before that gives all its rows. Aggregated columns
    become the payload of `USING KEY`, which keeps the best value for each key.
    """

    def __init__(self, fixpoint: Fixpoint, catalog: Catalog) -> None:
        self.fixpoint, self.stratum, self.catalog = fixpoint, fixpoint.stratum, catalog
        first = self.stratum.relations[0]
        self.is_tagged = len(fixpoint.merges) > 1 or bool(first.folds and not first.keys)
        self.name = text.name(catalog.names[first.name] + "#recursion")
        self.slots: dict[str, tuple[str, str]] = {}  # the SQL type and the aggregate of each column of the CTE
        self.places = {relation.name: self._place(relation) for relation in self.stratum.relations}
        self.tags = {name: tag for tag, name in enumerate(self.stratum.names)}

    def _place(self, relation: Relation) -> list[str]:
        """Gives each column of the relation a slot, and reuses those of the same type and aggregate."""
        used: Counter[tuple[str, str]] = Counter()
        places = []
        for position, type in enumerate(column_types(relation.columns)):
            kind = type, "" if relation.is_timeline else relation.folds.get(position, "")
            alike = [slot for slot, slot_kind in self.slots.items() if slot_kind == kind]
            own_name = f"c{len(self.slots) + 1}" if self.is_tagged else self.catalog.columns(relation.name)[position]
            places.append(alike[used[kind]] if used[kind] < len(alike) else own_name)
            self.slots[places[-1]] = kind
            used[kind] += 1
        return places

    def definition(self, each_round: Sequence[str] = ()) -> str:
        """`each_round` are FROM clauses that run in every round for their effect, and give no rows."""
        nulls = ", ".join(self._tagged("0", [f"NULL::{type}" for type, _ in self.slots.values()]))
        seeds = [select for merge in self.fixpoint.merges for select in self._seeds(merge)]
        variants = [select for merge in self.fixpoint.merges for select in self._variants(merge)]
        variants += [f"SELECT {nulls} {source}" for source in each_round]
        anchor = text.nested(union(seeds)) if len(seeds) > 1 else union(seeds) or f"SELECT {nulls} WHERE false"
        # A round over timelines gives only time that was not covered before, so there are no repeats to remove.
        keyword = "UNION ALL" if self.stratum.relations[0].is_timeline else "UNION"
        body = f"{anchor}\n{keyword}\n{text.nested(union(variants))}"
        return f"{self.name}({', '.join(self._tagged(TAG, list(self.slots)))}){self._key()} AS {text.nested(body)}"

    def column_definitions(self) -> str:
        return ", ".join(self._tagged(f"{TAG} INTEGER", [f"{slot} {type}" for slot, (type, _) in self.slots.items()]))

    def rows(self, relation: str, source: str = "", extra: Sequence[str] = ()) -> str:
        """The query for one relation, from the CTE or from a copy of it. DuckDB widens a sum, so that is cast back."""
        slots = ((slot, *self.slots[slot]) for slot in self.places[relation])
        values = [f"TRY_CAST({slot} AS {type})" if function == "sum" else slot for slot, type, function in slots]
        items = ", ".join([*map(aliased, values, self.catalog.columns(relation)), *extra])
        condition = f" WHERE {TAG} = {self.tags[relation]}" if self.is_tagged else ""
        return f"SELECT {items} FROM {source or self.name}{condition}"

    def _table(self, table: Table) -> str:
        """A CTE cannot tell its old rows from its new ones. Reading both finds some derivations twice, at no harm."""
        source = self.name if table.version is Version.DELTA else f"recurring.{self.name}"
        return f"({self.rows(table.relation, source)})" if self.is_tagged else source

    def _tagged(self, tag: str, items: list[str]) -> list[str]:
        return [tag, *items] if self.is_tagged else items

    def _key(self) -> str:
        payload = {slot: f"{function}({slot})" for slot, (_, function) in self.slots.items() if function}
        keys = self._tagged(TAG, [slot for slot in self.slots if slot not in payload])
        return f" USING KEY ({', '.join([*keys, *payload.values()])})" if payload else ""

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
        found = text.nested(candidates_query(relation, merge.variants, self.catalog, self._table))
        yield self._in_slots(relation, news(relation, found, self._table(Table(relation.name, Version.NEW))))

    def _in_slots(self, relation: Relation, query: str) -> str:
        items = self._items(relation.name, self.catalog.columns(relation.name))
        return f"{text.select(items)}\nFROM {text.nested(query)}" if self.is_tagged else query

    def _joined(self, join: Join) -> str:
        select, head = join_select(join, self.catalog, self._table), join.rule.head
        return select.sql(self._items(head.relation, [select.term(offered(term)) for term in head.args] or ["true"]))

    def _items(self, relation: str, values: Sequence[str]) -> list[str]:
        own = dict(zip(self.places[relation], values, strict=True))
        label = "".join(character for character in relation if character not in "*/")
        items = [own.get(slot, f"NULL::{type}") for slot, (type, _) in self.slots.items()]
        return self._tagged(f"{self.tags[relation]} /* {label} */", items)
