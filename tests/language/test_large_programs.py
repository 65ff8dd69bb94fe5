"""Programs that are large in each direction still run, and compile to scripts that run."""

import pytest
from helpers import refusal, run, run_script

import lemmasql

RULES = 300
CHAIN = "".join(f"p{n + 1}(X) :- p{n}(X).\n" for n in range(RULES))
DIAMONDS = "".join(f"p{n + 1}(X) :- p{n}(X), p{n}(X), p{max(n - 1, 0)}(X).\n" for n in range(30))
BODY = ", ".join(f"e(X{n}, X{n + 1})" for n in range(30))
PROGRAMS = {
    "chain": (f"p0(1). {CHAIN} q(X) :- p{RULES}(X).", {(1,)}),
    "cycle": (f"p0(1). {CHAIN} p0(X) :- q(X). q(X) :- p{RULES}(X).", {(1,)}),
    "diamonds": (f"p0(1). {DIAMONDS} q(X) :- p30(X).", {(1,)}),
    "union": ("p(0). " + "".join(f"q(X, {n}) :- p(X).\n" for n in range(RULES)), {(0, n) for n in range(RULES)}),
    "body": (f"e(I, I + 1) :- I in 0..30. q(X0, X30) :- {BODY}.", {(0, 30), (1, 31)}),
    "facts": ("".join(f'p({n}, "it\'s", 0.5).\n' for n in range(2000)) + "q(sum(X)) :- p(_, _, X).", {(1000,)}),
}


@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.slow
def test_large_program(name):
    rules, rows = PROGRAMS[name]
    assert run(f"{rules} output q.") == run_script(f"{rules} output q.") == {"q": rows}


@pytest.mark.parametrize("body", ["X = " + "+".join("1" * 3000), ", ".join(["p(X)"] * 2000)], ids=["deep", "long"])
def test_a_body_past_the_limits_is_refused_in_a_rule_and_in_a_goal(body):
    assert refusal(f"p(1). q(X) :- {body}.").diagnostics[0].code == "limit"
    with lemmasql.connect() as db:
        db.set_rules("p(1).")
        for ask in (db.query, db.why, db.why_not):
            with pytest.raises(lemmasql.Error, match=r"error\[limit\]"):
                ask(body)
