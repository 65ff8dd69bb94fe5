"""`shortest_path` equals a search of all simple paths, and effective ownership the solution of its equations."""

from pathlib import Path
from random import Random

import numpy
import pytest
from helpers import frozen, refusal, run, run_script, seeds

import lemmasql

RULES = """
    use graph. input weighted_edge(a: int, b: int, weight: {}). input start(node: int).
    trip(Node, Weight, Stops) :- shortest_path(Node, Weight, Stops).
"""


def searched(edges, starts):
    best, pending = {}, [(0, (start,)) for start in starts]
    while pending:
        weight, path = pending.pop()
        found = (weight, len(path), path[::-1])
        best[path[-1]] = min(best.get(path[-1], found), found)
        pending += [(weight + step, (*path, to)) for at, to, step in edges if at == path[-1] and to not in path]
    return {(node, weight, stops[::-1]) for node, (weight, _, stops) in best.items()}


def some_edges(rng, count):
    return {(rng.randrange(6), rng.randrange(6), rng.choice([0, 0, 1, 2])) for _ in range(count)}


@pytest.mark.parametrize("seed", seeds(8))
def test_runs(seed):
    edges = some_edges(Random(seed), 14)
    text = RULES.format(["int", "float", "decimal"][seed % 3]) + "start(0). start(1)."
    text += "".join(f"weighted_edge{edge}." for edge in edges)
    assert run(text) == run_script(text) == {"trip": searched(edges, [0, 1])}


def test_a_store_keeps_them_right():
    rng, edges = Random(0), set()
    with lemmasql.connect() as db:
        db.set_rules(RULES.format("int") + "start(0).")
        for _ in range(5):
            gone, new = set(rng.sample(sorted(edges), len(edges) // 3)), some_edges(rng, 6)
            with db.transaction():
                db.delete("weighted_edge", gone)
                db.insert("weighted_edge", new)
            edges = edges - gone | new
            assert set(frozen(db.relation("trip").rows())) == searched(edges, [0])


def test_a_programs_own_relation_wins():
    graph = "use graph. start(a). weighted_edge(a, b, 2)."
    for own in ("", "input shortest_path(x: int)."):
        assert run(f"{graph} {own} shortest_path(7). p(X) :- shortest_path(X).") == {"p": {(7,)}}
    assert run(f"{graph} shortest_edge(x). p(S) :- shortest_path(b, _, S), shortest_edge(x).") == {"p": {(("a", "b"),)}}


def test_effective_ownership(tmp_path):
    rng = numpy.random.default_rng(0)
    held = rng.integers(0, 13, (8, 6))  # two people and six companies, by the company that they hold
    lines = (f"n{owner},n{company + 2},{percent}\n" for (owner, company), percent in numpy.ndenumerate(held))
    (tmp_path / "holds.csv").write_text("owner,company,percent\n" + "".join(lines))
    example = Path(__file__).parents[2] / "rules" / "examples" / "ownership" / "ownership.dl"
    (rules := tmp_path / example.name).write_text(example.read_text())
    exact = held[:2] @ numpy.linalg.inv(numpy.eye(6) - held[2:] / 100)
    found = {(owner, company): percent for owner, company, percent in run(rules)["effective"]}
    wanted = {(f"n{owner}", f"n{company + 2}"): percent for (owner, company), percent in numpy.ndenumerate(exact)}
    assert found == pytest.approx(wanted, abs=0.00015)


def test_the_cycle_error_points_to_the_example():
    rules = "h(p, a). h(a, b). h(b, a). s(C, sum(1)) :- h(p, C). s(C, sum(S * 2)) :- s(B, S), h(B, C)."
    assert "rules/examples/ownership" in str(refusal(rules))
