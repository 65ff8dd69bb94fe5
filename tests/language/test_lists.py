"""Lists are built, indexed and matched in heads, bodies and recursion."""

from datetime import date

import pytest
from helpers import refusal, run, run_script

import lemmasql
from lemmasql.engine.options import Options
from lemmasql.errors import Error
from lemmasql.job import Job
from lemmasql.syntax.parse import parse

LISTS = "l([]). l([1]). l([1, 1]). l([2, 3]). l([3, 1, 2])."
WALKS = """
    walk(a, [a]).
    walk(To, list_append(Path, To)) :- walk(From, Path), edge(From, To), not To in Path.
    second(Town) :- walk(_, [_, Town | _]).
"""


@pytest.mark.parametrize(
    ("rule", "values"),
    [
        ("p(H) :- l([H | _]).", {1, 2, 3}),
        ("p(T) :- l([_ | T]).", {(), (1,), (3,), (1, 2)}),
        ("p(A) :- l([A, A]).", {1}),
        ("p(A) :- l([A, A + 1]).", {2}),
        ("p(B) :- l(L), [3, B | _] = L.", {1}),
        ("p(L) :- l(L), not L = [_, _ | _].", {(), (1,)}),
        ("p(L[2]) :- l(L).", {None, 1, 3}),
        ("p(L[-1]) :- l(L), L != [].", {1, 2, 3}),
        ("p(A + B) :- [A, B] in [[1, 2], [3], [4, 5]].", {3, 9}),
        ("p(A) :- [[A | _], _] = [[7, 8], []].", {7}),
        ("p(A) :- (l([A]) ; l([A, _, _])).", {1, 3}),
        ("p(count()) :- (l([1 | _]) ; l([2, _])).", {3}),
        ("p(N) :- N = sum { A : l([A | _]) }.", {7}),
        ("p(6 div A) :- l(L), L = [_, A].", {6, 2}),
        ("p(A) :- [A | _] = list { X : l([_, X]) }.", {1}),
        ("p([0.5 | L]) :- l(L), length(L) = 1.", {(0.5, 1)}),
        ("p(B) :- [_, B] = [null, 2].", {2}),
        ("p(B) :- [A, B] = [null, 2].", set()),
        ('p(string_split("a,b", ",")[2]).', {"b"}),
        ("p(flatten([L, [], [9]])) :- l(L), list_contains(L, 2).", {(2, 3, 9), (3, 1, 2, 9)}),
        ("p(list_sum(L)) :- l(L).", {0, 1, 2, 5, 6}),
        ("p(list_distinct([3, 1, 3, 2])).", {(1, 2, 3)}),
        ("p(list_append(L, 1)) :- L = null.", {None}),
        ("p(max(L)) :- l(L).", {(3, 1, 2)}),
        ("p(L) :- l(L), length(L) = 3. p(T) :- p([_ | T]).", {(3, 1, 2), (1, 2), (2,), ()}),
        ("p([]). p([X | L]) :- p(L), length(L) < 2, X in [a].", {(), ("a",), ("a", "a")}),
        ("param k: list(int) = [4, 5]. p($k[2]).", {5}),
        ("input q(x: int). input m(l: list(int)?). m([1]). m(null). q(H) :- m([H]). p(H) :- q(H).", {1}),
    ],
)
def test_meaning(rule, values):
    rules = f"{LISTS} {rule} output p."
    assert run(rules) == run_script(rules) == {"p": {(value,) for value in values}}


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ("p(X[1]) :- X = 3.", "`X` is int, not a list"),
        ("p(A) :- X = abc, X = [A].", "`X` is text, not a list"),
        ("p(list_append(L, a)) :- l(L).", "cannot take (list(int), text)"),
        ("p(A) :- l([A + 1]).", "nothing gives `A` a value"),
        ("p(list_sum([9223372036854775807, 1])).", "overflow"),
        ("p(list_append(L, 1 div 0)) :- l(L).", "division by zero"),
        ("p([]). p([L]) :- p(L).", "32 levels"),
    ],
)
def test_refusals(rule, words):
    assert words in str(refusal(f"{LISTS} {rule} output p."))


@pytest.mark.parametrize("longer", ["[1 | L]", "list_concat(L, L)"])
@pytest.mark.parametrize("forced", [{}, {"loop": True}])
def test_endless_lists_are_stopped(longer, forced):
    options = Options(threads=1, recursion_limit=300, forced=forced)
    with pytest.raises(Error, match="parts of lists"):
        Job(parse(f"p([1]). p({longer}) :- p(L)."), options=options).evaluate()


def test_a_store_keeps_paths_right_and_proves_them():
    with lemmasql.connect() as db:
        db.set_rules(f"input edge(x: text, y: text). {WALKS}")
        db.add("edge(a, b). edge(b, c). edge(c, a). edge(a, c).")
        assert sorted(db.query("walk(c, Path)").rows()) == [(["a", "b", "c"],), (["a", "c"],)]
        assert "walk(b, [a, b])" in str(db.why("second(b)"))
        assert "it is [a, b]" in str(db.why_not("walk(b, [a, c, b])"))
        db.retract("edge(a, b).")
        assert db.query("walk(_, [a, Next | _])").rows() == [("c",)]


def test_paths_over_time():
    with lemmasql.connect() as db:
        db.set_rules(f"input edge(x: text, y: text) temporal. {WALKS}")
        db.add("edge(a, b) [2026-01-01, 2026-03-01). edge(b, c) [2026-02-01, ...).")
        paths = [db.query("walk(c, Path)", as_of=date(2026, month, 2)).rows() for month in (1, 2, 3)]
        assert paths == [[], [(["a", "b", "c"],)], []]


def test_a_checked_script_gives_an_element_of_the_empty_list():
    rules = "p(list_first([]), list_sum([X])) :- X = 1."
    assert run(rules) == run_script(rules) == {"p": {(None, 1)}}
