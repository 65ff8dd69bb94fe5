"""Analysis for an editor: every error at once, what is known in spite of them, and where each name stands."""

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
NATIVE = """
input pay(id: int, % not(this: one)
    "the payer": text, amount: decimal(9, 2), day: date) from "pay.csv" key("the payer").
param least: int = 50.
output big(who).
big(Who) :- pay("the payer": Who, amount: A), A >= $least, not pay(id: 0) at $today.
big(nobody).
never pay(1, amount: A), A < ($least), contains("big(", "pay").
"""
SOUFFLE = """
.type Pair = [a: number, b: symbol]
.decl edge, other(x: number, /* z: number, */ y: symbol)
.input edge, other
.comp Graph { .decl node(n: number) node(X) :- edge(X, _). }
.init graph = Graph
.decl best(pair: Pair, cost: number)
best([X, "edge(1)"], X) :- graph.node(X), !other(X, _).
best(P, A) <= best(P, B) :- B < A.
.output best
"""


def test_every_error_is_reported_once():
    analysis = examine(parse("\n".join([*MISTAKES, "n(1). sound(X + 0.5) :- n(X), n(Lone)."])), {"unknown": 1})
    unknown, *found = analysis.diagnostics
    assert unknown.code == "unknown-parameter"
    assert [(error.span.line, error.code) for error in found] == list(enumerate([*MISTAKES.values(), "singleton"], 1))
    relations = analysis.logic.relations
    assert relations["a6"].faulty and not relations["sound"].faulty
    assert str(relations["sound"].columns[0].type) == "decimal(38, 1)"


def marked(text, symbol):
    """The lines of its definitions and references, each of which must be just the name."""
    spans = (symbol.definitions, symbol.references)
    assert {span.text.strip('"') for own in spans for span in own} == {
        symbol.name.split(".")[symbol.kind == "relation" and -1]
    }
    return tuple(sorted(text.count("\n", 0, span.start) for span in own) for own in spans)


def test_symbols():
    symbols = examine(parse(NATIVE)).symbols
    pay, big = symbols.relations.values()
    assert marked(NATIVE, pay) == ([1], [5, 5, 7])
    assert marked(NATIVE, big) == ([5, 6], [4])
    assert marked(NATIVE, big.columns["who"]) == ([4], [])
    assert marked(NATIVE, symbols.parameters["least"]) == ([3], [5, 7])
    assert {name: (str(column.type), *marked(NATIVE, column)) for name, column in pay.columns.items()} == {
        "id": ("int", [1], [5]),
        "the payer": ("text", [2], [2, 5]),
        "amount": ("decimal(9, 2)", [2], [5, 7]),
        "day": ("date", [2], []),
    }
    assert symbols.at("<rules>", NATIVE.index("today")) is symbols.parameters["today"]
    assert symbols.at("<rules>", NATIVE.rindex("amount") + 3) is pay.columns["amount"]
    assert symbols.at("<rules>", NATIVE.index("nobody")) is None


def test_symbols_of_souffle():
    relations = examine(parse(SOUFFLE)).symbols.relations
    assert {name: marked(SOUFFLE, symbol) for name, symbol in relations.items()} == {
        "edge": ([2], [3, 4]),
        "other": ([2], [3, 7]),
        "graph.node": ([4, 4], [7]),
        "best": ([6, 7], [8, 8, 9]),
    }
    assert [marked(SOUFFLE, column) for column in relations["other"].columns.values()] == [([2], [])] * 2
    assert marked(SOUFFLE, relations["best"].columns["pair.b"]) == ([6], [])


@pytest.mark.parametrize("seed", seeds(4))
def test_any_text_has_an_analysis(seed):
    for number in range(seed * 100, seed * 100 + 100):
        program, _ = read_program(mutated(number) + "\n" + mutated(number + 1))
        analysis = examine(program)
        assert analysis.errors or not any(relation.faulty for relation in analysis.logic.relations.values())
        for name, symbol in analysis.symbols.relations.items():
            assert {span.text for span in (*symbol.definitions, *symbol.references)} == {name}
