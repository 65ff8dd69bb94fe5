"""What a proof says, on programs small enough to read."""

import json
from datetime import date, datetime
from decimal import Decimal
from functools import cache
from itertools import product
from math import prod
from pathlib import Path
from random import Random

import pytest
from checker import Checker
from click.testing import CliRunner
from helpers import run

import lemmasql
from lemmasql.cli import lemmasql as cli
from lemmasql.syntax.show import show_fact

PATHS = "path(X, Y) :- edge(X, Y).\nstep: path(X, Z) :- path(X, Y), edge(Y, Z).\ninput edge(a: int, b: int).\n"
PROGRAMS = Path(__file__).parent.parent / "souffle" / "programs"
SOUFFLE = sorted(set(PROGRAMS.glob("*.dl")) - {PROGRAMS / "selections.dl"})  # That one needs a batch run.


def facts(proofs):
    return [proof.fact for proof in proofs]


def command(*args):
    return CliRunner().invoke(cli, list(map(str, args)), catch_exceptions=False)


def test_a_proof_names_its_rules_and_sources(given):
    db = given(PATHS + "edge(1, 2).")
    commit = db.add("edge(2, 3).", source="survey")
    proof = db.why("path(1, 3)")
    assert (proof.fact, proof.rule.label, proof.rule.line) == ("path(1, 3)", "step", 2)
    assert proof.bindings == {"X": 1, "Y": 2, "Z": 3}
    shorter, edge = proof.premises
    assert (edge.fact, edge.rule, edge.premises) == ("edge(2, 3)", None, [])
    assert edge.sources == (("caller", "survey", None, commit.id, commit.time, None, None, None, None),)
    assert shorter.premises[0].sources[0][:4] == ("rules", "<rules>", 4, 1)


@pytest.mark.parametrize("column", ["x", "rowid"])
def test_each_file_of_a_pattern_is_cited_with_its_own_row(tmp_path, column):
    (tmp_path / "a.csv").write_text(f"{column}\n1\n2\n")
    (tmp_path / "b.csv").write_text(f"{column}\n3\n2\n4\n")
    (rules := tmp_path / "r.dl").write_text(f'input n({column}: int) from "*.csv".')
    assert command("why", "n(2)", "--rules", rules).stdout == "n(2)  (a.csv row 2; b.csv row 2)\n"
    command("run", rules, "--db", tmp_path / "s.duckdb")
    assert command("why", "n(4)", "--db", tmp_path / "s.duckdb").stdout == "n(4)  (b.csv row 3, commit 1)\n"


def test_negations_and_tests_are_shown_with_their_values(given):
    db = given(
        """param most: int = 9. u(1). u(2). ban(2, x). link(1, 5). bad(6).
        ok(U, N) :- u(U), not ban(U, _), not (link(U, V), bad(V)), N = U * 2, N < $most."""
    )
    proof = db.why("ok(1, 2)")
    assert facts(proof.premises) == ["u(1)"]
    assert proof.absences == ["not ban(1, _)", "not (link(1, V), bad(V))"]
    assert proof.conditions == ["1 * 2 = 2", "2 < 9"]


def test_a_total_lists_its_weightiest_solutions_and_counts_the_rest(given):
    db = given("paid(I, ann, A) :- I in 1..6, A = I mod 3 * 10. total(P, sum(A)) :- paid(_, P, A).")
    [total] = db.why("total(ann, 60)", limit=3).totals
    assert (total.text, total.solutions) == ("sum(A) = 60", 6)
    assert [solution.offers for solution in total.contributions] == [(20,), (20,), (10,)]
    assert "3 more solutions" in db.why("total(ann, 60)", limit=3).text()
    assert len(db.why("total(ann, _)", limit=None).premises) == 6


def test_a_count_of_nothing_has_a_proof(given):
    db = given("input e(x: int). u(1). n(count()) :- e(_). m(U, N) :- u(U), N = count { e(U) }.")
    assert db.why("n(0)").totals[0][:2] == ("count() = 0", 0)
    assert db.why("m(1, 0)").totals[0][:2] == ("count { e(1) } = 0", 0)


