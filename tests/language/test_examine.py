"""Analysis for an editor: every error at once, and what is known in spite of them."""

import pytest
from helpers import seeds
from test_errors import mutated

from lemmasql.analysis.analyse import examine
from lemmasql.syntax.parse import parse, read_program

# Each line has one error of its own, and none follows from another.
MISTAKES = {
    "param k: int. a1(X) :- n(X), X > $k.": "parameter",
    "param j: int = 1. param j: int = 2. a2($j + 1).": "declared-twice",
    "a3(X) :- n(X), X > $nothing.": "unknown-parameter",
    "use graph. a4(X) :- reachable(X, _).": "unknown-relation",
    "level(1, 2, 3). a5(X) :- level(X, _, _).": "declared-twice",
    "a6(X) :- absent(X).": "unknown-relation",
    'a6(X) :- n(X), X > "one".': "type",
    "input a7(x: int). a7(X) :- n(Y), Y > X.": "unsafe",
    "a8(lower(X)) :- a7(X).": "type",
    "a9(X) :- n(X), not a9(X).": "negation-cycle",
    "b1(1, 0). b1(X, min(D + 1)) :- b1(X, D), D > 5.": "not-monotone",
    "b1(X, min(0 - D)) :- b1(X, D).": "not-monotone",
    "b2(1, 1). b2(X, sum(T)) :- b2(X, T), T < 9.": "aggregate-cycle",
    "b2(X, sum(T)) :- b2(X, T), n(T).": "aggregate-cycle",
    "b3(1). b3(X) :- b3(X) at 2020-01-01.": "time-cycle",
}


def test_every_error_is_reported_once():
    analysis = examine(parse("\n".join([*MISTAKES, "n(1). sound(X + 0.5) :- n(X), n(Lone)."])), {"unknown": 1})
    unknown, *found = analysis.diagnostics
    assert unknown.code == "unknown-parameter"
    assert [(error.span.line, error.code) for error in found] == list(enumerate([*MISTAKES.values(), "singleton"], 1))
    relations = analysis.logic.relations
    assert relations["a6"].faulty and not relations["sound"].faulty
    assert str(relations["sound"].columns[0].type) == "decimal(38, 1)"


@pytest.mark.parametrize("seed", seeds(4))
def test_any_text_has_an_analysis(seed):
    for number in range(seed * 100, seed * 100 + 100):
        program, _ = read_program(mutated(number) + "\n" + mutated(number + 1))
        analysis = examine(program)
        assert analysis.errors or not any(relation.faulty for relation in analysis.logic.relations.values())
