"""Drops the rules that empty relations disable. What is left of a large recursion is often several small ones."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from lemmasql.analysis.logic import Logic, Relation
from lemmasql.analysis.strata import Stratum
from lemmasql.rewrite.context import PassContext
from lemmasql.rewrite.editor import Editor
from lemmasql.syntax.tree import Not, Rule
from lemmasql.syntax.walk import positive_atoms


def drop_rules_without_input(logic: Logic, context: PassContext) -> Logic:
    """Drop each rule that needs a row of an empty input, directly or not, and each negation of one.

    >>> preview(drop_rules_without_input, '''
    ...     input shut(x: int). edge(1, 2). open(1).
    ...     open(Y) :- open(X), edge(X, Y), not shut(Y).
    ...     open(X) :- shut(X), edge(X, _).''', empty=["shut"])
    open(Y) :- open#base(Y).
    open(Y) :- open(X), edge(X, Y).
    """
    editor, derived = Editor(logic), [relation for relation in logic.relations.values() if not relation.is_base]
    _drop(derived, lambda name: context.statistics.rows(name) > 0, editor, context)
    return editor.finish()


def drop_disabled_rules(stratum: Stratum, editor: Editor, context: PassContext) -> None:
    """The same for one stratum, once it is known which of the relations before it came out empty.

    >>> preview(drop_disabled_rules, "e(1, 2). loop(X) :- e(X, X). far(Y) :- loop(X), e(X, Y).", empty=["loop"])
    % far has no rules
    """
    if not context.levelled:  # The levels of separate recursions could not be compared.
        _drop(stratum.relations, lambda name: context.statistics.rows(name) > 0, editor, context)


def _drop(relations: Sequence[Relation], has_rows: Callable[[str], bool], editor: Editor, context: PassContext) -> None:
    """`has_rows` knows of the other relations."""
    own, filled = {relation.name for relation in relations}, _may_have_rows(relations, has_rows)

    def can_hold(rule: Rule | Not) -> bool:
        names = (atom.relation for atom in positive_atoms(rule.body))
        return all(name in filled if name in own else has_rows(name) for name in names)

    def without_idle_negations(rule: Rule) -> Rule:
        body = tuple(literal for literal in rule.body if not isinstance(literal, Not) or can_hold(literal))
        return rule if len(body) == len(rule.body) else replace(rule, body=body)

    for relation in relations:
        left = relation.with_rules(map(without_idle_negations, filter(can_hold, relation.rules)))
        # The aggregates of a relation are those of its rules, so the last rule that has one must stay.
        keeps_meaning = relation.name not in filled or left.folds == relation.folds
        reason = "an empty relation disables some of its rules or negations"
        if left.rules != relation.rules and keeps_meaning and context.choose("empty", relation.name, reason):
            editor.put(left)


def _may_have_rows(relations: Sequence[Relation], has_rows: Callable[[str], bool]) -> set[str]:
    """Each rule waits for the relations among `relations` that it reads, and then fills its own."""
    own, filled = {relation.name for relation in relations}, set[str]()
    waiting: dict[str, list[tuple[set[str], str]]] = defaultdict(list)
    pending = [relation.name for relation in relations if relation.always_has_a_row]
    for rule in (rule for relation in relations for rule in relation.rules):
        read = {atom.relation for atom in positive_atoms(rule.body)}
        if all(map(has_rows, read - own)):
            missing = read & own
            pending += [] if missing else [rule.head.relation]
            for name in missing:
                waiting[name].append((missing, rule.head.relation))
    while pending:
        filled.add(name := pending.pop())
        for missing, head in waiting.pop(name, ()):
            missing.discard(name)
            pending += [] if missing else [head]
    return filled
