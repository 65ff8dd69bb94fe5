"""Intervals on facts and inputs, `at`, `[From, To)`, and the aggregates that the generator leaves out."""

from datetime import datetime, timedelta
from decimal import Decimal
from itertools import permutations
from pathlib import Path
from random import Random

import duckdb
import pytest
from helpers import refusal, run, run_script
from timelines import POINTS, STRETCHES, dated_fact, random_interval, runs

import lemmasql
from lemmasql.engine.options import Options
from lemmasql.job import Job
from lemmasql.rewrite.recipes import CHOICES
from lemmasql.syntax.parse import parse

EXAMPLES = Path(lemmasql.__file__).parent.parent / "rules" / "examples"
JOBS = """
job(ann, acme) [2010-01-01, 2012-01-01). job(ann, acme) [2012-01-01, 2015-01-01).
job(ann, bolt) [2016-01-01, ...). job(bo, acme) [..., 2011-01-01).
"""


def year(number):
    return datetime(number, 1, 1)


def both(rules):
    rows = run(rules)
    assert run_script(rules) == rows
    return rows


@pytest.mark.parametrize(
    ("rule", "rows"),
    [
        ("p(F) :- job(ann, F).", {("acme", year(2010), year(2015)), ("bolt", year(2016), None)}),
        ("p(P) :- job(P, acme) at 2011-01-01.", {("ann",)}),
        ("p(P) :- job(P, _) at 2011-01-01T01:00+02:00.", {("ann",), ("bo",)}),
        ("p(Y) :- Y in 2014..2016, not job(ann, _) at make_date(Y, 6, 1).", {(2015,)}),
        ("p(N) :- N = count { job(_, acme) at 2010-06-01 }.", {(2,)}),
        ("p(P, From, To) :- job(P, acme) [From, To).", {("ann", year(2010), year(2015)), ("bo", None, year(2011))}),
        ("p(F) :- job(_, F) [_, ...).", {("bolt",)}),
        ("p(F) :- job(ann, F) [_, To), To > 9000-01-01.", {("bolt",)}),
        ("p(max(To)) :- job(ann, _) [_, To).", {(None,)}),
        ("p(Y) :- job(ann, _) [_, To), isfinite(To), Y = year(To).", {(2015,)}),
        (
            "p(F) [2014-01-01, 2017-01-01) :- job(ann, F).",
            {("acme", year(2014), year(2015)), ("bolt", year(2016), year(2017))},
        ),
        (
            "p(P) [To, To + years(1)) :- job(P, _) [_, To).",
            {("ann", year(2015), year(2016)), ("bo", year(2011), year(2012))},
        ),
        ("p :- not job(_, _).", {(year(2015), year(2016))}),
        (
            "p(count()) [2014-01-01, 2016-01-01) :- job(_, _).",
            {(1, year(2014), year(2015)), (0, year(2015), year(2016))},
        ),
        ("q(a, 2020-01-01, null). q(b, 2020-01-01, 2020-01-01). p(X) [F, T) :- q(X, F, T).", {("a", year(2020), None)}),
        ("q(a). p(X, F, T) :- q(X) [F, T), q(X) at 2020-01-01.", {("a", None, None)}),
        ("param y: date = 2016-01-01. p(F) [$y, ...) :- job(_, F) at $y.", {("bolt", year(2016), None)}),
    ],
)
def test_meaning(rule, rows):
    assert both(f"{JOBS} {rule} output p.")["p"] == rows


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("p(a) [2021-01-01, 2020-01-01).", "the interval [2021-01-01, 2020-01-01) ends before it starts"),
        ("p(P) [To, From) :- job(P, _) [From, To).", "an interval that ends before it starts"),
        ("p(a) [2020-01-01, 2021-01-01].", "an interval leaves out its end"),
        ("p(a) [10:14, 12:37).", "10:14 does not say which day"),
        ("p(a) [2020, ...).", "`2020` is not a time"),
        ("p(P) :- job(P, F) at F.", "`F` is not a time"),
        ("p(P) [F, ...) :- job(P, F).", "`F` is not a time"),
        ("p(P, T) :- job(P, _) at T.", "nothing gives `T` a value"),
        ("p(P) :- jobs(P, _) at 2020-01-01.", "there is no relation `jobs`"),
        ("p(P) :- job(P) at 2020-01-01.", "`job` has 2 columns, not 1"),
        ("p(P) :- job(P, _). p(P) :- p(P) at 2020-01-01.", "`p` depends on itself at other times"),
        ("p(Y) :- job(_, _) [_, To), Y = year(To).", "an open end where a time is needed"),
        ("p(S) :- job(_, _) [From, To), S = epoch(To - From).", "an open end where a time is needed"),
        ("never both: job(ann, F), job(bo, F).", "with F = acme during [2010-01-01, 2011-01-01)"),
        ("n(count()) :- job(_, _). p(X) :- n(N), X = 6 div N.", "division by zero"),
        ("input q(a: int) temporal key(b).", "`q` has no column `b`"),
        (
            "input q(a: int, b: int) key(a). q(1, 2). q(1, 3). output q.",
            "one key with two values from the same instant",
        ),
    ],
)
def test_refusals(rule, message):
    assert message in str(refusal(JOBS + rule))


