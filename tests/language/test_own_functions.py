"""`function` is inlined, with the types and faults of its expression."""

import pytest
from helpers import refusal, run, run_script

import lemmasql

DEFINED = """
    function area(W, H) = W * H.
    function half(X: float): float = X / 2.
    function is_large(W, H) = area(W, H) > $least.
    function share(Total, Size) = Total div Size.
    param least: int = 10.
    room(hall, 4, 3). room(nook, 0, 2).
"""


@pytest.mark.parametrize(
    ("rule", "values"),
    [
        ("p(area(W, H + 1)) :- room(_, W, H).", {16, 0}),
        ("p(half(area(W, H))) :- room(hall, W, H).", {6.0}),
        ("p(R) :- room(R, W, H), is_large(W, H).", {"hall"}),
        ("p(R) :- room(R, W, H), not is_large(H, W).", {"nook"}),
        ("p(sum(share(8, W))) :- room(_, W, _), W != 0.", {2}),
        ("function pair(A, B) = [A, B]. p(B) :- pair(1, B) in [[1, 2], [3, 4]].", {2}),
        ("function upper(T) = concat(T, T). p(upper(a)).", {"aa"}),
        ("function(1). function: p(X) :- function(X).", {1}),
        ("function. p(function) :- function.", {"function"}),
    ],
)
def test_meaning(rule, values):
    rules = f"{DEFINED} {rule} output p."
    assert run(rules) == run_script(rules) == {"p": {(value,) for value in values}}


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ("p(share(8, W)) :- room(_, W, _).", "with W = 0"),
        ("p(half(R)) :- room(R, _, _).", "`R` is text, but the function declares float"),
        ("p(area(1)).", "takes 2 values, not 1"),
        ("function f(X) = g(X). function g(X) = f(X) + 1. p(1).", "calls itself"),
        ("function f(X) = X + Y. p(f(1)).", "`Y` is not a parameter"),
        ("function f(X) = max(X). p(f(1)).", "cannot aggregate"),
        ("function area(X) = X. p(1).", "defined twice"),
        ("function f(X) = X + X. p(" + "f(" * 40 + "1" + ")" * 41 + ".", "5,000 terms"),
    ],
)
def test_refusals(rule, words):
    assert words in str(refusal(f"{DEFINED} {rule} output p."))


def test_goals_and_proofs_of_a_store_know_its_functions():
    with lemmasql.connect() as db:
        db.set_rules(f"{DEFINED} size(R, A) :- room(R, W, H), A = area(W, H).")
        assert db.query("room(R, _W, _H), is_large(_W, _H)").rows() == [("hall",)]
        assert "area(4, 3) = 12" in str(db.why("size(hall, 12)"))
