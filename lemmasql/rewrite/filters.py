"""Moves a reader's filters into the relation that it reads, where nothing else needs the other rows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from lemmasql.analysis.logic import Logic
from lemmasql.analysis.strata import Stratum
from lemmasql.rewrite.carried import carried_columns
from lemmasql.rewrite.context import PassContext
from lemmasql.rewrite.editor import Editor
from lemmasql.syntax import types
from lemmasql.syntax.names import written
from lemmasql.syntax.show import show
from lemmasql.syntax.tree import Aggregate, Atom, Body, Call, Const, Literal, Not, Rule, Test, Var
from lemmasql.syntax.walk import positive_atoms, substitute, variables, walk

MOST_PASSED_ON = 16  # filters: each relation of a long chain would otherwise test those of all the later ones


def push_filters(logic: Logic, context: PassContext) -> Logic:
    """Move filters on a recursion's carried columns to its base cases, so that it starts from fewer rows.

    >>> preview(push_filters, '''
    ...     edge(1, 2). answer(Y) :- path(1, Y). output answer.
    ...     path(X, Y) :- edge(X, Y). path(X, Z) :- path(X, Y), edge(Y, Z).''')
    path(X, Y) :- edge(X, Y), X = 1.
    path(X, Z) :- path(X, Y), edge(Y, Z).
    """
    editor, goals = Editor(logic), set(logic.goals)
    uses: dict[str, list[tuple[str, Atom, Body]]] = defaultdict(list)
    faults = {check.relation: written(check.relation) for check in logic.checks if check.kind == "fault"}
    for stratum in reversed(editor.strata()):
        # A recursion that is read only for given values has faults only there, so its own checks do not count as uses.
        outside = [
            (atom, body)
            for name in stratum.names
            for reader, atom, body in uses[name]
            if not stratum.is_recursive or faults.get(reader) not in stratum.members
        ]
        is_whole = any(relation.is_ranked or relation.is_base for relation in stratum.relations)
        if len(outside) == 1 and not is_whole and goals.isdisjoint(stratum.names):
            # Where the filter decides which faults are found, it is part of the meaning and cannot be switched off.
            is_required = sum(len(uses[name]) for name in stratum.names) > 1
            chooser = replace(context, forced={"push": True}) if is_required else context
            _push(editor, stratum, *outside[0], chooser)
        for body in _bodies(editor.relations[name].rules for name in stratum.names):
            for atom in positive_atoms(body):
                uses[atom.relation].append((stratum.names[0], atom, body))
    return editor.finish()


def _bodies(rules: Iterator[tuple[Rule, ...]]) -> Iterator[Body]:
    for node in walk(tuple(rules)):
        if isinstance(node, Rule | Not):
            yield node.body
        elif isinstance(node, Aggregate):
            yield from node.bodies


def _push(editor: Editor, stratum: Stratum, use: Atom, body: Body, context: PassContext) -> None:
    first = stratum.relations[0]
    carried = carried_columns(stratum) if stratum.is_recursive else [{first.name: n} for n in first.keys]
    args = [use.args[columns[use.relation]] for columns in carried]
    own = variables(tuple(args))
    filters = [item for item in body if item is not use and variables(item) and variables(item) <= own]
    filters = [item for item in filters if isinstance(item, Test) or _can_seed(item, stratum, editor)]
    filters = filters if stratum.is_recursive else filters[:MOST_PASSED_ON]
    shown = ", ".join([*(show(arg) for arg in args if isinstance(arg, Const)), *map(show, filters)])
    if not shown or not context.choose("push", use.relation, f"its one reader needs only the rows with {shown}"):
        return

    def restrict(rule: Rule) -> Rule:
        if stratum.recursive_positions(rule):
            return rule
        terms = [rule.head.args[columns[rule.head.relation]] for columns in carried]
        pairs = list(zip(args, terms, strict=True))
        equalities = [Test(Call("=", (term, arg), types.BOOL)) for arg, term in pairs if isinstance(arg, Const)]
        moved = [substitute(item, {arg: term for arg, term in pairs if isinstance(arg, Var)}) for item in filters]
        joined = variables(tuple(positive_atoms(rule.body)))
        moved = [
            Not((Not((item,)),)) if isinstance(item, Atom) and variables(item) - joined else item for item in moved
        ]
        return Rule(rule.head, (*rule.body, *equalities, *moved), rule.origin)

    editor.put(*(relation.with_rules(map(restrict, relation.rules)) for relation in stratum.relations))


def _can_seed(literal: Literal, stratum: Stratum, editor: Editor) -> bool:
    """Whether an atom can serve as a filter. It pays only for a recursion, and must not depend on that."""
    if not isinstance(literal, Atom) or not stratum.is_recursive:
        return False
    return editor.finish().needed_for([literal.relation]).isdisjoint(stratum.names)
