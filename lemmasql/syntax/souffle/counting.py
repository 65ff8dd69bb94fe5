"""Makes `count`, `sum` and `mean` range over the same solutions as in Soufflé.

Soufflé scans the rows of a lone atom, so that each `_` tells solutions apart, as it does in the common tree. It
copies any other body to a table of its named variables, where each `_` is lost.
"""

from __future__ import annotations

from collections.abc import Sequence

from lemmasql.syntax.names import invent, parent_of
from lemmasql.syntax.souffle.problems import unsupported
from lemmasql.syntax.souffle.schema import Schema
from lemmasql.syntax.souffle.traversal import all_names, in_scope, is_wildcard
from lemmasql.syntax.tree import Aggregate, Atom, Body, Call, Declaration, Literal, Origin, Rule, Test, Var
from lemmasql.syntax.walk import Node, positive_atoms


class Projections:
    """Helper relations that leave out some columns of a declared one."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.declarations: dict[str, Declaration] = {}
        self.rules: list[Rule] = []

    def counted(self, aggregate: Aggregate, lowered: Sequence[Literal]) -> Body:
        """The lowered body of the aggregate, less the `_` that Soufflé does not count."""
        if aggregate.function in ("min", "max") or not _is_copied(aggregate):
            return tuple(lowered)
        # A `_` within a record still counts, since the record as a whole is kept.
        lost = all_names(
            *(arg for atom in positive_atoms(aggregate.bodies[0]) for arg in atom.args if is_wildcard(arg))
        )
        return tuple(self.project(literal, lost) if isinstance(literal, Atom) else literal for literal in lowered)

    def project(self, atom: Atom, lost: set[str]) -> Atom:
        kept = [
            index
            for index, arg in enumerate(atom.args)
            if not (isinstance(arg, Var) and not lost.isdisjoint((arg.name, parent_of(arg.name))))
        ]
        if len(kept) == len(atom.args):
            return atom
        columns = self.schema.columns(self.schema.relations[atom.relation].attributes)
        name = invent(atom.relation, label=",".join(columns[index].name for index in kept) + "#")
        if name not in self.declarations:
            row = tuple(Var(column.name, span=atom.span) for column in columns)
            head = Atom(name, tuple(row[index] for index in kept), span=atom.span)
            self.rules.append(Rule(head, (Atom(atom.relation, row, span=atom.span),), Origin(atom.span)))
            self.declarations[name] = Declaration(name, tuple(columns[index] for index in kept), False, span=atom.span)
        return Atom(name, tuple(atom.args[index] for index in kept), span=atom.span)


def _is_copied(aggregate: Aggregate) -> bool:
    (body,) = aggregate.bodies
    parts = in_scope(aggregate.args, body)
    atoms = positive_atoms(body)
    used = [part for part in in_scope(*atoms) if isinstance(part, Var)]
    ranges = [part for part in parts if isinstance(part, Call) and part.function == "range"]
    named = [*aggregate.args, *(side for pair in _equated(body) for side in pair)]
    for generator in ranges:
        if generator not in named:
            feature = f"a `range` within a term or atom of a `{aggregate.function}`"
            raise unsupported(feature, generator.span, "give its values a name: `x = range(...)`")
    if len(atoms) > 1 or ranges or len(set(used)) < len(used) or any(isinstance(part, Aggregate) for part in parts):
        return True
    if any(map(is_wildcard, used)) and any(set(pair) <= set(used) for pair in _equated(body)):
        # Whether Soufflé copies this body depends on which of the two variables it eliminates.
        feature = f"a `{aggregate.function}` over an atom with both `_` and two equal variables"
        raise unsupported(feature, aggregate.span, "replace each `_` by a variable, to count every row")
    return False


def _equated(body: Body) -> list[tuple[Node, ...]]:
    """The sides of each `=` that has a variable as one of them."""
    constraints = [literal.term for literal in body if isinstance(literal, Test)]
    equations = [term.args for term in constraints if isinstance(term, Call) and term.function == "="]
    return [sides for sides in equations if any(isinstance(side, Var) for side in sides)]
