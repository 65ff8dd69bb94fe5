"""Each rewrite and strategy, forced on, gives what it gives forced off."""

from random import Random

import pytest
from generate import generate, literal
from helpers import rows_of, run, seeds

from lemmasql.analysis.analyse import analyse
from lemmasql.engine import executor
from lemmasql.engine.options import Options
from lemmasql.job import Job
from lemmasql.rewrite.context import PassContext, Unmeasured
from lemmasql.rewrite.filters import push_filters
from lemmasql.rewrite.recipes import CHOICES
from lemmasql.syntax.parse import parse

ALL_OFF = dict.fromkeys(CHOICES, False)
ALL_ON = dict.fromkeys(CHOICES, True)

# Shapes that the generator seldom reaches, each with the choice that it must set off.
SHAPES = [
    ("linearise", "p(X,Y) :- e(X,Y). p(X,Z) :- p(Y,Z), p(X,Y). output p."),
    ("linearise", "p(G,X,Y) :- w(X,Y,G). p(G,X,Z) :- p(G,X,Y), p(G,Y,Z). output p."),
    ("linearise", "p(X,Y,min(W)) :- w(X,Y,W). p(X,Z,min(A+B)) :- p(X,Y,A), p(Y,Z,B). output p."),
    ("linearise", "p(X,Y) :- e(X,Y). p(Y,X) :- p(X,Y), u(X). p(X,Z) :- p(X,Y), p(Y,Z). output p."),
    ("linearise", "p(X,Y) :- n(X,Y). p(X,Z) :- p(X,Y), p(Y,Z). output p."),
    ("turn", "p(X,Y) :- e(X,Y), X != Y. p(X,Z) :- p(X,Y), Z != Y, e(Y,Z). q(X) :- p(X,3). output q."),
    ("turn", "p(X,Y) :- n(X,Y). p(X,Z) :- n(X,Y), p(Y,Z). output p."),
    ("push", "p(X,Y) :- e(X,Y). p(X,Z) :- p(X,Y), f(Y,Z). q(X,Y) :- p(X,Y), u(X), X > 1. output q."),
    ("push", "p(X+1,Y) :- e(X,Y). p(X,Z) :- p(X,Y), f(Y,Z). q(X) :- X in 0..12, not (p(Y,X), u(Y)). output q."),
    ("push", "c(X,count()) :- e(X,_). q(N) :- c(5,N). output q."),
    ("push", "p(X,Y) :- n(X,Y). p(X,Z) :- p(X,Y), e(Y,Z). q(Y) :- p(X,Y), X = null. output q."),
    ("demand", "p(X,X) :- u(X). p(X,Y) :- e(X,A), p(A,B), f(Y,B). q(Y) :- p(2,Y), p(Y,Z), not u(Z). output q."),
    (
        "demand",
        "p(X,Y) :- n(X,Y). p(Y,X) :- p(X,Y). p(X,Z) :- p(X,Y), p(Y,Z), not u(Y). q(count()) :- p(1,_). output q.",
    ),
    ("project", "p(X,Y) :- e(X,Y). p(X,Z) :- p(X,Y), f(Y,Z). q(Y) :- p(_,Y). output q."),
    ("hoist", "p(X,0) :- u(X). p(Y,N) :- p(X,_), e(X,Y), N = count { f(Y,Z), u(Z) }, not (e(Y,V), u(V)). output p."),
    ("hoist", "q(X,M) :- u(X), M = max { Y : n(X,Y) }. output q."),
    ("semijoin", "q(X) :- e(X,_), f(_,X), n(X,_), e(_,_). output q."),
    ("split", "q(A,F) :- e(A,B), e(B,C), e(C,D), n(D,E), e(E,F), B != D, not u(C), G = C + 1, u(G). output q."),
    ("factor", "p(X,Y) :- e(X,Y), u(X). p(X,Z) :- f(X,Y), p(Y,Z). p(X,Z) :- p(Y,Z), w(Y,X,1). output p."),
    ("intern", 'p(X,Y) :- t(X,Y). p(X,Z) :- p(X,Y), t(Y,Z), X < Z, Y != "n3". p("new",X) :- t(X,"n1"). output p.'),
    ("intern", "p(X,Y) :- t(X,Y). p(X,Z) :- p(X,Y), t(Y,Z). q(X,max(Y),count()) :- p(X,Y), not t(Y,X). output q."),
    ("intern", "p(X,Y) :- t(X,Y). p(X,Z) :- p(X,Y), t(Y,Z). q(X,L) :- p(X,_), L = list { upper(Y) : p(Y,X) }."),
    ("narrow", "p(X,Y) :- e(X,Y). p(X,Z) :- p(X,Y), e(Y,Z), X * 4000000000 > Z. q(sum(X)) :- p(X,-1)."),
    ("cyclic", "q(X,Y,Z) :- e(X,Y), e(Y,Z), e(Z,X), X < Y, X <= Z. output q."),
    ("cyclic", "q(X,count()) :- w(X,Y,_), n(Y,Z), f(X,Z), u(Z). output q."),
    ("halve", "p(X,Y) :- e(P,X), e(P,Y), X != Y. p(X,Y) :- p(A,B), e(A,X), e(B,Y). output p."),
    ("halve", "p(X,Y) :- t(X,Y). p(X,Y) :- t(Y,X). p(X,Y) :- p(A,B), t(X,A), t(Y,B). output p."),
    ("pack", "p(X,Y) :- e(X,Y). p(7,7). p(X,Z) :- p(X,Y), n(Y,Z). output p."),
    ("pack", "p(X,Y) :- X in 1..150, Y = X mod 9. p(X,Z) :- p(X,Y), e(Y,Z). output p."),
    ("pack", "p(X,Y) :- e(X,Y). p(X,O) :- f(X,Q), p(Q,R), p(R,O). p(R,O) :- e(X,Q), u(X), p(X,R), p(Q,O). output p."),
    ("pack", "a(X,Y) :- e(X,Y). b(Z,X) :- a(X,Y), f(Y,Z). a(X,Z) :- b(Y,X), e(Y,Z)."),
    ("pack", "p(X,Y) :- e(X,Y), u(X). p(X,Z) :- p(X,Y), f(Y,Z), not w(Z,X,_), not e(X,2), n(X,_). output p."),
    ("pack", "p(X,Y) :- e(X,Y). p(X,I) :- p(X,A), p(X,B), w(A,B,I). q(Z,X) :- p(X,Y), f(Y,Z), not u(X). output q."),
    ("cyclic", "q(A,B,C,D) :- e(A,B), f(B,C), e(C,D), n(D,A), A < C. output q."),
    ("cyclic", "q(A,count()) :- e(A,B), f(B,C), w(C,D,_), n(D,E), e(E,A), u(C). output q."),
    ("empty", "input z(x: int). p(X) :- u(X), not z(X). p(Y) :- q(X), e(X,Y). q(X) :- p(X), z(X). c(count()) :- q(_)."),
    ("prejoin", "p(X) :- u(X). p(Z) :- p(X), e(X,Y), u(Y), Z = Y + 1, not f(Y,Y), f(X,Z). output p."),
    ("prejoin", 'p(X,X) :- t(X,_). p(X,Z) :- p(X,Y), t(Y,W), Z = replace(W, "n1", "n2"). output p.'),
    (
        "intern",
        "p(X,Y) :- t(X,Y). p(X,Z) :- p(X,Y), t(Y,Z). r(Y,Z) :- p(Z,Y), X = upper(Y), not p(X,_). r(X,Y) :- r(Y,X).",
    ),
    (
        "intern-inputs",
        "input z(x: text, y: text). z(n1, a). z(a, n2). p(X,Y) :- z(X,Y) ; t(X,Y). p(X,Z) :- p(X,Y), z(Y,Z).",
    ),
    ("order", "p(X,Y) :- e(X,Y). p(X,Z) :- p(X,Y), f(W,Z), W = Y + 1, not (e(Z,V), V > X), Z in 0..Y. output p."),
    (
        "order",
        "p(X,0) :- u(X). p(Z,N) :- p(X,_), Z in X..X + 2, Z < 9, N = count { e(Z,_) }, M = max { V : n(X,V) }, M > 1.",
    ),
    ("order", "p(X,[X]) :- u(X). p(Y,[X,Y]) :- p(_,L), X in L, e(X,Y), not (not f(Y,_)). output p."),
    ("index", "a(X,Y) :- n(X,Y). b(X) :- a(X,X). c(X,Y,1) :- a(X,Y), b(Y). a(X,Z) :- c(X,Y,1), a(Z,Y), b(_), u(Z)."),
    ("index", "d(X,min(W)) :- w(X,_,W). d(Z,min(A+B)) :- d(X,A), d(Y,B), w(X,Y,Z). output d."),
    ("index", "p(X,[X]) :- u(X). p(Y,L) :- p(X,L), p(Y,M), p(Z,M), e(X,Z). p(Y,[Y]) :- p(X,_), e(X,Y). output p."),
    ("scan", "d(X,0) :- u(X), X > 6. d(Y,min(D+W+1)) :- d(X,D), w(X,Y,W). output d."),
    (
        "resume",
        "p(X,Y) :- e(X,Y), u(X), X > 4. p(X,Z) :- p(X,Y), q(Y,Z), p(Z,_). q(X,Y) :- p(_,X), f(X,Y). p(Y,X) :- q(X,Y).",
    ),
    ("replan", "p(X,Y) :- e(X,Y). p(X,Z) :- p(X,Y), p(Z,W), f(Y,W). output p."),
    ("replan", "d(X,Y,min(W)) :- w(X,Y,W). d(X,Z,min(A+B)) :- d(X,Y,A), d(Z,Y,B). output d."),
    ("no-distinct", "q(X,Y,Z) :- e(X,Y), f(Y,Z). output q."),
    ("loop", "d(X,0,0) :- u(X). d(Y,min(D+W),max(least(H+1,4))) :- d(X,D,H), w(X,Y,W). output d."),
    ("parts", "d(X,X,0) :- u(X). d(S,Y,min(D+W)) :- d(S,X,D), w(X,Y,W). output d."),
    ("prune", "p(X) :- e(X,_). q(X) :- u(X). output q."),
]


