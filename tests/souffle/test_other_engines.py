"""What is rewritten to plain rules also holds in a store, a script and a proof."""

import json

import duckdb
import pytest

import lemmasql
from lemmasql.errors import RuleError

EDGES = ".decl edge(a: symbol, b: symbol) .input edge .output result\n"
PROGRAMS = {
    "recursive values": """
        .type Trail = Start {} | Step {to: symbol, before: Trail}
        .decl result(trail: Trail)
        result($Step("a", $Start())).
        result($Step(b, $Step(a, rest))) :- result($Step(a, rest)), edge(a, b).""",
    "ord": """
        .decl result(text: symbol)
        .decl least(text: symbol)
        least(cat(b, "!")) :- edge(a, b), ord(b) = min ord(x) : edge(a, x).
        result(cat(t, to_string(ord(t)), " ", to_string(ord(a)))) :- least(t), edge(a, _).""",
    "choice": """
        .decl next(a: symbol, b: symbol) choice-domain a
        .decl result(text: symbol)
        next(a, b) :- edge(a, b).
        result(cat(a, b)) :- next(a, b).""",
    "autoinc": """
        .decl result(text: symbol)
        result(cat(a, to_string(autoinc()))) :- edge(a, _).
        result(cat(b, to_string(autoinc()))) :- edge("a", b).""",
}


def fresh(rules, edges, folder):
    (folder / "edge.facts").write_text("".join(f"{a}\t{b}\n" for a, b in edges), encoding="utf-8")
    return lemmasql.RuleFile(rules, facts=folder)


@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.slow
def test_a_store_a_script_and_a_proof_agree_with_a_run(name, tmp_path):
    rules = EDGES + PROGRAMS[name]
    fresh(rules, [], tmp_path)
    with lemmasql.connect() as db:
        db.set_rules(rules, facts=tmp_path, allow_empty=True)
        db.add("edge(a, c). edge(c, d). edge(a, e).")
        db.add("edge(a, b). edge(b, d).")
        db.retract("edge(a, e).")
        stored = sorted(db.query("result(X)"))
        assert db.why(f"result({json.dumps(stored[-1][0])})").steps()
    file = fresh(rules, ["ab", "ac", "bd", "cd"], tmp_path)
    assert len(stored) > 1
    assert sorted(file.query("result(X)").result()) == stored
    with duckdb.connect() as plain:
        plain.execute(file.script())
        assert sorted(plain.sql("FROM result").fetchall()) == stored


@pytest.mark.parametrize(
    "rules",
    [
        ".decl result(a: symbol, b: symbol) choice-domain a, b result(a, b) :- edge(a, b).",
        ".decl result(n: number) result(0). result(n + 1) :- result(n). .limitsize result(n=3)",
        '.decl result(a: symbol) result("a"). result(b) :- result(a), edge(a, b). result("a") <= result(_) :- true.',
        ".decl result(a: symbol) .functor f(symbol): symbol result(@f(a)) :- edge(a, _).",
    ],
)
def test_what_only_a_run_can_do_is_refused_elsewhere(rules, tmp_path):
    file = fresh(EDGES + rules, ["ab"], tmp_path)
    with lemmasql.connect() as db:
        for attempt in (file.script, lambda: file.why("edge(a, b)"), lambda: db.set_rules(EDGES + rules)):
            with pytest.raises(RuleError, match="not supported here"):
                attempt()
        assert not db.relations()


@pytest.mark.parametrize("facts", ["", "list([1, nil])."])
def test_a_store_takes_no_typed_text_for_a_recursive_value(facts):
    with lemmasql.connect() as db:
        db.set_rules(f".type List = [head: number, tail: List] .decl list(l: List) {facts}")
        with pytest.raises(lemmasql.Error, match="derived"):
            db.add('list("[1,nil]").')


def test_a_float_too_large_for_a_recursive_value_is_an_error(tmp_path):
    (tmp_path / "list.facts").write_text("[inf, nil]\n[1e50, nil]\n", encoding="utf-8")
    rules = ".type List = [head: float, tail: List] .decl list(l: List) .input list .output list"
    with pytest.raises(lemmasql.Error, match="line 2: 1e50 does not fit"):
        lemmasql.RuleFile(rules, facts=tmp_path).run()
