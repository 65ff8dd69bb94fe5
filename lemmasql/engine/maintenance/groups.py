"""Gives the groups of an aggregate in a body a relation of their own, so that tallies can maintain them."""

from __future__ import annotations

from collections import Counter

from lemmasql.analysis.logic import Logic
from lemmasql.analysis.strata import Stratum
from lemmasql.rewrite.editor import Editor
from lemmasql.syntax.tree import Aggregate, Bind, Rule
from lemmasql.syntax.walk import occurrences, ordered_variables, positive_atoms, variables


def project_groups(logic: Logic) -> Logic:
    """Soufflé's way to total by group reads a whole group just to learn that it exists, whenever its total changes.

        spent(Who, Total) :- sale(_, Who, _), Total = sum { Cents : sale(_, Who, Cents) }.

    The first atom becomes `spent#groups(Who)`, which has one row for each group.
    """
    editor = Editor(logic)

    def change(rule: Rule, stratum: Stratum) -> Rule:
        relation, atoms = logic.relations[rule.head.relation], positive_atoms(rule.body)
        aggregates = any(isinstance(literal, Bind) and isinstance(literal.term, Aggregate) for literal in rule.body)
        if not aggregates or len(atoms) != 1 or stratum.is_recursive or relation.folds or relation.is_ranked:
            return rule
        [atom], uses = atoms, Counter(occurrences(rule))
        live = [var for var in ordered_variables(atom) if uses[var] > atom.args.count(var)]
        if len(live) == len(variables(atom)):
            return rule
        groups = editor.define(relation.name, "groups", live, (atom,), rule.origin)
        return Rule(rule.head, tuple(groups if literal is atom else literal for literal in rule.body), rule.origin)

    return editor.rewrite_rules(change)