def facts(seed):
    rng = Random(seed)

    def pairs(name, spell=str, third=""):
        values = [*map(spell, range(-1, 9))]
        return [
            f"{name}({rng.choice(values)}, {rng.choice(values)}{third and f', {rng.randrange(3)}'})." for _ in range(36)
        ]

    nulls = pairs("n", lambda value: "null" if value > 6 else str(value))
    units = [f"u({value})." for value in rng.sample(range(9), 5)]
    return " ".join(
        [*pairs("e"), *pairs("f"), *pairs("w", third="weight"), *pairs("t", '"n{}"'.format), *nulls, *units]
    )


def alone(choice):
    """The choice, with those that it builds on."""
    needs = {"index": ["order"], "replan": ["order", "index"], "intern-inputs": ["intern"], "resume": ["loop"]}
    return dict.fromkeys([choice, *needs.get(choice, [])], True)


def choices_made(text, forced):
    return {note.choice for note in Job(parse(text), options=Options(forced=forced)).evaluate().planner.context.notes}


@pytest.mark.parametrize(("choice", "rules"), SHAPES)
@pytest.mark.slow
def test_a_choice_changes_no_answer(choice, rules):
    text = rules + facts(1)
    assert choice in choices_made(text, ALL_OFF | alone(choice) | {"aliases": True})
    assert choice not in choices_made(text, ALL_OFF)
    answers = {rules + facts(seed): run(rules + facts(seed), ALL_OFF) for seed in range(1, 3)}
    assert any(any(expected.values()) for expected in answers.values())
    for text, expected in answers.items():
        for forced in (ALL_OFF | alone(choice), ALL_ON, ALL_ON | {"loop": False}, {}):
            assert run(text, forced) == expected, forced


