"""The places where a change to one relation can reach the rules of another. Maintenance starts from these."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from lemmasql.analysis.logic import Relation
from lemmasql.analysis.terms import call
from lemmasql.syntax.tree import Aggregate, Atom, Bind, Body, Const, Literal, Not, Rank, Rule, Term, Test
from lemmasql.syntax.walk import bound_variables, fresh, positive_atoms, variables


class Trigger(NamedTuple):
    """One place where a rule reads a relation.

    `body` has that atom at `position`. Joined with changed rows there, it finds every solution that they may affect.
    `sign` is 1 if a new row can only add solutions, -1 if it can only take them away, and 0 if it may do either.
    `place` is the atom's position in the rule itself, unless it is inside a negation or aggregate.
    """

    rule: Rule
    relation: str
    body: Body
    position: int
    sign: int
    place: int | None


def triggers(relation: Relation) -> list[Trigger]:
    return [trigger for rule in relation.rules for trigger in _triggers(rule, (), rule.body, 1)]


def _triggers(rule: Rule, outer: Body, body: Body, sign: int) -> Iterator[Trigger]:
    flat = _without_subqueries((*outer, *body))
    position = len(positive_atoms(outer))
    for place, literal in enumerate(body):
        match literal:
            case Atom():
                yield Trigger(rule, literal.relation, flat, position, sign, place if body is rule.body else None)
                position += 1
            case Not():
                yield from _triggers(rule, (*outer, *body), literal.body, -sign)
            case Bind(term=Aggregate(bodies=bodies)):
                for inner in bodies:
                    yield from _triggers(rule, (*outer, *body), inner, 0)


def _without_subqueries(body: Body) -> Body:
    """The body, atoms first, without its negations and aggregates and all that needs their values.

    It has every solution that the whole body has, and perhaps more.
    """
    kept: list[Literal] = [*positive_atoms(body)]
    bound = variables(tuple(kept))
    for literal in body:
        match literal:
            case Bind(term=Aggregate()):
                pass
            case Bind(var, term, each) if variables(term) <= bound:
                own = fresh(var.name, var.type) if var in bound else var  # An inner atom may have bound it already.
                kept.append(Bind(own, term, each))
                kept += [Test(call("=", var, own))] if own != var and not var.type.nullable else []
                bound.add(var)
            case Test() if variables(literal) <= bound:
                kept.append(literal)
    return tuple(kept)


def key_positions(relation: Relation) -> list[int]:
    """The columns by which part of the relation can be computed alone: no aggregate or rank bears on them."""

    def is_key(rule: Rule, term: Term) -> bool:
        ranks = [arg for arg in rule.head.args if isinstance(arg, Rank)]
        is_plain = isinstance(term, Const) or term in bound_variables(_without_subqueries(rule.body))
        return is_plain and all(term in rank.groups for rank in ranks)

    return [n for n in relation.keys if all(is_key(rule, rule.head.args[n]) for rule in relation.rules)]
