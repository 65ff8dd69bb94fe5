"""Joins a cycle of atoms from the end of each edge that has fewer neighbours, so that a hub's are seldom listed.

Any one order of `e(X, Y), e(Y, Z), e(Z, X)` lists, for some hub, every pair of its neighbours. Instead, each row of the
first atom is extended by the second or by the third, whichever has fewer rows for it, and the other only checks. In a
longer cycle, the extended rows are the edges of a cycle that is one atom shorter.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from lemmasql.analysis.logic import relation_of
from lemmasql.analysis.strata import Stratum
from lemmasql.analysis.terms import call
from lemmasql.rewrite.context import LARGE_ROWS, PassContext
from lemmasql.rewrite.costs import cheapest_order
from lemmasql.rewrite.editor import Editor
from lemmasql.syntax import types
from lemmasql.syntax.tree import Aggregate, Atom, Body, Literal, Not, Rule, Test, Var
from lemmasql.syntax.walk import bound_variables, ordered_variables, positive_atoms, variables

MOST_ATOMS = 8
LONGEST_CYCLE = 5  # Each further atom doubles the number of joins.
RUNAWAY = 20  # The rewrite pays if the best single order gives this many solutions for each row that it reads.


def find_cycle(rule: Rule, stratum: Stratum) -> list[Atom] | None:
    """The shortest cycle, from its most filtered atom on. Each two neighbours share a variable that the rest lack."""
    joins = positive_atoms(rule.body)
    if not 3 <= len(joins) <= MOST_ATOMS or stratum.recursive_positions(rule):
        return None
    own = [variables(atom) for atom in joins]

    def is_cycle(path: list[int]) -> bool:
        pairs = zip(path, [*path[1:], path[0]], strict=True)
        return all((own[a] & own[b]).difference(*(own[n] for n in path if n not in (a, b))) for a, b in pairs)

    paths, found = [[n] for n in range(len(joins))], None
    for length in range(2, LONGEST_CYCLE + 1):
        paths = [
            [*path, n] for path in paths for n in range(path[0], len(joins)) if n not in path and own[n] & own[path[-1]]
        ]
        if length > 2 and (found := next(filter(is_cycle, paths), None)):
            break
    if not found:
        return None
    start = max(range(len(found)), key=lambda place: len(_filters(joins[found[place]], rule)))
    return [joins[n] for n in found[start:] + found[:start]]


def _filters(atom: Atom, rule: Rule) -> list[Literal]:
    """The other literals that need no variable beyond the atom's."""
    bound = set(bound_variables(rule.body))
    others = (literal for literal in rule.body if isinstance(literal, Test | Atom) and literal is not atom)
    return [literal for literal in others if variables(literal) & bound <= variables(atom)]


def runs_away(rule: Rule, stratum: Stratum, context: PassContext) -> bool:
    """Whether it has a cycle, and its pairwise joins would be far larger than its inputs in any order."""
    if context.forced.get("cyclic") is False or not (cycle := find_cycle(rule, stratum)):
        return False
    rows = max(context.statistics.rows(atom.relation) for atom in cycle)
    if context.forced.get("cyclic") or rows < LARGE_ROWS:
        return bool(context.forced.get("cyclic"))
    return max(cheapest_order(tuple(positive_atoms(rule.body)), None, (), context).sizes) >= RUNAWAY * rows


def join_cycles(stratum: Stratum, editor: Editor, context: PassContext) -> None:
    """Extend each edge by the atom with fewer matches. The other only checks, as `not (not ...)`, a semi-join.

    >>> preview(join_cycles, "e(1, 2). t(X, Y, Z) :- e(X, Y), e(Y, Z), e(Z, X).", matches=100)
    t(X, Y, Z) :- t#cycle(X, Y, Z).
    t#side(X, Y) :- e(X, Y).
    t#side2(Y, Z) :- e(Y, Z).
    t#side3(Z, X) :- e(Z, X).
    t#degree(Y, count()) :- t#side2(Y, Z).
    t#degree2(X, count()) :- t#side3(Z, X).
    t#lighter(X, Y) :- t#side(X, Y), t#degree(Y, Value), t#degree2(X, Value2), Value <= Value2.
    t#lighter2(X, Y) :- t#side(X, Y), t#degree(Y, Value), t#degree2(X, Value2), Value > Value2.
    t#cycle(X, Y, Z) :- t#lighter(X, Y), t#side2(Y, Z), not (not t#side3(Z, X)).
    t#cycle(X, Y, Z) :- t#lighter2(X, Y), t#side3(Z, X), not (not t#side2(Y, Z)).
    """

    def change(rule: Rule, _stratum: Stratum) -> Rule:
        if not runs_away(rule, stratum, context) or not (cycle := find_cycle(rule, stratum)):
            return rule
        name, origin = rule.head.relation, rule.origin
        context.choose("cyclic", name, "its atoms form a cycle, entered from the lighter side")
        sides = [
            editor.define(name, "side", ordered_variables(atom), (atom, *_filters(atom, rule)), origin)
            for atom in cycle
        ]
        rest = [literal for literal in rule.body if not any(literal is atom for atom in cycle)]
        bodies = list(_ways_round(sides, [test for test in rest if isinstance(test, Test)], rule, editor))
        found = Atom(editor.new_name(name, "cycle"), tuple(ordered_variables(tuple(sides))))
        editor.put(relation_of(*(Rule(found, body, origin) for body in bodies)))
        editor.keep_repeats(found.relation)
        context.held.inlined.add(found.relation)
        context.held.on_demand.add(found.relation)
        return Rule(rule.head, (found, *rest), origin)

    editor.rewrite_stratum(stratum, change)


def _ways_round(cycle: Sequence[Atom], tests: list[Test], rule: Rule, editor: Editor) -> Iterator[tuple[Literal, ...]]:
    """Bodies that together give each solution of the cycle once."""

    def define(purpose: str, head: Sequence[Var | Aggregate], *body: Literal) -> Atom:
        return editor.define(rule.head.relation, purpose, head, body, rule.origin)

    edge, *others = cycle
    count = Aggregate("count", (), type=types.INT)
    degrees = [
        define("degree", [*(var for var in ordered_variables(side) if var in edge.args), count], side)
        for side in (others[0], others[-1])
    ]
    for comparison, (nearest, *further) in (("<=", others), (">", others[::-1])):
        is_lighter = Test(call(comparison, degrees[0].args[-1], degrees[1].args[-1]))
        edges = define("lighter", ordered_variables(edge), edge, *degrees, is_lighter)
        editor.keep_repeats(edges.relation)
        known = ordered_variables((edges, nearest))
        path: Body = (edges, nearest, *(test for test in tests if variables(test) <= set(known)))
        if further[1:]:
            longer = define("path", known, *path)
            editor.keep_repeats(longer.relation)
            yield from _ways_round([longer, *further], tests, rule, editor)
        elif variables(further[0]) <= set(known):
            yield (*path, Not((Not((further[0],)),)))
        else:
            yield (further[0], *path)
