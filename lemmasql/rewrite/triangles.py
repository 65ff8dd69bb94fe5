"""Joins a triangle from the end of each edge that has fewer neighbours, so that a hub's are seldom listed."""

from __future__ import annotations

from itertools import permutations

from lemmasql.analysis.logic import Logic, relation_of
from lemmasql.analysis.strata import Stratum
from lemmasql.analysis.terms import call
from lemmasql.rewrite.context import LARGE_ROWS, PassContext
from lemmasql.rewrite.editor import Editor
from lemmasql.syntax import types
from lemmasql.syntax.tree import Aggregate, Atom, Literal, Not, Rule, Test
from lemmasql.syntax.walk import bound_variables, ordered_variables, positive_atoms, variables

MOST_ATOMS = 6


def find_triangle(rule: Rule, stratum: Stratum) -> tuple[Atom, Atom, Atom] | None:
    """An edge, and the two atoms that lead from its ends to a third corner. The edge is the most filtered atom."""
    joins = positive_atoms(rule.body)
    if stratum.recursive_positions(rule) or len(joins) > MOST_ATOMS:
        return None
    triangles = [
        (edge, left, right)
        for edge, left, right in permutations(joins, 3)
        for own, first, second in [(variables(edge), variables(left), variables(right))]
        if (own & first) - second and (own & second) - first and first - own and first - own == second - own
    ]
    return max(triangles, key=lambda triangle: len(_filters(triangle[0], rule)), default=None)


def _filters(atom: Atom, rule: Rule) -> list[Literal]:
    """The other literals that need no variable beyond the atom's."""
    bound = set(bound_variables(rule.body))
    others = (literal for literal in rule.body if isinstance(literal, Test | Atom) and literal is not atom)
    return [literal for literal in others if variables(literal) & bound <= variables(atom)]


def join_triangles(logic: Logic, context: PassContext) -> Logic:
    """Extend each edge by the atom with fewer matches. The other only checks, as `not (not ...)`, a semi-join.

    >>> preview(join_triangles, "e(1, 2). t(X, Y, Z) :- e(X, Y), e(Y, Z), e(Z, X).")
    t(X, Y, Z) :- t#triangle(X, Y, Z).
    t#side(X, Y) :- e(X, Y).
    t#side2(Y, Z) :- e(Y, Z).
    t#side3(Z, X) :- e(Z, X).
    t#degree(Y, count()) :- t#side2(Y, Z).
    t#degree2(X, count()) :- t#side3(Z, X).
    t#lighter(X, Y) :- t#side(X, Y), t#degree(Y, Value), t#degree2(X, Value2), Value <= Value2.
    t#lighter2(X, Y) :- t#side(X, Y), t#degree(Y, Value), t#degree2(X, Value2), Value > Value2.
    t#triangle(X, Y, Z) :- t#lighter(X, Y), t#side2(Y, Z), not (not t#side3(Z, X)).
    t#triangle(X, Y, Z) :- t#lighter2(X, Y), t#side3(Z, X), not (not t#side2(Y, Z)).
    """
    editor, weights = Editor(logic), context.weights(logic)

    def change(rule: Rule, stratum: Stratum) -> Rule:
        name, origin = rule.head.relation, rule.origin
        if not (triangle := find_triangle(rule, stratum)):
            return rule
        pays = min(weights[atom.relation] for atom in triangle) >= LARGE_ROWS
        if not context.choose("cyclic", name, "its atoms form a cycle, entered from the lighter side", pays):
            return rule
        edge, left, right = (
            editor.define(name, "side", ordered_variables(atom), (atom, *_filters(atom, rule)), origin)
            for atom in triangle
        )
        count = Aggregate("count", (), type=types.INT)
        degrees = [
            editor.define(name, "degree", [*(var for var in side.args if var in edge.args), count], (side,), origin)
            for side in (left, right)
        ]
        rest = [literal for literal in rule.body if not any(literal is atom for atom in triangle)]
        corners = ordered_variables((edge, left))
        found = editor.new_name(name, "triangle")
        rules = []
        for comparison, extend, check in (("<=", left, right), (">", right, left)):
            lighter = Test(call(comparison, degrees[0].args[-1], degrees[1].args[-1]))
            edges = editor.define(name, "lighter", edge.args, (edge, *degrees, lighter), origin)
            tests = [test for test in rest if isinstance(test, Test) and variables(test) <= set(corners)]
            rules.append(Rule(Atom(found, tuple(corners)), (edges, extend, *tests, Not((Not((check,)),))), origin))
            editor.keep_repeats(edges.relation)
        editor.put(relation_of(*rules))
        editor.keep_repeats(found)
        return Rule(rule.head, (rules[0].head, *rest), origin)

    return editor.rewrite_rules(change)
