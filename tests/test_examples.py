"""The examples and libraries that ship."""

from collections import Counter
from decimal import Decimal
from pathlib import Path
from random import Random

import pytest
from helpers import command, refusal, run, run_script, seeds

import lemmasql
from lemmasql.stories import play, read_stories

EXAMPLES = Path(__file__).parent.parent / "rules" / "examples"
GRAPH = "use graph. edge(1, 2). edge(2, 3). edge(1, 3). edge(5, 6). edge(6, 7). edge(7, 6). edge(7, 8).\n"


def results(name, **job):
    rows = run(EXAMPLES / name / f"{name}.dl", **job)
    assert run_script(EXAMPLES / name / f"{name}.dl", **job) == rows
    return rows


def single(*values):
    return {(value,) for value in values}


@pytest.mark.parametrize("folder", sorted(path.parent for path in EXAMPLES.glob("*/*.dl")), ids=lambda it: it.name)
@pytest.mark.slow
def test_each_example_has_stories_that_pass(folder):
    for story in read_stories(folder / f"{folder.name}.story"):
        play(story)


def test_investigation():
    rows = results("investigation")
    assert rows["exposed"] == single("object_b", "credentials", "page_table")
    assert rows["corruptible"] == single("object_b")
    assert rows["out_of_reach"] == single("key_ring")
    assert ("attacker", "page_table", 2) in rows["reaches"]


@pytest.mark.slow
def test_payments():
    rows = results("payments")
    assert rows["tainted"] == rows["blocked"] == single("borealis", "cobalt", "dune")
    assert rows["exposure"] == {("acme", 2, 240), ("shell-7", 1, Decimal("9.99")), ("fjord", 1, Decimal("500.25"))}
    assert rows["top"] == {("fjord", 1), ("acme", 2)}
    assert ("acme", 3, Decimal("270.50")) in results("payments", settings={"threshold": 30})["exposure"]


def test_packages():
    rows = results("packages", facts=EXAMPLES / "packages")
    assert {("browser", 1900), ("editor", 1600), ("libcore", 1300), ("libfax", 0)} < rows["footprint"]
    assert rows["unused_library"] == single("libfax")
    assert len(rows["needs"]) == 15


def test_packages_reads_headerless_files_that_repeat_rows(tmp_path):
    (tmp_path / "package.facts").write_text("a\tweb\t1\nb\tlibs\t20\nb\tlibs\t20\n")
    (tmp_path / "depends.facts").write_text("a\tb\na\tb\n")
    done = command("run", EXAMPLES / "packages" / "packages.dl", "-F", tmp_path, "-D", tmp_path / "out")
    assert (done.returncode, done.stderr) == (0, "")
    assert (tmp_path / "out" / "footprint.csv").read_text() == "name,kilobytes\na,20\nb,0\n"


def test_materials():
    rows = results("materials")
    assert {("bicycle", "bolt", 8), ("bicycle", "spoke", 64), ("trailer", "bolt", 4)} < rows["takes"]
    assert {("bicycle", Decimal("86.59")), ("trailer", Decimal("108.77")), ("frame", Decimal("33.75"))} < rows["cost"]
    assert {("bicycle", 14), ("frame", 8)} < rows["ready_in"]


def under_edits(name, relation, candidates, rng):
    """Gives a store of the example's rules, and the rows of `relation`, after each of some random commits."""
    with lemmasql.connect() as db:
        db.set_rules(EXAMPLES / name / f"{name}.dl")
        rows = set(db.relation(relation))
        for _ in range(6):
            flipped = set(rng.sample(candidates, 4))
            with db.transaction():
                db.delete(relation, sorted(flipped & rows))
                db.insert(relation, sorted(flipped - rows))
            rows ^= flipped
            yield db, rows


@pytest.mark.parametrize("seed", seeds(2))
def test_blocked_companies_follow_edits(seed):
    rng, firms = Random(seed), ["borealis", "cobalt", "dune", "ember", "fjord"]
    stakes = [(owner, firm, rng.choice([20, 25, 30])) for owner in firms for firm in firms if owner != firm]
    for db, owns in under_edits("payments", "owns", [*stakes, ("borealis", "cobalt", 80)], rng):
        blocked = {"borealis"}
        for _ in firms:
            held = sum((Counter({firm: share}) for owner, firm, share in owns if owner in blocked), Counter())
            blocked |= {firm for firm, total in held.items() if total >= 50}
        assert (set(db.relation("blocked")), dict(db.relation("held").rows())) == (single(*blocked), held)


def cost_of(item, made_of, prices):
    parts = (number * cost_of(part, made_of, prices) for whole, part, number in made_of if whole == item)
    return prices.get(item, 0) + sum(parts)


@pytest.mark.parametrize("seed", seeds(1))
def test_costs_follow_edits(seed):
    rng, items = Random(seed), ["bicycle", "trailer", "frame", "wheel", "bolt", "rim", "spoke", "tube"]
    uses = [(whole, part, rng.randint(5, 9)) for n, whole in enumerate(items[:4]) for part in items[n + 1 :]]
    for db, made_of in under_edits("materials", "made_of", uses, rng):
        prices = dict(db.query("bought(Part, Price, _)").rows())
        assert dict(db.relation("cost").rows()) == {item: cost_of(item, made_of, prices) for item in items}


@pytest.mark.parametrize(
    ("name", "more", "rows"),
    [
        ("root", "", single(1, 5)),
        ("leaf", "", single(3, 8)),
        ("on_cycle", "", single(6, 7)),
        ("reached", "start(6).", single(6, 7, 8)),
        ("component", "", {(1, 1), (2, 1), (3, 1), (5, 5), (6, 5), (7, 5), (8, 5)}),
        ("strong_component", "", {(1, 1), (2, 2), (3, 3), (5, 5), (6, 6), (7, 6), (8, 8)}),
        ("level", "start(1).", {(1, 0), (2, 1), (3, 1)}),
        ("layer", "", {(1, 0), (2, 1), (3, 2), (5, 0)}),
        ("distance", "start(1). weighted_edge(A, B, pow(B - A, 2)) :- edge(A, B).", {(1, 0), (2, 1), (3, 2)}),
    ],
)
def test_graph_library(name, more, rows):
    assert run(f"{GRAPH} {more} output {name}.") == {name: rows}


def test_a_library_adds_no_outputs_to_a_program_with_rules():
    assert run(GRAPH + "below(Y) :- reachable(1, Y).") == {"below": single(2, 3)}


def test_a_program_of_facts_gets_all_that_they_allow():
    assert run("use graph. start(a). weighted_edge(a, b, 2).") == {"distance": {("a", 0), ("b", 2)}}


def test_a_library_names_the_input_that_is_missing():
    (problem,) = refusal(GRAPH + "near(X) :- level(X, 1).").diagnostics
    assert problem.message == "`level` of library `graph` reads `start`, which is not defined"
    assert problem.span.text == "level(X, 1)"


def test_a_library_does_not_take_over_a_name():
    assert "`node` is already defined by library `graph`" in str(refusal(GRAPH + "node(9)."))
