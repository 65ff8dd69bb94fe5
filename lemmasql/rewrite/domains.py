"""Groups the columns that rules join or copy between into domains. A domain's columns must share one encoding."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from lemmasql.analysis.internal_functions import internal_call
from lemmasql.analysis.logic import Relation, relation_of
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
    keys: list[Hashable] = field(default_factory=list)  # the places and variables that belong to it

    def absorb(self, other: Domain) -> None:
        self.places += other.places
        self.constants += other.constants
        self.keys += other.keys
        self.is_closed &= other.is_closed


def find_domains(rules: Iterable[Rule]) -> list[Domain]:
    """The domains of the columns that the rules fill and read."""
    domains: dict[Hashable, Domain] = {}  # by place, and by a rule's number with one of its variables
    for number, rule in enumerate(rules):
        for node in walk(rule):
            if isinstance(node, Bind):
                domains.setdefault((number, node.var), Domain(keys=[(number, node.var)])).is_closed = False
            for position, term in enumerate(node.args) if isinstance(node, Atom) else ():
                assert isinstance(node, Atom)
                place = (node.relation, position)
                own = domains.get(place) or domains.setdefault(place, Domain([place], keys=[place]))
                if isinstance(term, Const):
                    own.constants.append(term)
                elif not isinstance(term, Var):
                    own.is_closed = False
                elif (other := domains.setdefault((number, term), own)) is own:
                    own.keys.append((number, term))
                else:
                    smaller, larger = sorted((own, other), key=lambda domain: len(domain.keys))
                    larger.absorb(smaller)
                    domains |= dict.fromkeys(smaller.keys, larger)
    return [domain for domain in dict.fromkeys(domains.values()) if domain.places]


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
