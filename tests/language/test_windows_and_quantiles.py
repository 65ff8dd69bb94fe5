"""Ranks, neighbours and quantiles equal Python's own, in a run, a script, a store and at each instant."""

import math
import statistics
from datetime import date
from random import Random

import pytest
from helpers import refusal, run, run_script, seeds

import lemmasql
from lemmasql.rewrite.recipes import CHOICES

RULES = """
    place(G, N, K, Row, Dense) :- sale(G, N, K), Row = row_number { K desc per G }, Dense = dense_rank { K desc per G }.
    near(G, N, K, Before, After) :- sale(G, N, K), Before = lag { N : K per G }, After = lead { N : K per G }.
    middle(G, median(K), quantile_disc(K, 0.75)) :- sale(G, _, K).
    upper(G, Q) :- sale(G, _, _), Q = quantile_cont { K, 0.75 : sale(G, _, K) }.
"""


def expected(rows):
    found = {"place": set(), "near": set(), "middle": set(), "upper": set()}
    for group in {row[0] for row in rows}:
        own = sorted((key, name) for g, name, key in rows if g == group)
        keys, names = [key for key, _ in own], [None, *(name for _, name in own), None]
        for number, (key, name) in enumerate(sorted(own, key=lambda pair: (-pair[0], pair[1])), 1):
            found["place"].add((group, name, key, number, len({other for other in keys if other >= key})))
        found["near"] |= {(group, name, key, names[n], names[n + 2]) for n, (key, name) in enumerate(own)}
        found["middle"].add((group, statistics.median(keys), keys[math.ceil(0.75 * len(keys)) - 1]))
        found["upper"].add((group, statistics.quantiles(keys, method="inclusive")[2] if keys[1:] else keys[0]))
    return found


def some_rows(rng):
    return {(rng.choice("xy"), rng.choice("abcde"), rng.randint(1, 4)) for _ in range(12)}


def facts(rows, interval=""):
    return "".join(f"sale({group}, {name}, {key}){interval}. " for group, name, key in sorted(rows))


@pytest.mark.parametrize("seed", seeds(4))
def test_runs(seed):
    text = RULES + facts(rows := some_rows(Random(seed)))
    assert run(text) == run_script(text) == run(text, dict.fromkeys(CHOICES, True)) == expected(rows)


@pytest.mark.parametrize("temporal", ["", "temporal"])
def test_a_store(temporal):
    rng = Random(1)
    first, second = some_rows(rng), some_rows(rng)
    with lemmasql.connect() as db:
        db.set_rules(f"input sale(g: text, n: text, k: int) {temporal}. {RULES}")
        db.add(facts(first, temporal and " [2026-01-01, 2026-03-01)"))
        db.add(facts(second, temporal and " [2026-02-01, ...)"))
        if not temporal:
            db.retract(facts(first - second))
        for month, rows in {1: first, 2: first | second, 3: second}.items() if temporal else [(3, second)]:
            held = {name: set(db.relation(name, as_of=date(2026, month, 2)).rows()) for name in expected(rows)}
            assert held == expected(rows)
        assert "lag { N : K per G } = null" in str(db.why("near(x, _, _, null, _)"))


def test_the_median_of_decimals_keeps_its_half():
    assert run("v(0.1). v(0.2). m(median(X)) :- v(X).") == {"m": {(0.15,)}}


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ("m(quantile_cont(X, X)) :- v(X).", "a constant from 0 to 1"),
        ("m(quantile(X, 0.1)) :- v(X). m(quantile(X, 0.9)) :- v(X).", "mixed-aggregates"),
        ("m(P) :- v(X), P = lag { X }.", "takes a value"),
        ("m(median(X)) :- v(X). v(X) :- m(X).", "error["),
    ],
)
def test_refusals(rule, words):
    assert words in str(refusal(f"v(1). {rule}"))
