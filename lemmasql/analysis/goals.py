"""A query is a program whose one output is the answer to a rule body."""

from __future__ import annotations

from lemmasql.analysis.lowering import named_variables
from lemmasql.syntax.definitions import with_cases
from lemmasql.syntax.names import Role, invent
from lemmasql.syntax.parse import parse_goal
from lemmasql.syntax.tree import Atom, Origin, Output, Program, Rule

ANSWER = invent("query", Role.ANSWER)


def with_goal(program: Program, goal: str) -> Program:
    """The answer has a column for each named variable of the goal, under the variable's own name."""
    body, span = parse_goal(goal)
    body = with_cases(body, program.variants, span)
    shown = named_variables(body)
    rule = Rule(Atom(ANSWER, shown, span=span), body, Origin(span))
    output = Output(ANSWER, tuple(var.name for var in shown), span=span)
    return program._replace(rules=(*program.rules, rule), outputs=(output,))
