"""Computes half of a recursion whose rules treat two columns alike."""

from __future__ import annotations

from dataclasses import replace
from itertools import combinations

from lemmasql.analysis.internal_functions import internal_call
from lemmasql.analysis.logic import Relation
from lemmasql.analysis.strata import Stratum
from lemmasql.analysis.terms import call
from lemmasql.rewrite.carried import carried_columns
from lemmasql.rewrite.context import WORTHWHILE_ROWS, PassContext
from lemmasql.rewrite.editor import Editor
from lemmasql.rewrite.matching import alike
from lemmasql.syntax.names import Role
from lemmasql.syntax.tree import Atom, Bind, Origin, Rule, Test
from lemmasql.syntax.walk import N, Node, fresh, rename_relations, transform

Pair = tuple[int, int]


def halve_symmetric_recursion(stratum: Stratum, editor: Editor, context: PassContext) -> None:
    """Keep only the row with the lesser value first, of each pair of rows that mirror each other.

    If the mirror image of each linear rule is a rule too, then a row's image derives the images of all that the row
    derives. So nothing is lost by following only one of the two.

    >>> preview(halve_symmetric_recursion, '''
    ...     up(1, 2). peer(X, Y) :- up(X, P), up(Y, P).
    ...     peer(X, Y) :- peer(P, Q), up(X, P), up(Y, Q).''')
    peer(X, Y) :- peer#half(X, Y).
    peer(Y, X) :- peer#half(X, Y), X != Y.
    peer#half(End, End2) :- up(X, P), up(Y, P), End = #lesser(X, Y), End2 = #greater(X, Y).
    peer#half(End, End2) :- peer#half(P, Q), up(X, P), up(Y, Q), End = #lesser(X, Y), End2 = #greater(X, Y).
    """
    (relation, *others) = stratum.relations
    if not stratum.is_recursive or others or relation.folds or not stratum.is_linear or carried_columns(stratum):
        return
    pair = next((pair for pair in combinations(relation.keys, 2) if _is_symmetric(relation, pair)), None)
    reason = "its rules treat two columns alike, so only one row of each pair is computed"
    if pair and context.choose("halve", relation.name, reason, context.weight(stratum) >= WORTHWHILE_ROWS):
        _halve(editor, relation, pair)
        context.held.decode_on_demand(relation.name)


def _mirrored(node: N, name: str, pair: Pair) -> N:
    def swap(part: Node) -> Node:
        if not isinstance(part, Atom) or part.relation != name:
            return part
        args = list(part.args)
        args[pair[0]], args[pair[1]] = args[pair[1]], args[pair[0]]
        return replace(part, args=tuple(args))

    return transform(node, swap)


def _is_symmetric(relation: Relation, pair: Pair) -> bool:
    first, second = (relation.columns[position].type for position in pair)
    if first != second or first.nullable or "float" in first.kind:
        return False
    images = (_mirrored(rule, relation.name, pair) for rule in relation.rules)
    return all(
        any(alike(image.head.args, image.body, rule.head.args, rule.body) for rule in relation.rules)
        for image in images
    )


def _halve(editor: Editor, relation: Relation, pair: Pair) -> None:
    half = editor.new_name(relation.name, Role.HALF)

    def ordered(rule: Rule) -> Rule:
        args, body = list(rule.head.args), list(rule.body)
        for position, function in zip(pair, ("#lesser", "#greater"), strict=True):
            args[position] = var = fresh("End", args[position].type)
            body.append(Bind(var, internal_call(function, *(rule.head.args[n] for n in pair))))
        return Rule(replace(rule.head, args=tuple(args)), tuple(body), rule.origin)

    row, origin = relation.atom(), Origin(relation.span)
    stored = replace(row, relation=half)
    differs = Test(call("!=", *(row.args[position] for position in pair)))
    both = (Rule(row, (stored,), origin), Rule(_mirrored(row, relation.name, pair), (stored, differs), origin))
    rules = rename_relations(tuple(map(ordered, relation.rules)), {relation.name: half})
    editor.put(replace(relation, name=half, rules=rules), replace(relation, rules=both, repeats="keep"))
