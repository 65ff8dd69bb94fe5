"""A plan is data that prints, and is the same for whoever carries it out."""

from pathlib import Path

import pytest
from generate import generate

from lemmasql.analysis.analyse import analyse
from lemmasql.compiler import Purpose, compile_logic
from lemmasql.job import Job
from lemmasql.plan.show import show_heading, show_joins
from lemmasql.syntax.names import Role, is_hidden
from lemmasql.syntax.parse import parse

EXAMPLES = Path(__file__).parents[2] / "rules" / "examples"


def shown(rules, purpose):
    steps = compile_logic(analyse(parse(rules)), purpose).procedure.steps
    return [line for step in steps for line in (show_heading(step), *show_joins(step))]


def test_each_recursive_atom_gets_a_variant():
    assert shown("e(1, 2). p(X, Y) :- e(X, Y). p(X, Z) :- p(X, Y), p(Y, Z). never p(X, X).", Purpose.RUN) == [
        "e: loaded",
        "p: a recursive CTE",
        "once:       p(X, Y) :- e(X, Y).",
        "each round: p(X, Z) :- delta p(X, Y), old p(Y, Z).",
        "each round: p(X, Z) :- new p(X, Y), delta p(Y, Z).",
        "constraint#never1: one query",
        "constraint#never1(X) :- p(X, X).",
        "constraint#never1: must be empty",
    ]


def test_a_join_never_starts_a_cross_product_that_it_can_avoid():
    rules = "a(1, 2). q(W, Z) :- a(W, X), a(Y, Z), a(X, Y)."
    assert shown(rules, Purpose.RUN)[-1] == "q(W, Z) :- a(W, X), a(X, Y), a(Y, Z)."


@pytest.mark.parametrize("purpose", [Purpose.RUN, Purpose.SCRIPT, Purpose.STORE])
def test_every_hidden_relation_has_a_role_and_an_owner(purpose):
    for program in (parse(generate(seed).text()) for seed in range(15)):
        written = {rule.head.relation for rule in program.rules} | {line.name for line in program.declarations}
        for relation in compile_logic(analyse(program), purpose).logic.relations.values():
            assert (relation.role is Role.USER) == (relation.name in written)
            assert relation.owner in written
            assert all(rule.head.relation == relation.name for rule in relation.rules)
            assert all(is_hidden(read) != (read in written) for read in relation.reads)


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*/*.dl")), ids=lambda path: path.stem)
def test_a_rule_has_its_own_relation_in_its_head(path):
    job = Job(parse(path), EXAMPLES / path.parent.name)
    for logic in (job.analysed, job.logic, job.forecast().logic):
        assert all(rule.head.relation == name for name, own in logic.relations.items() for rule in own.rules)