@pytest.mark.parametrize("seed", seeds(120))
@pytest.mark.slow
def test_generated_programs_agree_under_any_choices(seed):
    program, rng = generate(seed), Random(seed)
    shown = rng.sample(sorted(program.derived), rng.randint(1, len(program.derived)))
    text = f"{program.text()}output {', '.join(shown)}."
    expected = run(text, ALL_OFF)
    for forced in (ALL_ON | {"loop": rng.random() < 0.5}, {choice: rng.random() < 0.5 for choice in CHOICES}):
        assert run(text, forced) == expected, forced


@pytest.mark.parametrize(
    ("choice", "rules"),
    [
        ("linearise", "p(X,Y) :- e(X,Y). p(X,Z) :- p(X,Y), p(Z,Y)."),
        ("linearise", "p(X,Y) :- e(X,Y). p(X,Z) :- p(X,Y), p(Y,Z), X != Z."),
        ("linearise", "p(X,Y) :- e(X,Y). p(Z,X) :- p(X,Y), p(Y,Z)."),
        ("turn", "p(X,Y) :- e(X,Y). p(X,Z) :- p(X,Y), f(Y,Z)."),
        ("halve", "p(X,Y) :- e(P,X), e(P,Y), X < Y. p(X,Y) :- p(A,B), e(A,X), e(B,Y)."),
        ("halve", "p(X,X) :- u(X). p(X,Y) :- p(A,B), e(A,X), f(B,Y)."),
        ("pack", "p(X,Y) :- e(X,Y). p(X,Z) :- p(X,Y), f(Y,Z), X != Z."),
        ("empty", "z(X) :- u(X), X > 99. d(X,9) :- u(X). d(Y,min(W)) :- z(X), w(X,Y,W). d(X,3) :- e(X,_). output d."),
        ("pack", "p(X,Y) :- n(X,Y). p(X,Z) :- p(X,Y), f(Y,Z), u(X), not n(Z,Z). p(Y,Y) :- n(_,Y). output p."),
        ("narrow", "big(1, 2147483648). p(X,Y) :- big(X,Y). p(X,Z) :- p(X,Y), e(Y,Z), e(X,_), e(Z,X)."),
        ("push", "p(X,Y) :- e(X,Y). p(X,Z) :- p(X,Y), f(Y,Z). q(X) :- p(X,2). output q."),
    ],
)
def test_a_choice_is_not_made_where_it_would_be_wrong(choice, rules):
    assert choice not in choices_made(rules + facts(1), ALL_OFF | {choice: True})


