"""Drops the DISTINCTs that cannot change an answer."""

from __future__ import annotations

from dataclasses import replace

from lemmasql.analysis.logic import Logic, Relation
from lemmasql.rewrite.context import LARGE_ROWS, PassContext
from lemmasql.rewrite.editor import Editor
from lemmasql.rewrite.tidy import counted_relations
from lemmasql.syntax.tree import Bind, Rule, Var
from lemmasql.syntax.walk import bound_variables, positive_atoms, variables


def drop_needless_distincts(logic: Logic, context: PassContext) -> Logic:
    """An input may keep its repeats if nothing counts or shows them, and a rule that drops no variable makes none.

    >>> preview(drop_needless_distincts, "e(1, 2). walk(X, Y, Z) :- e(X, Y), e(Y, Z). ends(X, Z) :- walk(X, _, Z).")
    % walk needs no DISTINCT
    """
    editor = Editor(logic)
    strata = editor.strata()
    must_be_sets = {*logic.goals, *counted_relations(logic)}
    for relation in (relation for stratum in reversed(strata) for relation in stratum.relations):
        if relation.repeats == "keep" and relation.name in must_be_sets:
            must_be_sets.update(relation.reads)
    bags: set[str] = set()  # The relations that may really hold a row twice.
    for stratum in (stratum for stratum in strata if not stratum.is_recursive):
        (relation,) = stratum.relations
        reads_a_bag = any(atom.relation in bags for rule in relation.rules for atom in positive_atoms(rule.body))
        if relation.repeats == "keep" and reads_a_bag:
            bags.add(relation.name)
        elif relation.repeats != "merge" or relation.folds:
            continue
        elif relation.input:
            if relation.name not in must_be_sets and _may_keep_repeats(relation, context):
                bags.add(relation.name)
                editor.keep_repeats(relation.name)
        elif len(relation.rules) == 1 and not reads_a_bag:
            is_sound = _keeps_solutions_apart(relation.rules[0], logic)
            chooser = replace(context, notes=[]) if relation.hidden else context
            if is_sound and chooser.choose("no-distinct", relation.name, "its rule cannot give a row twice"):
                editor.keep_repeats(relation.name)
    return editor.finish()


def _may_keep_repeats(relation: Relation, context: PassContext) -> bool:
    """Repeats multiply in joins, so they are kept only if they are few."""
    rows = context.statistics.rows(relation.name)
    pays = rows >= LARGE_ROWS + len(relation.facts) and context.statistics.fan_out(relation.name, relation.keys) < 2
    return context.choose("no-distinct", relation.name, "it has few repeats, and none can show", pays)


def _keeps_solutions_apart(rule: Rule, logic: Logic) -> bool:
    """Whether the head fixes every variable of the body."""
    fixed = {arg for arg in rule.head.args if isinstance(arg, Var)}
    for atom in positive_atoms(rule.body):
        relation = logic.relations[atom.relation]
        group = variables(tuple(atom.args[position] for position in relation.keys))
        if relation.folds and not relation.is_timeline and group <= fixed:  # An aggregate has one row for each group.
            fixed |= variables(atom)
    fixed |= {literal.var for literal in rule.body if isinstance(literal, Bind) and not literal.each}
    return fixed.issuperset(bound_variables(rule.body))
