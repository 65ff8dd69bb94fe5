"""Finds the carried columns: those that a recursion copies unchanged from its recursive atoms to its heads.

In `path(X, Z) :- path(X, Y), edge(Y, Z)`, the first column is carried and the second is not.
"""

from __future__ import annotations

from lemmasql.analysis.strata import Stratum
from lemmasql.syntax.tree import Var
from lemmasql.syntax.walk import positive_atoms

Columns = dict[str, int]  # One position in each relation of a stratum.


def carried_columns(stratum: Stratum) -> list[Columns]:
    """Rows that differ in such a column never meet, so each of its values has a fixpoint of its own."""
    first = stratum.relations[0]
    found = (_follow(stratum, {first.name: position}) for position in first.keys)
    return [columns for columns in found if columns]


def _follow(stratum: Stratum, columns: Columns) -> Columns | None:
    """Trace one relation's column back through the rules, to a position in every relation of the stratum."""
    relations = {relation.name: relation for relation in stratum.relations}
    pending = list(columns)
    while pending:
        name = pending.pop()
        for rule in relations[name].rules:
            carried = rule.head.args[columns[name]]
            for atom in (atom for atom in positive_atoms(rule.body) if atom.relation in relations):
                if not isinstance(carried, Var) or carried not in atom.args:
                    return None
                if atom.relation not in columns:
                    columns[atom.relation] = atom.args.index(carried)
                    pending.append(atom.relation)
                position = columns[atom.relation]
                if atom.args[position] != carried or position in relations[atom.relation].folds:
                    return None
    return columns