def test_a_superseded_value_can_be_the_only_way_in(given):
    proof = given("d(a, 10). e(a, b, 5). e(b, a, 5). d(Y, min(W)) :- d(X, _), e(X, Y, W).").why("d(a, 5)")
    steps = [(step.fact, step.superseded) for step in proof.steps() if step.relation == "d"]
    assert steps == [("d(a, 5)", False), ("d(b, 5)", False), ("d(a, 10)", True)]


def test_two_recursive_aggregates_may_come_from_different_solutions(given):
    db = given("e(s, t, 1). e(s, t, 7). r(s, 0, 0). r(Y, min(A + W), max(B + W)) :- r(X, A, B), e(X, Y, W).")
    assert sorted(facts(db.why("r(t, 1, 7)").base_facts())) == ["e(s, t, 1)", "e(s, t, 7)", "r(s, 0, 0)"]


def test_a_threshold_rests_only_on_what_reached_it(given):
    db = given(
        """listed(a). owns(a, b, 60). owns(b, c, 50). owns(c, b, 30).
        blocked(C) :- listed(C).
        held(C, sum(S)) :- blocked(P), owns(P, C, S).
        blocked(C) :- held(C, T), T >= 50."""
    )
    [partial] = db.why("blocked(b)").premises
    assert (partial.fact, partial.superseded, partial.rule.line) == ("held(b, 60)", True, 3)
    assert facts(partial.premises) == ["blocked(a)", "owns(a, b, 60)"]
    assert facts(db.why("held(b, 90)").premises) == ["blocked(a)", "owns(a, b, 60)", "blocked(c)", "owns(c, b, 30)"]


@pytest.mark.parametrize("depth", [2, 60])
def test_a_roll_up_is_proved_by_its_own_rules(given, depth):
    rules = ["cost(P, sum(C)) :- price(P, C).", "cost(P, sum(N * C)) :- part(P, Sub, N), cost(Sub, C)."]
    base = {"price": {(0, 3), (depth, 1)}, "part": {(n + 1, n, 1) for n in range(depth)} | {(depth, 0, 2)}}
    text = " ".join([*rules, *(f"{show_fact(name, row)}." for name, rows in base.items() for row in rows)])
    proof = given(text).why(f"cost({depth}, 10)")
    Checker(rules, base, run(text)).check(proof)
    assert proof.height == depth + 1


@pytest.mark.parametrize(
    "rules",
    [
        ["p(X, Y) :- e(X, Y).", "p(X, Z) :- p(X, Y), p(Y, Z)."],
        ["p(X, Y) :- e(X, Y).", "p(X, Z) :- p(X, Y), p(W, Z), Y = W.", "p(Y, X) :- p(X, Y), X < 2."],
        ["p(X, Y) :- e(X, Y).", "p(X, W) :- p(X, Y), e(Y, Z), p(Z, W), e(W, _)."],
        ["p(A, H) :- e(A, B), e(B, C), e(C, D), e(D, E), e(E, F), e(F, G), e(G, H), B != G."],
        ["walk(X, Y) :- e(X, Y).", "p(Goal, Height) :- walk(Goal, Height).", "walk(X, Z) :- p(X, Y), e(Y, Z)."],
    ],
)
@pytest.mark.slow
def test_rewritten_rules_are_shown_as_written_after_edits(rules):
    rng = Random(4)
    edges = {(rng.randrange(7), rng.randrange(7)) for _ in range(14)}
    with lemmasql.connect(threads=1, forced={"incremental": True}) as db:
        db.insert("e", sorted(edges)[3:])
        db.set_rules("\n".join(rules))
        db.insert("e", sorted(edges)[:3])
        db.delete("e", [gone := max(edges)])
        model = run(" ".join([*rules, *(f"{show_fact('e', edge)}." for edge in edges - {gone})]))
        checker = Checker(rules, {"e": edges - {gone}}, model)
        for row in rng.sample(sorted(model["p"]), 4):
            checker.check(db.why(show_fact("p", row)))
        assert {row[:2] for row in db.base_facts("p")} == model["p"]


