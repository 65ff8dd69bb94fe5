"""Joins a triangle from the lighter end of each edge, so that hubs never meet hubs."""

from __future__ import annotations

from itertools import permutations

from lemmasql.analysis.logic import Logic, relation_of
from lemmasql.analysis.strata import Stratum
from lemmasql.analysis.terms import call
from lemmasql.rewrite.context import WORTHWHILE_ROWS, Context
from lemmasql.rewrite.draft import Draft
from lemmasql.syntax import types
from lemmasql.syntax.tree import Aggregate, Atom, Literal, Not, Rule, Test
from lemmasql.syntax.walk import bound_variables, ordered_variables, positive_atoms, variables

MOST_ATOMS = 6


def find_triangle(rule: Rule, stratum: Stratum) -> tuple[Atom, Atom, Atom] | None:
    """An edge, and the two atoms that lead from its ends to a common third corner. The edge is the best filtered."""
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
    return [
        it
        for it in rule.body
        if isinstance(it, Test | Atom) and it is not atom and variables(it) & bound <= variables(atom)
    ]


def join_triangles(logic: Logic, context: Context) -> Logic:
    """Each edge is extended by the atom with fewer matches, and the other atom only checks."""
    draft, weights = Draft(logic), context.weights(logic)

    def change(rule: Rule, stratum: Stratum) -> list[Rule]:
        name, origin = rule.head.relation, rule.origin
        triangle = find_triangle(rule, stratum)
        pays = bool(triangle) and min(weights[atom.relation] for atom in triangle or ()) >= 20 * WORTHWHILE_ROWS
        if not triangle or not context.choose(
            "cyclic", name, "its atoms form a cycle, entered from the lighter side", pays
        ):
            return [rule]
        edge, left, right = (
            draft.define(name, "side", ordered_variables(atom), (atom, *_filters(atom, rule)), origin)
            for atom in triangle
        )
        tally = Aggregate("count", (), type=types.INT)
        degrees = [
            draft.define(name, "degree", [*(var for var in side.args if var in edge.args), tally], (side,), origin)
            for side in (left, right)
        ]
        rest = [literal for literal in rule.body if not any(literal is atom for atom in triangle)]
        corners = ordered_variables((edge, left))
        found = draft.name(name, "triangle")
        rules = []
        for comparison, extend, check in (("<=", left, right), (">", right, left)):
            lighter = Test(call(comparison, degrees[0].args[-1], degrees[1].args[-1]))
            edges = draft.define(name, "lighter", edge.args, (edge, *degrees, lighter), origin)
            tests = [it for it in rest if isinstance(it, Test) and variables(it) <= set(corners)]
            rules.append(Rule(Atom(found, tuple(corners)), (edges, extend, *tests, Not((Not((check,)),))), origin))
            draft.keep_repeats(edges.relation)
        draft.put(relation_of(*rules))
        draft.keep_repeats(found)
        return [Rule(rule.head, (rules[0].head, *rest), origin)]

    return draft.rewrite_rules(change)
