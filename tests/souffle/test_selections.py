"""Choice and subsumption on random graphs, held to what any order of evaluation must give."""

import random

import pytest

from lemmasql import RuleFile
from lemmasql.errors import Error, EvaluationError

RULES = """
    .decl edge(a: number, b: number, time: number, cost: number)
    .decl parent(child: number, parent: number) choice-domain child
    parent(0, 0).
    parent(b, a) :- parent(a, _), edge(a, b, _, _).
    .decl matched(a: number, b: number) choice-domain a, b
    matched(a, b) :- edge(a, b, _, _).
    .decl trip(to: number, time: number, cost: number)
    trip(0, 0, 0).
    trip(b, t + dt, c + dc) :- trip(a, t, c), edge(a, b, dt, dc).
    trip(x, t1, c1) <= trip(x, t2, c2) :- t2 <= t1, c2 <= c1.
    .output parent, matched, trip
"""


def run(edges, **options):
    outputs = RuleFile(RULES + "".join(f"edge{edge}." for edge in edges), **options).run()
    return {name: list(output.result()) for name, output in outputs.items()}


def trips(edges, node=0, time=0, cost=0, seen=()):
    yield node, time, cost
    for a, b, dt, dc in edges:
        if a == node and b not in seen:
            yield from trips(edges, b, time + dt, cost + dc, (*seen, node))


@pytest.mark.parametrize("seed", range(8))
def test_selections_on_a_random_graph(seed):
    generator = random.Random(seed)
    edges = [(n % 7, *(generator.randrange(size) for size in (7, 5, 5))) for n in range(18)]
    found, links, every = run(edges), {edge[:2] for edge in edges}, set(trips(edges))
    beaten = {(n, t, c) for n, t, c in every for m, u, d in every if n == m and u <= t and d <= c and (u, d) != (t, c)}
    assert set(found["trip"]) == every - beaten
    assert [child for child, _ in found["parent"]] == sorted({node for node, _, _ in every})
    assert {(parent, child) for child, parent in found["parent"][1:]} <= links
    lefts, rights = map(set, zip(*found["matched"], strict=True))
    assert len(lefts) == len(rights) == len(found["matched"])
    assert set(found["matched"]) <= links
    assert all(a in lefts or b in rights for a, b in links)
    assert run(edges[::-1], threads=1) == found


def test_an_order_with_a_cycle_ends():
    text = ".decl n(x: number) .output n n(0). n((x + 1) % 3) :- n(x). n(x) <= n(y) :- y = (x + 1) % 3."
    assert list(RuleFile(text).run()["n"].result()) == [(2,)]


@pytest.mark.parametrize(("step", "message"), [("x + 1", "does not settle"), ("1 / x", "division by zero")])
def test_a_recursion_with_a_choice_has_limits_and_faults(step, message):
    text = f".decl n(x: number, y: number) choice-domain x .output n n(0, 0). n({step}, x) :- n(x, _)."
    with pytest.raises(EvaluationError, match=message):
        RuleFile(text, recursion_limit=1000).run()


def test_a_limit_keeps_the_rows_that_have_been_chosen():
    text = """.decl chosen(x: number, y: number) choice-domain x .decl n(x: number) .output chosen .limitsize n(n=1)
        chosen(10, 1). n(x + 1) :- chosen(x, _). chosen(x + 1, 0) :- n(x). n(0)."""
    assert list(RuleFile(text).run()["chosen"].result()) == [(10, 1)]


def test_a_limit_never_leaves_an_equivalence_open():
    text = ".decl same(x: number, y: number) eqrel .output same .limitsize same(n=2) same(0, 1). same(1, 2)."
    assert len(list(RuleFile(text).run()["same"].result())) == 9
    with pytest.raises(Error, match="recursion with an `eqrel` is not supported"):
        RuleFile(text + " same(x, x + 1) :- same(x, _).").run()
