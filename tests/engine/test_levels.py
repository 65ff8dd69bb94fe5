"""A levelled plan puts each recursive row after the premises of one of its derivations."""

from dataclasses import replace

import pytest
from test_passes import ALL_OFF, ALL_ON, facts

from lemmasql.analysis.strata import stratify
from lemmasql.compiler import Purpose, compile_logic, optimise
from lemmasql.engine.executor import Executor
from lemmasql.engine.options import Options
from lemmasql.engine.statistics import Measured
from lemmasql.job import Job
from lemmasql.sql.merging import LEVEL
from lemmasql.sql.select import Select
from lemmasql.syntax.parse import parse
from lemmasql.syntax.tree import Output
from lemmasql.syntax.walk import contributed

LARGE = "g(X, Y) :- X in 0..499, K in 1..3, Y = (X * 7 + K * K * 31) mod 500. "
PROGRAMS = [
    "p(X,Y) :- t(X,Y). p(X,Z) :- p(X,Y), p(Y,Z).",
    "p(X,Y) :- e(P,X), e(P,Y), X != Y. p(X,Y) :- p(A,B), e(A,X), e(B,Y).",
    "p(X,Y) :- e(X,Y), u(X). p(X,O) :- f(X,Q), p(Q,R), p(R,O). p(R,O) :- e(X,Q), u(X), p(X,R), p(Q,O).",
    "a(X,Y) :- t(X,Y). b(Z,X) :- a(X,Y), t(Y,Z). a(X,Z) :- b(Y,X), a(Y,Z).",
    "d(X,9) :- u(X). d(Y,min(W)) :- d(X,_), w(X,Y,W). far(X) :- d(X,D), D > 1.",
    LARGE + "p(X,Y) :- g(X,Y). p(X,Z) :- p(X,Y), g(Y,Z).",
    LARGE + "p(X,Y,0) :- g(X,Y), X < 200. p(X,Z,0) :- p(X,Y,_), p(Y,Y,_), g(Y,Z). p(Y,Y,0) :- p(_,Y,_).",
]


@pytest.mark.parametrize("rules", PROGRAMS)
@pytest.mark.parametrize("forced", [ALL_OFF, ALL_ON, ALL_ON | {"loop": False}, {}], ids=["off", "on", "cte", "chosen"])
def test_levels_are_well_founded(rules, forced):
    job = Job(parse(rules + facts(1)), options=Options(threads=2))
    logic = compile_logic(job.analysed, Purpose.STORE).logic
    logic = replace(logic, outputs=tuple(map(Output, logic.relations)))
    plan = optimise(logic, Measured(job.connection, logic, {}), forced, levelled=True)
    job.connection.execute("SET preserve_insertion_order = false")
    catalog = Executor(job.connection, plan, {}, job.options).run().catalog
    recursive = [stratum for stratum in stratify(logic) if stratum.is_recursive]
    assert recursive
    for stratum, relation in ((it, relation) for it in recursive for relation in it.relations):
        columns, derivations = catalog.columns(relation.name), []
        for rule in relation.rules:
            select = Select(rule.body, catalog)
            levels = ["-1", *(f"{select.aliases[n]}.{LEVEL}" for n in stratum.recursive_positions(rule))]
            items = select.items(map(contributed, rule.head.args), columns)
            derivations.append(select.sql([*items, f"greatest({', '.join(levels)}) AS premise"]))
        same = " AND ".join(f"derived.{column} = stored.{column}" for column in columns)
        table = catalog.tables[relation.name]
        unfounded = f"FROM {table} stored ANTI JOIN ({' UNION ALL '.join(derivations)}) derived ON {same}"
        assert job.connection.execute(f"FROM {table} LIMIT 1").fetchall()
        assert job.connection.execute(f"{unfounded} AND premise < stored.{LEVEL}").fetchall() == []