def test_a_negative_cycle_is_stopped_if_it_ever_holds():
    rules = "p(1, 0). p(B, min(D + W)) :- p(A, D), e(A, B, W). e(1, 2, -1) [2020-01-01, ...). e(2, 1, -1) [..., {})."
    assert (2, -1, year(2020), None) in run(rules.format("2020-01-01"))["p"]
    job = Job(parse(rules.format("2021-01-01")), options=Options(recursion_limit=4000))
    with pytest.raises(lemmasql.Error, match="`p` does not settle"):
        job.evaluate()


def test_checks_hold_instant_by_instant():
    rules = "never two: job(P, F), job(P, G), F != G. n(count()) :- job(_, _). p(X) :- n(N), job(_, bolt), X = 6 div N."
    assert both(JOBS + rules)["p"] == {(6, year(2016), None)}


FOLDS = "count(V) count_distinct(V) sum(V) sum(D) sum(F) avg(V) avg(D) min(V) max(D) list(V) arg_min(V,D) arg_max(D,V)"
OWNERSHIP = "b(K) :- r(K, 0, _). held(V, sum(D)) :- b(K), r(K, V, D), D > 0. b(V) :- held(V, T), T >= 1."


@pytest.mark.parametrize(
    "rules",
    [
        "".join(f"p{n}(K, {fold}) :- r(K, V, D), F = D / 3. " for n, fold in enumerate(FOLDS.split())),
        f"p({FOLDS.replace(' ', ', ')}) :- r(_, V, D), F = D / 3.",
        "p(K, L, A) :- r(K, _, _), L = list { V : r(_, V, _), V != K }, A = avg { D : r(_, K, D) }."
        "q(K, M) :- r(_, K, _), M = arg_max { V, D : r(K, V, D) }.",
        "p(K, A, B) :- r(K, V, D), A = rank { D desc per K }, B = rank { V, D }.",
        "p(0, 0, 0). p(V, min(A + 1), max(B - 1)) :- p(K, A, B), r(K, V, _), A - B < 7.",
        OWNERSHIP,
        "cost(K, sum(D)) :- r(K, _, D). cost(K, sum(2 * C)) :- r(K, V, _), V > K, cost(V, C).",
        "n(count()) :- open(_). open(K) :- n(N), r(K, _, _), N >= K.",
    ],
)
@pytest.mark.slow
def test_each_instant_is_a_plain_run(rules):
    rng, declaration = Random(0), "input r(k: int, v: int?, d: decimal(4, 2))"
    amounts = [Decimal(amount) for amount in ("0.10", "0.70", "1.10", "-0.30")]
    rows = [(rng.randrange(4), rng.choice([0, 1, 2, 3, None]), rng.choice(amounts)) for _ in range(24)]
    facts, stretches = [(row, *random_interval(rng)) for row in rows], {}
    for stretch in STRETCHES:
        held = [
            dated_fact("r", row, 0, 0).partition(" [")[0] + "." for row, start, end in facts if start <= stretch < end
        ]
        for name, found in run(f"{declaration}. {rules} {' '.join(held)}").items():
            for row in found:
                stretches.setdefault(name, {}).setdefault(row, []).append(stretch)
    expected = {name: {(*row, *ends) for row in held for ends in runs(held[row])} for name, held in stretches.items()}
    text = f"{declaration} temporal. {rules} " + " ".join(dated_fact("r", *fact) + "." for fact in facts[1:])
    whole = f"{text} {dated_fact('r', *facts[0])}."
    assert both(whole) == run(whole, dict.fromkeys(CHOICES, True)) == expected
    with lemmasql.connect(threads=1, forced={"incremental": True}) as db:
        db.set_rules(text)
        db.insert("r", rows[:1], valid=(POINTS[facts[0][1]], POINTS[facts[0][2]]))
        assert {name: len(db.relation(name)) for name in expected} == {
            name: len(rows) for name, rows in expected.items()
        }
        assert not db.health().problems


