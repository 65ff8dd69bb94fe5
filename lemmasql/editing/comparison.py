"""Tells whether a rename has left a program's meaning as it was.

A new name can be captured without any error: it may be a keyword, a macro, or a variable in a macro's body. So we
compare the rules once their macros, components, functions and named columns have been resolved. Later stages would
not do, since they order a body by its text.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import zip_longest

from lemmasql.analysis.analyse import Analysis
from lemmasql.analysis.logic import Logic
from lemmasql.errors import NOWHERE, Span
from lemmasql.syntax.names import written
from lemmasql.syntax.tree import Aggregate, Atom, Call, Const, Rank, Rule, Var
from lemmasql.syntax.walk import children, walk


def first_difference(before: Analysis, after: Analysis) -> Span | None:
    """The place of the first relation or rule that differs in more than names."""
    for (old, old_place), (new, new_place) in zip_longest(_shapes(before), _shapes(after), fillvalue=(None, NOWHERE)):
        if old != new:
            return new_place if old_place is NOWHERE else old_place
    return None


def reordered_ties(before: Logic, after: Logic) -> Span | None:
    """The place of a rank whose ties would be settled otherwise, as the order of the variables' names does that."""
    for (place, old), (_, new) in zip(_sort_keys(before), _sort_keys(after), strict=False):
        if len({(was, now) for was, now in zip(old, new, strict=False) if was != now}) > 1:
            return place
    return None


def _sort_keys(logic: Logic) -> Iterator[tuple[Span, list[str]]]:
    for rule in (rule for relation in logic.relations.values() for rule in relation.rules):
        for rank in (term for term in rule.head.args if isinstance(term, Rank)):
            yield rule.origin.span, [written(key.name) for key in rank.keys if isinstance(key, Var)]


def _shapes(analysis: Analysis) -> Iterator[tuple[object, Span]]:
    """Each relation and rule, with a number in place of every name that a program can choose."""
    logic = analysis.resolved
    relations = {name: number for number, name in enumerate(logic.relations)}
    functors = {functor.name: number for number, functor in enumerate(analysis.program.functors)}
    for relation in logic.relations.values():
        yield ([column.type.kind for column in relation.columns], repr(relation.facts)), relation.span
        yield from ((list(_nodes(rule, relations, functors)), rule.origin.span) for rule in relation.rules)
    yield from ((relations.get(output.name), output.span) for output in logic.outputs)


def _nodes(rule: Rule, relations: Mapping[str, int], functors: Mapping[str, int]) -> Iterator[object]:
    variables: dict[Var, int] = {}
    for node in walk(rule):
        yield type(node), len(children(node))
        match node:
            case Var():
                yield variables.setdefault(node, len(variables))
            case Const(str(text)) if text in functors and node.span is NOWHERE:  # this says which functor is called
                yield functors[text]
            case Const():
                yield repr(node.value)
            case Atom():
                yield relations.get(node.relation)
            case Call() | Aggregate() | Rank():
                yield node.function
