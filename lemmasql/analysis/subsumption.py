"""Soufflé's subsumption of a minimum or maximum, where an aggregate cannot stand for it.

In a recursion, `d(x, a) <= d(x, b) :- b < a.` is first tried as the head `d(x, min(a))`, which is fast and which a
store can maintain. Analysis refuses that if the answer depends on the order of evaluation. Soufflé allows any order, so
the program then goes back to deleting rows as it runs.
"""

from __future__ import annotations

from dataclasses import replace

from lemmasql.syntax.tree import Aggregate, Program, Rule

ORDER_MATTERS = {"not-monotone", "unsupported"}  # the codes of those refusals


def with_fallbacks(program: Program) -> Program:
    names = {selection.relation for selection, _ in program.fallbacks}

    def plain(rule: Rule) -> Rule:
        args = (arg.args[0] if isinstance(arg, Aggregate) and not arg.bodies else arg for arg in rule.head.args)
        return replace(rule, head=replace(rule.head, args=tuple(args))) if rule.head.relation in names else rule

    return program._replace(
        rules=(*map(plain, program.rules), *(rule for _, rules in program.fallbacks for rule in rules)),
        selections=(*program.selections, *(selection for selection, _ in program.fallbacks)),
        fallbacks=(),
    )