@pytest.mark.parametrize(
    ("line", "header"),
    [
        ('input job(person: text) from "jobs.csv" during [hired, left).', "Person,Hired,Left"),
        ('input job from "jobs.csv" during [hired, left).', "Person,Hired,Left"),
        ('input job(person: text) from "jobs.csv" with (header: false) during [hired, left).', ""),
        ('input job(person: text) from "jobs.csv" temporal.', "person,valid_from,valid_to"),
    ],
)
def test_intervals_from_a_file(line, header, tmp_path):
    rows = "ann,2010-01-01T02:00:00+02:00,2012-01-01\nann,2011-01-01,\nbo,,2011-01-01\ncy,2011-01-01,2011-01-01\n"
    (tmp_path / "jobs.csv").write_text(f"{header}\n{rows}".lstrip())
    (rules := tmp_path / "rules.dl").write_text(f"{line} output job.")
    assert both(rules)["job"] == {("ann", year(2010), None), ("bo", None, year(2011))}
    (tmp_path / "jobs.csv").write_text(f"{header}\n{rows}di,2012-01-01,2011-01-01\n".lstrip())
    assert "row 5: job(di) [2012-01-01, 2011-01-01)" in str(refusal(rules))
    (tmp_path / "jobs.csv").write_text(f"{header}\n{rows}di,2012-01-01,soon\n".lstrip())
    assert "soon" in str(refusal(rules))


def test_a_file_with_no_ends_always_holds(tmp_path):
    (tmp_path / "job.csv").write_text("person\nann\n")
    assert run("input job(person: text) temporal. output job.", facts=tmp_path)["job"] == {("ann", None, None)}


def test_a_script_has_a_macro_for_each_timeline():
    with duckdb.connect() as plain:
        plain.execute(lemmasql.compile(JOBS + "staff(count()) :- job(_, _)."))
        assert plain.execute("FROM staff_at('2010-01-01')").fetchall() == [(2,)]
        assert plain.execute("FROM job_at(DATE '2030-01-01')").fetchall() == [("ann", "bolt")]


def test_any_two_periods_stand_in_exactly_one_of_allens_relations():
    spans = {f"e{start}_{end}": (start, end) for start in STRETCHES for end in range(start + 1, len(POINTS))}
    names = "before meets overlaps starts during finishes after met_by overlapped_by started_by includes finished_by"
    facts = " ".join(dated_fact("event", (name,), *ends) + "." for name, ends in spans.items())
    found = run(f"use temporal. {facts} output happened_before, equals, {', '.join(names.split())}.")
    assert sorted(pair for name in names.split() for pair in found[name]) == sorted(permutations(spans, 2))
    examples = ["e0_1 e2_3", "e0_1 e1_3", "e0_2 e1_3", "e0_1 e0_2", "e1_2 e0_6", "e2_6 e1_6"]
    for name, inverse, pair in zip(names.split(), names.split()[6:], examples, strict=False):
        assert tuple(pair.split()) in found[name] and tuple(pair.split()[::-1]) in found[inverse]
    assert found["happened_before"] == {(a, b) for a, b in permutations(spans, 2) if spans[a][1] <= spans[b][0]}


def test_durations_and_windows():
    start, day = year(2020), timedelta(days=1)
    found = run(
        """use temporal. lookback(3). window(w, 2020-01-02, 2020-01-04).
        event(a) [2020-01-01, 2020-01-06). event(a) [2020-01-20, 2020-01-21). event(b) [2020-01-03, ...).
        output total_duration, held_throughout, held_in, held_within, held_for."""
    )
    assert found == {
        "total_duration": {("a", 6 * 86400)},
        "held_throughout": {("a", "w")},
        "held_in": {("a", "w"), ("b", "w")},
        "held_within": {
            ("a", 3, start, start + 8 * day),
            ("a", 3, start + 19 * day, start + 23 * day),
            ("b", 3, start + 2 * day, None),
        },
        "held_for": {("a", 3, start + 3 * day, start + 5 * day), ("b", 3, start + 5 * day, None)},
    }


@pytest.mark.slow
def test_the_sanctions_example():
    rows = both(EXAMPLES / "sanctions" / "sanctions.dl")
    lifted = datetime(2025, 6, 1)
    assert {("cobalt", datetime(2024, 3, 1), lifted), ("dune", datetime(2024, 6, 1), lifted)} < rows["blocked"]
    assert rows["breach"] == {(3, "dune", Decimal("950.5")), (4, "cobalt", 400)}
    assert rows["close_call"] == {(5, "dune", lifted.date())}


def test_the_investigation_example():
    rows, failed = run(EXAMPLES / "investigation" / "investigation.dl"), datetime(2026, 3, 1, 12, 37)
    assert ("object_b", datetime(2026, 3, 1, 10, 14), failed) in rows["exploitable"]
    assert rows["dead_end"] == {("object_b", failed, None)}
