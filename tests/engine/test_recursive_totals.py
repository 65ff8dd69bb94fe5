"""`sum` and `count` in recursion, against plain Python."""

from collections import Counter
from decimal import Decimal
from functools import cache
from random import Random

import pytest
from helpers import refusal, run, run_script
from test_passes import ALL_ON

BLOCKED = """
blocked(C) :- listed(C).
held(C, sum(Share)) :- blocked(P), owns(P, C, Share).
blocked(C) :- held(C, Total), Total >= 50.
"""
COST = "cost(P, sum(C)) :- price(P, C). cost(P, sum(N * C)) :- part(P, Sub, N), cost(Sub, C)."
COST_IN_STEPS = """
cost(P, C) :- price(P, C).
line(P, Sub, N * C) :- part(P, Sub, N), cost(Sub, C).
subtotal(P, sum(X)) :- line(P, _, X).
cost(P, T) :- subtotal(P, T).
"""


def every_way(text):
    answer = run(text)
    assert answer == run(text, ALL_ON) == run(text, ALL_ON | {"loop": False}) == run_script(text)
    return answer


def facts(name, rows):
    return "".join(f"{name}({', '.join(map(str, row))}). " for row in rows)


@pytest.mark.parametrize("seed", range(8))
def test_ownership_through_blocked_parties(seed):
    rng = Random(seed)
    owns = {(rng.randrange(10), rng.randrange(10), rng.choice([10, 25, 25, 40])) for _ in range(40)}
    blocked, held = {0, 1, 2}, Counter()
    for _ in range(11):
        held = sum((Counter({company: share}) for owner, company, share in owns if owner in blocked), Counter())
        blocked |= {company for company, total in held.items() if total >= 50}
    answer = every_way(BLOCKED + facts("owns", owns) + "listed(0). listed(1). listed(2).")
    assert answer == {"blocked": {(company,) for company in blocked}, "held": set(held.items())}


@pytest.mark.parametrize("rules", [COST, COST_IN_STEPS])
@pytest.mark.parametrize("seed", range(4))
def test_costs_roll_up(rules, seed):
    rng = Random(seed)
    prices = {leaf: rng.choice([-3, 0, 5, 5]) for leaf in range(8, 12)}
    parts = {(whole, rng.randrange(whole + 1, 12)): rng.randint(1, 2) for whole in range(8) for _ in range(3)}

    @cache
    def cost(item):
        return prices.get(item, 0) + sum(number * cost(sub) for (whole, sub), number in parts.items() if whole == item)

    text = rules + facts("price", prices.items()) + facts("part", ((*pair, number) for pair, number in parts.items()))
    assert every_way(text)["cost"] == {(item, cost(item)) for item in range(12)}


def test_two_subassemblies_of_four_bolts():
    answer = every_way(COST + "price(bolt, 10.00). part(frame, side, 2). part(side, bolt, 4).")
    assert ("frame", Decimal(80)) in answer["cost"]


def test_a_count_under_a_threshold_counts_each_friend_once():
    rules = """
    comes(a). comes(b). friend(c, a). friend(c, b). kin(c, a). friend(d, c). kin(d, c). friend(e, a). kin(e, c).
    coming(P, count()) :- (friend(P, Q) ; kin(P, Q)), comes(Q).
    comes(P) :- coming(P, N), N >= 2.
    """
    assert every_way(rules)["coming"] == {("c", 2), ("d", 1), ("e", 2)}


def test_a_count_of_nothing_opens_a_door():
    assert every_way("n(count()) :- open(_). open(X) :- n(N), X in 0..3, N >= X.")["n"] == {(4,)}


def test_a_cycle_in_a_roll_up_is_named():
    error = str(refusal(COST + "price(bolt, 1). part(top, a, 1). part(a, b, 1). part(b, a, 1). part(b, bolt, 1)."))
    assert "a total that depends on itself" in error
    assert 'Total = "cost(a)", Needs = "cost(b)"' in error
    assert "cost(top)" not in error


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        (BLOCKED + "listed(a). owns(a, b, 60). owns(b, b, -20).", "a negative term"),
        (BLOCKED.replace(">=", "<") + "listed(a). owns(a, b, 60).", "decide which rows exist"),
        (COST_IN_STEPS + "price(a, 1). price(b, 2). part(a, b, 1). part(c, a, 1).", "two values for one row"),
        ("p(1). p(count()) :- p(_).", "its total depends on itself"),
    ],
)
def test_a_total_without_one_meaning_is_refused(rules, cause):
    assert cause in str(refusal(rules))
