"""Groups the columns that rules join or copy between into domains. A domain's columns must share one encoding."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from lemmasql.analysis.internal_functions import internal_call
from lemmasql.analysis.logic import Relation, relation_of
from lemmasql.analysis.strata import components
from lemmasql.rewrite.editor import Editor
from lemmasql.syntax import types
from lemmasql.syntax.tree import Atom, Bind, Const, Origin, Rank, Rule, Var
from lemmasql.syntax.walk import fresh, walk

Place = tuple[str, int]  # A relation, and a position in it.


@dataclass(eq=False)
class Domain:
    """A domain is closed if no rule computes a value for it. All its values are then known before the rules run."""

    places: list[Place] = field(default_factory=list)
    constants: list[Const] = field(default_factory=list)
    is_closed: bool = True


def find_domains(relations: Iterable[Relation]) -> list[Domain]:
    """The domains of the relations' columns, and of the columns that their rules read."""
    graph: dict[str, list[str]] = {}
    members: dict[str, Place | Const | None] = {}  # None stands for a computed value.
    for number, rule in enumerate(rule for relation in relations for rule in relation.rules):
        for node in walk(rule):
            if isinstance(node, Bind):
                members[f"{number} {node.var.name}"] = None
            if not isinstance(node, Atom):
                continue
            for position, term in enumerate(node.args):
                place = repr((node.relation, position))
                members[place] = (node.relation, position)
                other = f"{number} {term.name}" if isinstance(term, Var) else f"term {len(members)}"
                if not isinstance(term, Var):
                    members[other] = term if isinstance(term, Const) else None
                graph.setdefault(place, []).append(other)
                graph.setdefault(other, []).append(place)
    domains = []
    for component in components(graph):
        found = [members[key] for key in component if key in members]
        places = [member for member in found if isinstance(member, tuple)]
        domains.append(Domain(places, [member for member in found if isinstance(member, Const)], None not in found))
    return domains


def copy_column(relation: Relation, position: int) -> Rule:
    row = relation.atom()
    return Rule(Atom("", (row.args[position],)), (row,))


def pool_values(editor: Editor, owner: str, sources: Sequence[Rule]) -> Relation:
    """A relation with the values that the rules give, whatever their heads are called."""
    name = editor.new_name(owner, "values")
    pooled = relation_of(*(replace(rule, head=Atom(name, rule.head.args)) for rule in dict.fromkeys(sources)))
    editor.put(replace(pooled, span=editor.relations[owner].span))
    return editor.relations[name]


def number_values(editor: Editor, values: Relation, order: Sequence[int]) -> str:
    """Add a relation that gives the first column of `values` dense 32-bit ids, in the `order` of some columns."""
    row, origin = values.atom(), Origin(values.span)
    rank = Rank(tuple(row.args[position] for position in order), (False,) * len(order), type=types.INT)
    ordered = editor.define(values.name, "ranks", [row.args[0], rank], (row,), origin)
    code = fresh("Id", types.INT32)
    body = (ordered, Bind(code, internal_call("#narrow", ordered.args[1])))
    ids = editor.define(values.name, "ids", [row.args[0], code], body, origin)
    editor.keep_repeats(ordered.relation, ids.relation)
    return ids.relation
