"""Joining crowded keys in slices of time gives what joining them whole does."""

from datetime import datetime, timedelta
from random import Random

import pytest
from helpers import refusal, run, seeds
from test_dated_edits import edit, timelines
from timelines import dated, with_intervals

import lemmasql
from lemmasql.engine import crowds
from lemmasql.sql import time_slices

INPUTS = "input a(k: int, v: int) temporal. input b(k: int) temporal. input c(k: int?) temporal. input n(k: int)."
RULES = [
    "r(K, V) :- a(K, V), b(K).",
    "r(K) :- b(K), not a(K, _).",
    "r(K) :- n(K), not a(K, 1), not b(K).",
    "r(K) :- c(K), not b(K).",
    "r(count(), sum(V)) :- a(K, V), b(K).",
    "r(K, N) :- b(K), N = count { a(K, V), not b(V) }.",
    "r(K, N) :- b(K), N = max { V : a(K, V) ; a(V, K) }.",
    "r(K, F) :- a(K, _), b(K), b(K) [F, _), F < 2020-01-09.",
    "r(K, R) :- a(K, V), b(K), R = rank { V }.",
    "r :- not a(0, _), not b(1).",
]


@pytest.fixture
def slice_all(monkeypatch):
    """Gives the list of the rules that were sliced."""

    def start():
        rules, sliced = [], time_slices.sliced
        monkeypatch.setattr(crowds, "CROWD", 0)
        monkeypatch.setattr(time_slices, "FEWEST_ENDS", 1)
        monkeypatch.setattr(time_slices, "sliced", lambda rule, *rest: rules.append(rule) or sliced(rule, *rest))
        return rules

    return start


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.slow
def test_long_timelines_are_the_same_in_slices(rule, slice_all):
    chance, facts = Random(rule), ["n(0). n(1). n(5). b(2). a(1, 7) [..., 2020-02-01). c(null) [2020-01-05, ...)."]
    for _ in range(150):
        key, start = chance.randrange(3), datetime(2020, 1, 1) + timedelta(chance.randrange(120))
        atom = chance.choice([f"a({key}, {chance.randrange(3)})", f"b({key})", f"c({key})"])
        facts.append(f"{atom} [{start.date()}, {(start + timedelta(chance.choice([1, 1, 2, 9]))).date()}).")
    whole = run(text := f"{INPUTS} {' '.join(facts)} {rule} output r.")
    sliced = slice_all()
    assert run(text) == whole and whole["r"] and sliced
    with lemmasql.connect(threads=1, forced={"incremental": True}) as db:
        db.set_rules(f"{INPUTS} {' '.join(facts[:-3])} {rule}")
        sliced.clear()
        db.add(" ".join(facts[-3:]) + " a(2, 9) [2030-01-01, ...). b(0) [2030-01-01, ...).")
        db.retract("a(2, 9). b(0) [2030-01-01, ...).")
        assert set(db.relation("r")) == whole["r"] and sliced


@pytest.mark.parametrize("seed", seeds(6))
@pytest.mark.slow
def test_generated_programs_in_slices_agree_with_clingo(seed, slice_all):
    slice_all()
    case = dated(seed, chance := Random(seed))
    assert with_intervals(run(case.text()), case.program) == case.expected()
    with lemmasql.connect(threads=1, forced={"incremental": True}) as db:
        db.set_rules(case.text())
        for _ in range(2 if case.facts else 0):
            edit(db, case, chance)
            assert timelines(db, case) == case.expected()


@pytest.mark.parametrize("start", [20, 21])
def test_a_fault_is_found_in_slices_only_where_its_facts_hold_together(start, slice_all):
    days = "".join(f"a(1, 5) [2020-01-{day}, 2020-01-{day + 1}). " for day in range(10, 30, 2))
    text = f"{INPUTS} {days} b(0) [2020-01-{start}, 2020-01-{start + 1}). b(9). r(V / K) :- a(_, V), b(K). output r."
    sliced = slice_all()
    if start % 2:
        assert len(run(text)["r"]) == 10
    else:
        assert "division by zero" in str(refusal(text))
    assert any("fault" in rule.head.relation for rule in sliced)
