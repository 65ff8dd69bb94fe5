"""Joins the finished relations of a recursive rule with each other once, rather than in each variant and round."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from math import sqrt

from lemmasql.analysis.strata import Stratum
from lemmasql.rewrite.context import LARGE_ROWS, WORTHWHILE_ROWS, PassContext
from lemmasql.rewrite.editor import Editor
from lemmasql.syntax.tree import Atom, Bind, Literal, Rule, Var
from lemmasql.syntax.walk import bound_variables, ordered_variables, positive_atoms, substitute, variables

MOST_GROWTH = 3  # A group takes in an atom only if that multiplies its rows by less than this.
WORST_GROWTH, WORST_ROWS = 30, 5_000_000  # A join is left to the rounds if hubs could take it past both.


def join_finished_atoms(stratum: Stratum, editor: Editor, context: PassContext) -> None:
    """Group the finished atoms that join without growing. Each group becomes a relation with only the needed columns.

    That leaves fewer joins to plan, smaller hash tables, and less text to intern.

    >>> preview(join_finished_atoms, '''
    ...     call(1, 2). caller(1, 3). direct(1). live(3).
    ...     live(To) :- live(From), caller(Site, From), direct(Site), call(Site, To).''')
    live(To) :- live#base(To).
    live(To) :- live(From), live#fixed(From, To).
    live#fixed(From, To) :- caller(Site, From), direct(Site), call(Site, To).
    """
    if not stratum.is_recursive or stratum.has_running_totals or stratum.relations[0].is_timeline:
        return
    if not context.forced.get("prejoin", context.weight(stratum) >= WORTHWHILE_ROWS):
        return
    made: dict[Hashable, str] = {}  # Rules with several heads have the same groups.

    def change(rule: Rule, _stratum: Stratum) -> Rule:
        if not stratum.recursive_positions(rule):
            return rule
        body, outer = list(rule.body), set(bound_variables(rule.body))
        for group in _groups(
            [atom for atom in positive_atoms(rule.body) if atom.relation not in stratum.members], context
        ):
            filters = _dependants(group, body, outer)
            rest = [literal for literal in body if not any(literal is joined for joined in (*group, *filters))]
            needed = variables((rule.head, *rest))
            head = [var for var in bound_variables((*group, *filters)) if var in needed]
            # One atom is worth a relation of its own only if that is much smaller.
            shrinks = (filters or len(head) < len(group[0].args)) and _rows(group[0], context) >= LARGE_ROWS
            computes_text = any(isinstance(item, Bind) and item.var.type.kind == "text" for item in filters)
            reason = "its finished relations are joined once, before the rounds"
            if (group[1:] or shrinks or computes_text) and context.choose("prejoin", rule.head.relation, reason):
                if (shape := _shape(head, (*group, *filters))) not in made:
                    made[shape] = editor.define(
                        rule.head.relation, "fixed", head, (*group, *filters), rule.origin
                    ).relation
                joins = [*positive_atoms(tuple(rest)), Atom(made[shape], tuple(head))]
                body = [*joins, *(literal for literal in rest if not isinstance(literal, Atom))]
        return rule if body == list(rule.body) else Rule(rule.head, tuple(body), rule.origin)

    editor.rewrite_stratum(stratum, change)


def _dependants(group: list[Atom], body: list[Literal], outer: set[Var]) -> list[Literal]:
    """The tests, negations and bindings that need only the group.

    A range could make it far larger. A decimal that outgrows its column is an error, even in a row that no round reads.
    """
    known, found = variables(tuple(group)), list[Literal]()
    for literal in body:
        needs = variables(literal.term if isinstance(literal, Bind) else literal) & outer
        if (
            not isinstance(literal, Atom)
            and not (isinstance(literal, Bind) and (literal.each or literal.var.type.kind == "decimal"))
            and set() < needs <= known
        ):
            found.append(literal)
            known |= {literal.var} if isinstance(literal, Bind) else set()
    return found


def _rows(atom: Atom, context: PassContext) -> int:
    return context.statistics.rows(atom.relation)


def _groups(atoms: list[Atom], context: PassContext) -> list[list[Atom]]:
    """Two groups merge if one has few rows for each row of the other. The result then is hardly larger than either."""
    groups = [[atom] for atom in sorted(atoms, key=lambda atom: _rows(atom, context))]
    while pair := next(
        ((own, other) for own in groups for other in groups if own is not other and _extends(own, other, context)), None
    ):
        groups = [[*pair[0], *pair[1]] if group is pair[0] else group for group in groups if group is not pair[1]]
    return groups


def _extends(group: list[Atom], other: list[Atom], context: PassContext) -> bool:
    """Every atom of a group has few rows for each row of its first atom, so it is enough to ask about that one."""
    known, atom = variables(tuple(group)), other[0]
    given = [n for n, arg in enumerate(atom.args) if not isinstance(arg, Var) or arg in known]
    if known.isdisjoint(atom.args):
        return False
    if len(given) == len(atom.args):
        return True
    fan_out = context.statistics.fan_out(atom.relation, given)
    return fan_out < MOST_GROWTH and not _may_meet_in_hubs(group, atom, fan_out, context)


def _may_meet_in_hubs(group: list[Atom], atom: Atom, fan_out: float, context: PassContext) -> bool:
    """A low fan-out allows a few keys with many rows, and most of the group's rows could have just those keys.

    By the Cauchy-Schwarz inequality, the join adds at most the root of the product of the two sides' agreeing pairs.
    """
    side = max(group, key=lambda own: len(variables(own) & variables(atom)))
    shared = [n for n, arg in enumerate(side.args) if not isinstance(arg, Var) or arg in atom.args]
    rows, pairs = _rows(side, context), _rows(atom, context) * (fan_out - 1)
    allowed = max(WORST_ROWS, WORST_GROWTH * (rows + _rows(atom, context)))
    if rows * sqrt(pairs) <= allowed:  # It is safe even if all the rows agree, so they need not be measured.
        return False
    return sqrt(rows * context.statistics.fan_out(side.relation, shared) * pairs) > allowed


def _shape(head: Sequence[Var], body: tuple[Literal, ...]) -> Hashable:
    """What two groups have in common if they differ only in the names of their variables."""
    plain = {var: Var(str(number), var.type) for number, var in enumerate(ordered_variables(body))}
    return substitute((*head, *body), plain)