@pytest.mark.parametrize("seed", seeds(60))
@pytest.mark.slow
def test_a_bound_query_gives_the_matching_rows_of_the_whole_relation(seed):
    program, rng = generate(seed), Random(seed)
    everything = run(program.text(), ALL_OFF)
    for name in (name for name, types in program.derived.items() if types and everything[name]):
        row = rng.choice(sorted(everything[name], key=repr))
        position = rng.randrange(len(row))
        if row[position] is not None:
            args = [literal(row[n]) if n == position else f"V{n}" for n in range(len(row))]
            text = f"{program.text()} asked({', '.join(args)}) :- {name}({', '.join(args)}). output asked."
            forced = ALL_OFF | {"prune": True, "demand": True, "push": rng.random() < 0.5}
            assert run(text, forced)["asked"] == {each for each in everything[name] if each[position] == row[position]}


@pytest.mark.parametrize("seed", seeds(40))
@pytest.mark.slow
def test_no_table_is_dropped_while_it_is_needed(seed, monkeypatch):
    """Every table counts as large here, and strata run side by side."""
    monkeypatch.setattr(executor, "STREAM_FROM", 0)
    rng = Random(seed)
    text = generate(seed).text() if seed % 2 else rng.choice(SHAPES)[1] + facts(seed)
    job = Job(parse(text), options=Options(threads=3, forced=ALL_ON | {"loop": rng.random() < 0.5}))
    done = job.evaluate(streamed=True)
    expected = run(text, ALL_OFF)
    assert {name: rows_of(job, done.query(name), name) for name in expected} == expected
    assert {name: done.sizes[name] for name in expected} == {name: len(rows) for name, rows in expected.items()}


def test_a_long_chain_does_not_pile_up_its_filters():
    chain = "r0(1). r0(-7). " + "".join(f"r{n}(X) :- r{n - 1}(X), X != -{n}." for n in range(1, 60)) + " output r59."
    pushed = push_filters(analyse(parse(chain)), PassContext(Unmeasured()))
    assert max(len(rule.body) for relation in pushed.relations.values() for rule in relation.rules) < 20
    assert run(chain)["r59"] == {(1,)}
