"""A recursive stratum as one recursive CTE."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from lemmasql.analysis.logic import Relation
from lemmasql.analysis.strata import Stratum
from lemmasql.sql import text
from lemmasql.sql.catalog import Catalog, column_types
from lemmasql.sql.relations import folded_query, offered, rule_select
from lemmasql.sql.select import Select, aliased, union
from lemmasql.syntax.tree import Atom, Rule

TAG = "relation"
RANK = '"#rank"'  # the column that puts a recursive row after the premises of one of its derivations


def delta_variants(
    rule: Rule, stratum: Stratum, delta: Callable[[str], str], old: Callable[[str], str], new: Callable[[str], str]
) -> Iterator[tuple[str, dict[int, str]]]:
    """For each recursive atom, its relation and what the body reads when that atom reads the delta.

    Earlier recursive atoms read the new state and later ones the old, so that a derivation from several fresh rows
    is found only once.
    """
    names = {n: atom.relation for n in stratum.recursive_positions(rule) if isinstance(atom := rule.body[n], Atom)}
    for changed, relation in names.items():
        yield relation, {n: (new if n < changed else delta if n == changed else old)(name) for n, name in names.items()}


class RecursiveCte:
    """Relations that recurse through each other share the CTE: a tag says whose a row is, and they share its columns.

    Aggregated columns become the payload of `USING KEY`, which keeps the best value for each key.
    """

    def __init__(self, stratum: Stratum, catalog: Catalog) -> None:
        self.stratum, self.catalog = stratum, catalog
        first = stratum.relations[0]
        self.is_tagged = len(stratum.relations) > 1 or bool(first.folds and not first.keys)
        self.name = text.name(catalog.names[first.name] + "#recursion")
        self.slots: dict[str, tuple[str, str]] = {}  # the SQL type and the aggregate of each column of the CTE
        self.places = {relation.name: self._place(relation) for relation in stratum.relations}
        self.tags = {name: tag for tag, name in enumerate(stratum.names)}

    def _place(self, relation: Relation) -> list[str]:
        used: Counter[tuple[str, str]] = Counter()
        places = []
        for position, type in enumerate(column_types(relation.columns)):
            kind = type, "" if relation.is_timeline else relation.folds.get(position, "")
            alike = [slot for slot, its in self.slots.items() if its == kind]
            own_name = f"c{len(self.slots) + 1}" if self.is_tagged else self.catalog.columns(relation.name)[position]
            places.append(alike[used[kind]] if used[kind] < len(alike) else own_name)
            self.slots[places[-1]] = kind
            used[kind] += 1
        return places

    def definition(self, each_round: Sequence[str] = ()) -> str:
        """`each_round` are FROM clauses that run in every round for their effect, and give no rows."""
        anchors, steps = list[str](), list[str]()
        for relation in self.stratum.relations:
            exits = [
                (it, Select(it.body, self.catalog)) for it in relation.rules if not self.stratum.recursive_positions(it)
            ]
            variants = [(rule, reads) for rule in relation.rules for _, reads in self._variants(rule)]
            if relation.is_timeline:
                anchors += [self._rows_of(relation, folded_query(relation, self.catalog, exits))] if exits else []
                steps.append(self._rows_of(relation, self._uncovered(relation, variants)))
            else:
                anchors += [self._row(*it) for it in exits]
                steps += [self._row(rule, Select(rule.body, self.catalog, reads)) for rule, reads in variants]
        nulls = ", ".join(["0"] * self.is_tagged + [f"NULL::{type}" for type, _ in self.slots.values()])
        steps += [f"SELECT {nulls} {source}" for source in each_round]
        anchor = union(anchors) or f"SELECT {nulls} WHERE false"
        keyword = "UNION ALL" if self.stratum.relations[0].is_timeline else "UNION"  # uncovered time is news already
        body = f"{text.nested(anchor) if len(anchors) > 1 else anchor}\n{keyword}\n{text.nested(union(steps))}"
        return f"{self.name}({', '.join(self._columns())}){self._key()} AS {text.nested(body)}"

    def column_definitions(self) -> str:
        return ", ".join(
            [f"{TAG} INTEGER"] * self.is_tagged + [f"{slot} {type}" for slot, (type, _) in self.slots.items()]
        )

    def rows(self, relation: str, source: str = "", extra: Sequence[str] = ()) -> str:
        """The query for one relation, from the CTE or a copy of it. DuckDB widens a sum."""
        values = [
            f"{slot}::{self.slots[slot][0]}" if self.slots[slot][1] == "sum" else slot for slot in self.places[relation]
        ]
        items = ", ".join([*map(aliased, values, self.catalog.columns(relation)), *extra])
        condition = f" WHERE {TAG} = {self.tags[relation]}" if self.is_tagged else ""
        return f"SELECT {items} FROM {source or self.name}{condition}"

    def table(self, relation: str, prefix: str = "") -> str:
        """Inside the CTE, this is the relation's delta."""
        return f"({self.rows(relation, prefix + self.name)})" if self.is_tagged else prefix + self.name

    def _everything(self, relation: str) -> str:
        return self.table(relation, "recurring.")

    def _columns(self) -> list[str]:
        return [TAG] * self.is_tagged + list(self.slots)

    def _key(self) -> str:
        payload = {slot: f"{function}({slot})" for slot, (_, function) in self.slots.items() if function}
        keys = [column for column in self._columns() if column not in payload]
        return f" USING KEY ({', '.join([*keys, *payload.values()])})" if payload else ""

    def _variants(self, rule: Rule) -> Iterator[tuple[str, dict[int, str]]]:
        return delta_variants(rule, self.stratum, self.table, self._everything, self._everything)

    def _uncovered(self, relation: Relation, variants: Sequence[tuple[Rule, dict[int, str]]]) -> str:
        from lemmasql.sql.timelines import news_query, regrouped_query

        if relation.regroups:
            candidates = regrouped_query(relation, self.catalog, self.table, self._everything)
        else:
            candidates = union([rule_select(rule, self.catalog, reads) for rule, reads in variants])
        return news_query(relation, candidates, self._everything(relation.name))

    def _rows_of(self, relation: Relation, query: str) -> str:
        items = self._items(relation.name, self.catalog.columns(relation.name))
        return f"{text.select(items)}\nFROM {text.nested(query)}" if self.is_tagged else query

    def _row(self, rule: Rule, select: Select) -> str:
        values = [select.term(offered(term)) for term in rule.head.args] or ["true"]
        return select.sql(self._items(rule.head.relation, values))

    def _items(self, relation: str, values: Sequence[str]) -> list[str]:
        own = dict(zip(self.places[relation], values, strict=True))
        tag = [f"{self.tags[relation]} /* {_label(relation)} */"] * self.is_tagged
        return [*tag, *(own.get(slot, f"NULL::{type}") for slot, (type, _) in self.slots.items())]


def _label(relation: str) -> str:
    return "".join(character for character in relation if character not in "*/")