def test_a_long_body_with_very_many_solutions(given):
    body = ", ".join(f"e(V{n}, V{n + 1})" for n in range(14))
    proof = given(f"e(X, Y) :- X in 1..9, Y in 1..9. p(V0, V14) :- {body}.").why("p(1, 2)")
    rows = [premise.row for premise in proof.premises]
    assert [row[0] for row in rows] + [2] == [1] + [row[1] for row in rows]


@pytest.mark.slow
def test_a_proof_five_thousand_steps_deep(given):
    db = given("input edge(a: int, b: int). reach(0). reach(Y) :- reach(X), edge(X, Y).")
    db.insert("edge", [(n, n + 1) for n in range(5000)])
    proof = db.why("reach(5000)")
    assert (proof.height, len(proof.base_facts())) == (5000, 5001)
    assert len(proof.text().splitlines()) < 30 and "4,993 more steps" in proof.text()
    whole = proof.text(full=True).splitlines()
    assert max(map(len, whole)) < 80 and sum("edge(" in line for line in whole) == 5001
    assert len(json.loads(json.dumps(proof.data()))["steps"]) == 10_001
    assert proof.dot().count(" -> ") == 10_000 and "edge(2500, 2501)" in proof.html()


def test_shared_subproofs_keep_a_doubling_proof_small(given):
    db = given("f(0, 0). f(1, 1). f(N + 2, A + B) :- f(N, A), f(N + 1, B), N < 60.")
    proof = db.why("f(60, _)")
    assert proof.row == (60, 1_548_008_755_920) and len(list(proof.steps())) == 61
    assert len(proof.text(full=True).splitlines()) < 400


@pytest.mark.parametrize(
    "value",
    ["0.1", "1e-300", "-7", '"it\'s \\"x\\"\\n\\u0000"', '""', "2026-03-01", "2026-03-01 10:14:05.25", "true", "null"],
)
def test_values_of_every_type_survive(given, value):
    db = given(f"v({value}). w(X) :- v(X). w(X) :- w(X). all(list(X)) :- w(X). top(L) :- all(L).")
    [row] = db.relation("v").rows()
    assert [step.row for step in db.why(f"w({value})").steps()] == [row, row]
    assert db.why("top(_)").base_facts()[0].row == row
    assert db.why(db.why("top(_)").fact).height == 3


def test_alternatives_and_those_that_only_go_round(given):
    db = given(
        "a. b. c :- a. c :- b. d :- c. root(1). link(1, 2). link(2, 1). on(X) :- root(X). on(Y) :- on(X), link(X, Y)."
    )
    [c] = db.why("d", all=True).premises
    assert [facts(way.premises) for way in (c, *c.alternatives)] == [["a"], ["b"]]
    assert db.why("d").premises[0].alternatives == ()
    [other] = db.why("on(1)", all=True).alternatives
    assert other.circular and facts(other.premises) == ["on(2)", "link(2, 1)"]


def test_a_base_fact_may_be_derived_too(given):
    proof = given("p(1). q(1). p(X) :- q(X).").why("p(1)", all=True)
    assert proof.rule is None and [facts(way.premises) for way in proof.alternatives] == [["q(1)"]]


def test_alternatives_stop_at_a_limit_and_say_so(given):
    proof = given("e(X, Y) :- X in 1..30, Y in 1..30. r(1). r(Y) :- r(X), e(X, Y).").why("r(2)", all=True, limit=4)
    assert len(proof.alternatives) == 4 and proof.more_alternatives


@pytest.mark.parametrize("closure", ["path(X, Y), edge(Y, Z)", "path(X, Y), path(Y, Z)"])
@pytest.mark.parametrize("seed", range(2))
def test_confidence_is_that_of_the_likeliest_path(given, closure, seed):
    rng, db = Random(seed), given(f"input edge(a: int, b: int). path(X, Y) :- edge(X, Y). path(X, Z) :- {closure}.")
    best = {(rng.randrange(6), rng.randrange(6)): rng.choice([0.0, 0.3, 0.9, 0.95, 1.0]) for _ in range(14)}
    with db.transaction():
        for edge, confidence in best.items():
            db.insert("edge", [edge], source="sure", confidence=confidence)
            db.insert("edge", [edge], source="unsure", confidence=confidence / 2)
    edges = dict(best)
    for via, start, end in product(range(6), repeat=3):
        if (start, via) in best and (via, end) in best:
            best[start, end] = max(best.get((start, end), 0), best[start, via] * best[via, end])

    @cache
    def worth(proof):
        return prod(map(worth, proof.premises)) if proof.rule else edges[proof.row]

    for row in rng.sample(sorted(best), 6):
        proof = db.why(show_fact("path", row), confidence=True)
        assert proof.confidence == pytest.approx(best[row]) == worth(proof)
    assert db.why(show_fact("path", row)).confidence is None


