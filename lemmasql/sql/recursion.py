"""A recursive stratum as one recursive CTE."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from lemmasql.analysis.logic import Relation
from lemmasql.analysis.strata import Stratum
from lemmasql.sql import text
from lemmasql.sql.catalog import Catalog, column_types
from lemmasql.sql.relations import offered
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
            kind = type, relation.folds.get(position, "")
            alike = [slot for slot, its in self.slots.items() if its == kind]
            own_name = f"c{len(self.slots) + 1}" if self.is_tagged else self.catalog.columns(relation.name)[position]
            places.append(alike[used[kind]] if used[kind] < len(alike) else own_name)
            self.slots[places[-1]] = kind
            used[kind] += 1
        return places

    def definition(self, each_round: Sequence[str] = ()) -> str:
        """`each_round` are FROM clauses that run in every round for their effect, and give no rows."""
        anchors, steps = [], []
        for rule in self.stratum.rules:
            variants = delta_variants(rule, self.stratum, self.table, self._everything, self._everything)
            steps += [self._row(rule, Select(rule.body, self.catalog, reads)) for _, reads in variants]
            if not self.stratum.recursive_positions(rule):
                anchors.append(self._row(rule, Select(rule.body, self.catalog)))
        nulls = ", ".join(["0"] * self.is_tagged + [f"NULL::{type}" for type, _ in self.slots.values()])
        steps += [f"SELECT {nulls} {source}" for source in each_round]
        anchor = union(anchors) or f"SELECT {nulls} WHERE false"
        body = f"{text.nested(anchor) if len(anchors) > 1 else anchor}\nUNION\n{text.nested(union(steps))}"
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

    def _row(self, rule: Rule, select: Select) -> str:
        values = [select.term(offered(term)) for term in rule.head.args] or ["true"]
        own = dict(zip(self.places[rule.head.relation], values, strict=True))
        tag = [f"{self.tags[rule.head.relation]} /* {_label(rule)} */"] * self.is_tagged
        return select.sql([*tag, *(own.get(slot, f"NULL::{type}") for slot, (type, _) in self.slots.items())])


def _label(rule: Rule) -> str:
    return "".join(character for character in rule.head.relation if character not in "*/")
