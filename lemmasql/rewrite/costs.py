"""Finds the order in which a body is cheapest to join, from the measured fan-out of each atom.

The fan-out of an atom is the number of its rows that fit one solution of the atoms before it. It depends on which of
its columns those have bound. Each atom multiplies the solutions by its fan-out, and an order costs as much as the
solutions that pass through it.

    sub(C, I) :- delta sub(C, A), sub(C, B), both(I, A, B).      sub has 60 rows for each C, and both has 5 for each A

    delta sub(C, A)    1 solution              delta sub(C, A)    1 solution
    sub(C, B)          60                      both(I, A, B)      5
    both(I, A, B)      60                      sub(C, B)          5 at most, as it only filters

The search keeps the few cheapest ways to join some one atom, then some two, and so on.
"""

from __future__ import annotations

from collections.abc import Container, Iterator
from heapq import nsmallest
from typing import NamedTuple, TypeGuard

from lemmasql.rewrite.context import PassContext
from lemmasql.syntax.tree import Aggregate, Atom, Bind, Body, Call, Literal, Term, Test, Var
from lemmasql.syntax.walk import bound_variables, variables

BEAM = 6  # how many ways are kept
FILTERED = 0.5  # the share of solutions that is taken to pass a test
GUESSED_FAN_OUT = 30  # for each free column of a recursive relation that has not been measured
GUESSED_ROWS = 1_000_000
# A row from the index of a recursion costs about this many from the hash table of a finished relation.
STATE_WEIGHT = 4


class Order(NamedTuple):
    """`sizes` has the solutions that are expected after each of the literals at `positions`."""

    cost: float
    positions: tuple[int, ...]
    sizes: tuple[float, ...]
    bound: frozenset[Var]


def solved(literal: Literal) -> list[tuple[Var, Term]]:
    """Each variable that an equation can give a value, with the term for it. It then serves as the key of a join."""
    match literal:
        case Test(Call("=", (left, right))) if left.type.required == right.type.required:
            sides = ((left, right), (right, left))
            return [(var, term) for var, term in sides if isinstance(var, Var) and var not in variables(term)]
    return []


def is_formula(literal: Literal) -> TypeGuard[Bind]:
    """Whether it only names a value that an expression gives, with no join of its own."""
    return isinstance(literal, Bind) and not literal.each and not isinstance(literal.term, Aggregate)


def _equated(body: Body) -> Iterator[tuple[set[Var], set[Var]]]:
    """The variables from which the two sides of each equation are computed, either way round."""
    sources: dict[Var, set[Var]] = {}

    def sources_of(term: Term) -> set[Var]:
        return {source for var in variables(term) for source in sources.get(var, [var])}

    for bind in filter(is_formula, body):
        sources[bind.var] = sources_of(bind.term)
    for literal in body:
        match literal:
            case Test(Call("=", (left, right))) if (own := sources_of(left)) and (other := sources_of(right)):
                yield from ((own, other), (other, own))


def cheapest_order(body: Body, first: int | None, recursive: Container[str], context: PassContext) -> Order:
    """If the atom at `first` is to start, the sizes are for one row of it."""
    return _Search(body, recursive, context).run(first)


class _Search:
    def __init__(self, body: Body, recursive: Container[str], context: PassContext) -> None:
        self.body, self.recursive, self.context = body, recursive, context
        self.atoms = {position: atom for position, atom in enumerate(body) if isinstance(atom, Atom)}
        self.own = {position: frozenset(variables(atom)) for position, atom in self.atoms.items()}
        outer = set(bound_variables(body))
        self.needs = {
            position: variables(literal.term if isinstance(literal, Bind) else literal) & outer
            for position, literal in enumerate(body)
            if position not in self.atoms
        }
        self.equations = [(var, variables(term)) for literal in body for var, term in solved(literal)]

    def run(self, first: int | None) -> Order:
        self.has_no_choice = first is not None and len(self.atoms) == 2  # Then measuring would be wasted.
        start = Order(0, (), (), frozenset()) if first is None else Order(0, (first,), (1,), self.own[first])
        orders = [self.with_ready_literals(start)]
        for _ in range(len(self.atoms) - (first is not None)):
            best: dict[frozenset[int], Order] = {}
            for longer in (self.joined(order, position) for order in orders for position in self.candidates(order)):
                joined = frozenset(longer.positions)
                if joined not in best or longer.cost < best[joined].cost:
                    best[joined] = longer
            orders = nsmallest(BEAM, best.values(), key=_merit)
        return orders[0]

    def keys(self, order: Order) -> frozenset[Var]:
        return order.bound.union(var for var, needs in self.equations if needs <= order.bound)

    def candidates(self, order: Order) -> list[int]:
        """An atom that only filters goes next in any case. One that shares nothing does only if it is tiny.

        A join on computed values, as in `lower(X) = lower(Y)`, has no measured fan-out. It only beats a product.
        """
        keys, left = self.keys(order), [position for position in self.atoms if position not in order.positions]
        if filters := [position for position in left if self.own[position] <= keys]:
            return [min(filters, key=lambda position: self.atoms[position].relation in self.recursive)]
        linked = [position for position in left if self.own[position] & keys]
        if not linked:
            sides = [own for own, other in _equated(self.body) if other <= order.bound]
            linked = [position for position in left if any(own <= self.own[position] for own in sides)]
        apart = (position for position in left if position not in linked)
        return linked + [n for n in apart if not linked or self.rows(self.atoms[n].relation) < GUESSED_FAN_OUT]

    def joined(self, order: Order, position: int) -> Order:
        atom, keys, before = self.atoms[position], self.keys(order), order.sizes[-1] if order.sizes else 1
        given = [n for n, arg in enumerate(atom.args) if not isinstance(arg, Var) or arg in keys]
        after = before * self.fan_out(atom, given)
        weight = 0 if len(given) == len(atom.args) else STATE_WEIGHT if atom.relation in self.recursive else 1
        cost = order.cost + before + weight * after
        bound = order.bound | self.own[position]
        return self.with_ready_literals(Order(cost, (*order.positions, position), (*order.sizes, after), bound))

    def with_ready_literals(self, order: Order) -> Order:
        """Tests, negations and bindings come as soon as their variables have values."""
        cost, positions, sizes, bound = order
        while ready := [n for n, needs in self.needs.items() if needs <= bound and n not in positions]:
            literal, size = self.body[ready[0]], sizes[-1] if sizes else 1
            if isinstance(literal, Bind):
                bound, size = bound | {literal.var}, size * (GUESSED_FAN_OUT if literal.each else 1)
            elif not solved(literal):  # An equation has been counted in the fan-out of the atom that it joins.
                size *= FILTERED
            positions, sizes = (*positions, ready[0]), (*sizes, size)
        return Order(cost, positions, sizes, bound)

    def rows(self, name: str) -> int:
        return GUESSED_ROWS if name in self.recursive else self.context.statistics.rows(name)

    def fan_out(self, atom: Atom, given: list[int]) -> float:
        name, free = atom.relation, len(atom.args) - len(given)
        if not free:
            return FILTERED
        if not given:
            return self.rows(name)
        if name not in self.recursive:
            return 1 if self.has_no_choice else self.context.statistics.fan_out(name, given)
        if sample := self.context.stop and self.context.stop.so_far.get(name):  # It has yet to grow.
            return 2 * self.context.statistics.fan_out(sample, given)
        return float(GUESSED_FAN_OUT**free)


def _merit(order: Order) -> float:
    """Each solution that is left must still pass through the rest of the body."""
    return order.cost + 2 * order.sizes[-1]