def test_negations_and_totals_leave_confidence_alone(given):
    db = given("input a(x: int). input b(x: int). n(count()) :- a(_). p(X) :- a(X), n(X), not b(X).")
    db.add("a(1)", confidence=0.5)
    assert [step.confidence for step in db.why("p(1)", confidence=True).steps()] == [0.5, 0.5, 1.0]


def test_why_did_we_believe_that_then(given):
    db = given(PATHS)
    then = db.add("edge(1, 2). edge(2, 3).", source="rumour")
    db.retract(source="rumour")
    db.set_rules("input edge(a: int, b: int).")
    proof = db.why("path(1, 3)", known_at=then.id)
    assert proof.rule.label == "step" and {step.sources[0].source for step in proof.base_facts()} == {"rumour"}


def test_a_transaction_can_ask_about_its_own_changes(given):
    db = given(PATHS + "input open(x: int) temporal. go(Y) :- open(X), path(X, Y).")
    with db.transaction():
        db.add("edge(1, 2). open(1) [2020-01-01, ...).")
        assert db.why("path(1, 2)").premises[0].sources[0].commit == 2
        assert facts(db.why("go(2)").base_facts()) == ["open(1)", "edge(1, 2)"]
        assert not db.why_not("path(2, 1)").holds


def test_an_ended_fact_keeps_its_proof(given):
    db = given("input viable(x: text) temporal. try(X) :- viable(X).")
    db.add("viable(a) [2026-03-01, ...).", source="obs_41")
    db.delete("viable", [("a",)], valid=(date(2026, 3, 5), None))
    [source] = db.why("try(a)", as_of=date(2026, 3, 2)).premises[0].sources
    assert (source.source, source.valid_from, source.valid_to) == ("obs_41", datetime(2026, 3, 1), datetime(2026, 3, 5))
    with pytest.raises(lemmasql.DataError, match=r"try\(a\) does not hold at 2026-03-05"):
        db.why("try(a)", as_of=date(2026, 3, 5))


def test_a_fact_read_at_another_instant_is_proved_there(given):
    db = given(
        """hired(ann) [2020-01-01, 2021-01-01). lent(ann) [2021-01-01, 2022-01-01). pay(1, ann, 2021-05-01).
        works(P) :- hired(P). works(P) :- lent(P).
        breach(I) :- pay(I, P, D), works(P) at D.
        since(P, From) :- works(P) [From, _)."""
    )
    works = db.why("breach(1)").premises[1]
    assert (works.fact, facts(works.premises)) == ("works(ann) at 2021-05-01", ["lent(ann)"])
    [stretch] = db.why("since(ann, _)").premises
    assert (stretch.fact, facts(stretch.premises)) == ("works(ann) [2020-01-01, 2022-01-01)", ["hired(ann)"])


def test_the_table_of_base_facts(given):
    db = given("v(1, 0.5). v(2, 1.5). big(X) :- v(X, A), A > 1. sum_of(sum(A)) :- v(_, A). free(X) :- X in 1..1.")
    assert db.base_facts("big").rows() == [(2, "v", "v(2, 1.5)", "rules", None, 1, None)]
    assert [row[:3] for row in db.base_facts("sum_of")] == [(Decimal(2), "v", "v(1, 0.5)"), (2, "v", "v(2, 1.5)")]
    assert db.base_facts("free").rows() == [(1, *[None] * 6)]
    assert len(db.base_facts("v(1, _)")) == 1 and len(db.base_facts("v(3, _)")) == 0


