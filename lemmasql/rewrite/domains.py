"""Groups the columns that exchange values, which therefore must share a representation."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from lemmasql.analysis.internal_functions import internal_call
from lemmasql.analysis.logic import Relation, relation_of
from lemmasql.analysis.strata import components
from lemmasql.rewrite.draft import Draft
from lemmasql.syntax import types
from lemmasql.syntax.tree import Atom, Bind, Const, Origin, Rank, Rule, Var
from lemmasql.syntax.walk import fresh, walk

Place = tuple[str, int]  # a relation and a position in it


@dataclass(eq=False)
class Domain:
    """A domain is closed if rules only copy its values, which then all come from outside, or are constants."""

    places: list[Place] = field(default_factory=list)
    constants: list[Const] = field(default_factory=list)
    is_closed: bool = True


def find_domains(relations: Iterable[Relation]) -> list[Domain]:
    """The domains of the relations' columns, and of the columns that their rules read."""
    graph: dict[str, list[str]] = {}
    members: dict[str, Place | Const | None] = {}  # None for a computed value

    def link(first: str, second: str) -> None:
        graph.setdefault(first, []).append(second)
        graph.setdefault(second, []).append(first)

    for number, rule in enumerate(rule for relation in relations for rule in relation.rules):
        for node in walk(rule):
            if isinstance(node, Bind):
                members[f"{number} {node.var.name}"] = None
            for position, term in enumerate(node.args) if isinstance(node, Atom) else ():
                assert isinstance(node, Atom)
                place = repr((node.relation, position))
                members[place] = (node.relation, position)
                other = f"{number} {term.name}" if isinstance(term, Var) else f"term {len(members)}"
                if not isinstance(term, Var):
                    members[other] = term if isinstance(term, Const) else None
                link(place, other)
    domains = []
    for component in components(graph):
        found = [members[key] for key in component if key in members]
        places = [member for member in found if isinstance(member, tuple)]
        domains.append(Domain(places, [member for member in found if isinstance(member, Const)], None not in found))
    return domains


def copy_column(relation: Relation, position: int) -> Rule:
    row = relation.atom()
    return Rule(Atom("", (row.args[position],)), (row,))


def pool_values(draft: Draft, owner: str, sources: Sequence[Rule]) -> Relation:
    """A relation with the values that the rules give, whatever their heads are called."""
    name = draft.name(owner, "values")
    pooled = relation_of(*(replace(rule, head=Atom(name, rule.head.args)) for rule in dict.fromkeys(sources)))
    draft.put(replace(pooled, span=draft.relations[owner].span))
    return draft.relations[name]


def number_values(draft: Draft, values: Relation, order: Sequence[int]) -> str:
    """A relation of each first column of `values` with a dense 32-bit id, in the order of the given columns."""
    row, origin = values.atom(), Origin(values.span)
    rank = Rank(tuple(row.args[position] for position in order), (False,) * len(order), type=types.INT)
    ranked = draft.define(values.name, "ranks", [row.args[0], rank], (row,), origin)
    code = fresh("Id", types.INT32)
    ids = draft.define(
        values.name, "ids", [row.args[0], code], (ranked, Bind(code, internal_call("#narrow", ranked.args[1]))), origin
    )
    draft.keep_repeats(ranked.relation)
    draft.keep_repeats(ids.relation)
    return ids.relation
