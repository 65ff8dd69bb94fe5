"""A packed relation as a product, so that the text of each word of bits is made once, however many rows hold it."""

from __future__ import annotations

from collections.abc import Container
from typing import NamedTuple

from lemmasql.sql.catalog import Catalog
from lemmasql.sql.select import Select
from lemmasql.syntax.names import Role, role_of
from lemmasql.syntax.tree import Atom, Body, Literal, Var
from lemmasql.syntax.walk import fresh, substitute, variables


class Factored(NamedTuple):
    """The rows are the join of two queries on `word` and `bits`. `members` gives the column at `position` as `value`,
    and `others` the remaining columns as `c0`, `c1`, ..., numbered by their positions.
    """

    position: int
    members: str
    others: str


def repetition(relation: str, catalog: Catalog) -> str:
    """A query for the rows that the different words of a packed relation stand for, if each is counted once."""
    word, bits = _packed_columns(relation, catalog)
    words = f"SELECT DISTINCT {word}, {bits} FROM {catalog.tables[relation]}"
    return f"SELECT coalesce(sum(bit_count({bits})), 0) FROM ({words})"


def factor(name: str, views: Container[str], catalog: Catalog) -> Factored:
    """`name` is a view that decodes a packed relation, perhaps through other `views`."""
    row = catalog.relations[name].atom()
    packed, *rest = _expanded(row, views, catalog)
    assert isinstance(packed, Atom)
    places = [catalog.columns(packed.relation).index(column) for column in _packed_columns(packed.relation, catalog)]
    key = [packed.args[place] for place in places]
    reached, inner = variables(tuple(key)), list[Literal]()
    while found := [literal for literal in rest if literal not in inner and variables(literal) & reached]:
        inner += found
        reached |= variables(tuple(found))
    position = next(n for n, arg in enumerate(row.args) if arg in reached)
    word, bits = _packed_columns(packed.relation, catalog)
    kept = (column if n in places else f"NULL AS {column}" for n, column in enumerate(catalog.columns(packed.relation)))
    words = f"(SELECT {', '.join(kept)} FROM {catalog.tables[packed.relation]} GROUP BY {word}, {bits})"
    members = Select((packed, *(literal for literal in rest if literal in inner)), catalog, {0: words})
    others = Select((packed, *(literal for literal in rest if literal not in inner)), catalog)
    remaining = {f"c{n}": arg for n, arg in enumerate(row.args) if n != position}
    return Factored(
        position,
        members.sql(members.items([*key, row.args[position]], ["word", "bits", "value"])),
        others.sql(others.items([*key, *remaining.values()], ["word", "bits", *remaining])),
    )


def _packed_columns(relation: str, catalog: Catalog) -> tuple[str, str]:
    position = [role_of(column.name) for column in catalog.relations[relation].columns].index(Role.PACKED)
    return catalog.columns(relation)[position], catalog.columns(relation)[-1]


def _expanded(atom: Atom, views: Container[str], catalog: Catalog) -> Body:
    if atom.relation not in views:
        return (atom,)
    (rule,) = catalog.relations[atom.relation].rules
    names = {var: fresh(var.name, var.type) for var in variables(rule)}
    source, *rest = substitute(
        rule.body,
        names | {var: arg for var, arg in zip(rule.head.args, atom.args, strict=True) if isinstance(var, Var)},
    )
    assert isinstance(source, Atom)
    return (*_expanded(source, views, catalog), *rest)