def test_names_and_numbers_that_only_souffle_has(given):
    db = given(
        ".decl Edge(x: unsigned, y: float)\nEdge(1, 0.1).\n.comp C { .decl p()\np() :- Edge(_, _). }\n.init c = C"
    )
    [edge] = db.why("c.p").premises
    assert (edge.fact, edge.sources[0].row, db.why("Edge(1, 0.1)").fact) == ("Edge(1, 0.1)", 2, "Edge(1, 0.1)")
    with pytest.raises(lemmasql.RuleError, match=r"1 \| Edge\(-1, _\)"):
        db.why("Edge(-1, _)")


@pytest.mark.parametrize("program", SOUFFLE, ids=lambda path: path.stem)
@pytest.mark.slow
def test_souffle_programs_have_proofs_in_their_own_words(db, program):
    db.set_rules(program)
    source = program.read_text()
    for name, columns in list(db.relations().items())[-4:]:
        for row in db.relation(name).rows()[-1:]:
            given = [
                "_" if "float" in column.type.kind else show_fact("", [value])[1:-1]
                for value, column in zip(row, columns, strict=True)
            ]
            if "_" not in given:
                proof = db.why(f"{name}({', '.join(given)})" if row else name, all=True)
                assert proof.row == row and "#" not in proof.text().replace("#define", "")
                assert all(step.sources or step.rule.line <= source.count("\n") for step in proof.steps())
        assert len(db.base_facts(name)) >= len(db.relation(name))


@pytest.mark.parametrize(
    ("fact", "message"),
    [
        ("pth(1, 2)", "did you mean `path`?"),
        ("path(1)", "`path` has 2 columns, not 1"),
        ("path(a, 2)", "column `x` of `path` is int, which a is not"),
        ("path(1.5, 2)", "which 1.5 is not"),
        ("path(1 + 1, 2)", "this is not a value"),
        ("path(X, X)", "`X` is used twice"),
        ("path(1, 2), edge(1, 2)", "this is not one fact"),
        ("edge(c: 1)", "`edge` has no column `c`"),
        ("path(_, _)", "several facts match"),
        ("path(3, 1)", "path(3, 1) does not hold"),
        ("path(1, ", "error[syntax]"),
        ("path(1, 2) at 2026-01-01", "give it with --as-of"),
        ("", "error[syntax]"),
        (7, "a fact must be a text"),
    ],
)
def test_bad_questions(given, fact, message):
    with pytest.raises(lemmasql.Error) as caught:
        given(PATHS + "edge(1, 2). edge(2, 3).").why(fact)
    assert message in str(caught.value)


def test_the_command_exits_with_the_kind_of_its_fault(tmp_path):
    (rules := tmp_path / "r.dl").write_text(PATHS + "edge(1, 2).")
    assert command("why", "path(1, 2).", "--rules", rules).exit_code == 0
    assert command("why", "path(2, 1)", "--rules", rules).exit_code == 1
    assert command("why", "path(1, 2)", "--db", tmp_path / "none.duckdb").exit_code == 1
    for wrong in (["--known-at", "1"], ["--format", "csv"], ["--table", "--all"], ["--table", "--format", "dot"]):
        assert command("why", "path(1, 2)", "--rules", rules, *wrong).exit_code == 2


def test_a_fault_in_the_rules_stops_a_proof(tmp_path):
    (rules := tmp_path / "r.dl").write_text("v(0). v(4). q(Y) :- v(X), Y = 8 div X.")
    assert "error[fault]" in command("why", "q(2)", "--rules", rules).stderr


def test_alternatives_in_a_cycle_have_their_best_confidence(given):
    db = given("input e(x: int, y: int). p(X, Y) :- e(X, Y). p(X, Z) :- p(X, Y), p(Y, Z).")
    db.add("e(1, 3).", confidence=0.1)
    db.add("e(1, 2). e(2, 3). e(3, 1).", confidence=0.5)
    proof = db.why("p(1, 3)", all=True, confidence=True)
    assert proof.confidence == 0.25
    assert sorted(way.confidence for way in proof.alternatives) == [0.03125, 0.03125, 0.1]
