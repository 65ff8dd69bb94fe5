"""Each method of maintenance, on rules that call for it, against a fresh run after every random edit."""

from datetime import datetime
from decimal import Decimal
from random import Random

import duckdb
import pytest
from helpers import run, seeds

import lemmasql
from lemmasql.analysis.analyse import analyse
from lemmasql.compiler import Purpose, compile_logic
from lemmasql.engine.maintenance import strategy
from lemmasql.engine.maintenance.workbench import Workbench
from lemmasql.sql.merging import LEVEL
from lemmasql.sql.select import Select
from lemmasql.syntax.names import Role
from lemmasql.syntax.parse import parse
from lemmasql.syntax.show import show_fact
from lemmasql.syntax.walk import contributed

SEEDS = seeds(1)
EDITS = 12
GRAPH = {
    "edge(x: int, y: int)": lambda rng: (rng.randrange(9), rng.randrange(9)),
    "root(x: int)": lambda rng: (rng.randrange(9),),
}
SALES = {
    "sale(id: int, who: text, cents: int?, price: decimal(6, 2))": lambda rng: (
        rng.randrange(9),
        rng.choice("abc"),
        rng.choice([None, -4, 1, 7]),
        Decimal(rng.randrange(300)) / 100,
    ),
    "refund(id: int)": lambda rng: (rng.randrange(30),),
}
PARTS = {
    "part(whole: int, sub: int, n: int)": lambda rng: (whole := rng.randrange(7), rng.randrange(whole + 1, 9), 2),
    "price(item: int, cents: int)": lambda rng: (rng.randrange(3, 9), rng.randint(-2, 5)),
}
OWNERS = {
    "owns(owner: int, company: int, share: int)": lambda rng: (
        rng.randrange(6),
        rng.randrange(6),
        rng.choice([25, 40]),
    ),
    "listed(company: int)": lambda rng: (rng.randrange(20),),
}
RECURSIONS = [
    "live(X) :- root(X). live(Y) :- live(X), edge(X, Y).",
    "path(X, Y) :- edge(X, Y), not root(X). path(X, Z) :- path(X, Y), edge(Y, Z).",
    "same(X, Y) :- edge(P, X), edge(P, Y), X != Y. same(X, Y) :- same(A, B), edge(A, X), edge(B, Y).",
    "a(X, X) :- root(X). b(X, Z) :- a(X, Y), edge(Y, Z). a(X, Z) :- b(X, Y), b(Y, Z).",
]
TALLIED = [
    (GRAPH, "shares(X) :- edge(X, Y), edge(Z, Y), Z != X. shares(X) :- root(X), edge(_, X). some :- edge(X, X)."),
    (SALES, "by(W, sum(C), count(), count(C), avg(C), sum(P), avg(P)) :- sale(I, W, C, P), not refund(I)."),
    (SALES, "all(count(), sum(C), avg(P)) :- sale(_, _, C, P). by(C, count()) :- sale(I, _, C, _), sale(I, _, _, _)."),
    (SALES, "t(W, sum(C)) :- sale(_, W, C, _). t(W, sum(-1)) :- sale(I, W, _, _), refund(I). t(W, 5) :- W = d."),
    (SALES, "t(W, T) :- sale(_, W, _, _), T = sum { P : sale(_, W, _, P) }."),
]
TOTALS = [
    (PARTS, "cost(P, sum(C)) :- price(P, C). cost(P, sum(N * C)) :- part(P, Sub, N), cost(Sub, C)."),
    (OWNERS, "no(C) :- listed(C). held(C, sum(S)) :- no(O), owns(O, C, S). no(C) :- held(C, T), T >= 50."),
    (OWNERS, "n(count()) :- open(_). open(C) :- listed(C), n(N), 3 * N >= C."),
]


def follow_edits(inputs, rules, forced, seed, check=lambda db: None):
    rng, names = Random(seed), {declaration: declaration.partition("(")[0] for declaration in inputs}
    rules = "".join(f"input {declaration}. " for declaration in inputs) + rules
    facts = {own: {make(rng) for _ in range(14 if "," in own else 3)} for own, make in inputs.items()}
    with lemmasql.connect(threads=1, forced={"incremental": True} | forced) as db:
        with db.transaction():
            db.set_rules(rules)
            for own, rows in facts.items():
                db.insert(names[own], list(rows))
        for edit in range(EDITS):
            with db.transaction():
                for own in rng.choices(list(inputs), [3, 1], k=rng.choice([1, 1, 3])):
                    if facts[own] and rng.random() < 0.5:
                        facts[own].remove(row := rng.choice(sorted(facts[own], key=repr)))
                        db.delete(names[own], [row])
                    else:
                        facts[own].add(row := inputs[own](rng))
                        db.insert(names[own], [row])
                    if rng.random() < 0.1:
                        db.relation(names[own])  # This brings the tables up to date in the middle of a commit.
            given = "".join(f" {show_fact(names[own], row)}." for own, rows in facts.items() for row in rows)
            wanted = run(rules + given)
            assert {name: set(db.relation(name).rows()) for name in wanted} == wanted, f"seed {seed}, edit {edit}"
            check(db)


def assert_levels_are_founded(db):
    compiled = db._store.layout.compiled
    catalog = compiled.catalog
    for stratum in (each.stratum for each in compiled.maintainers if each.stratum.is_recursive):
        for relation in stratum.relations:
            columns, derivations = catalog.columns(relation.name), []
            for rule in relation.rules:
                select = Select(rule.body, catalog)
                levels = ["-1", *(f"{select.aliases[n]}.{LEVEL}" for n in stratum.recursive_positions(rule))]
                items = select.items(map(contributed, rule.head.args), columns)
                derivations.append(select.sql([*items, f"greatest({', '.join(levels)}) AS premise"]))
            same = " AND ".join(f"derived.{column} = stored.{column}" for column in columns)
            derived = f"({' UNION ALL '.join(derivations)}) AS derived"
            unfounded = f"FROM {catalog.tables[relation.name]} AS stored ANTI JOIN {derived} ON {same}"
            assert db.sql(f"{unfounded} AND premise < stored.{LEVEL}").rows() == []


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("forced", [{"leap": False}, {"leap": True}, {"copy": True, "measure": True}], ids=str)
@pytest.mark.parametrize("rules", RECURSIONS)
def test_rows_keep_a_founded_derivation(rules, forced, seed):
    follow_edits(GRAPH, rules, forced, seed, assert_levels_are_founded)


def tallies_in(db):
    return db.sql("SELECT table_name FROM duckdb_tables() WHERE contains(table_name, '#tally')").rows()


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("as_if_large", [{}, {"copy": True, "prepare": False}], ids=str)
@pytest.mark.parametrize(("inputs", "rules"), TALLIED)
def test_tallies_stay_exact(inputs, rules, as_if_large, seed):
    kept = []
    follow_edits(inputs, rules, {"tally": True} | as_if_large, seed, lambda db: kept.extend(tallies_in(db)))
    assert kept


@pytest.fixture
def never_recomputes(monkeypatch):
    monkeypatch.setattr(strategy, "recompute", lambda step, *_: pytest.fail(f"recomputed {step.stratum.names}"))


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("inputs", "rules"), TOTALS)
def test_recursive_totals_are_maintained(inputs, rules, seed, never_recomputes):
    follow_edits(inputs, rules, {}, seed)


@pytest.fixture
def statements(monkeypatch):
    """All the statements that are given to a workbench's `run`, or to DuckDB as text."""
    given, run_kept, execute = [], Workbench.run, duckdb.DuckDBPyConnection.execute

    def executing(connection, statement, *rest):
        given.extend([statement] if isinstance(statement, str) else [])
        return execute(connection, statement, *rest)

    def running(workbench, statement, *rest, **options):
        given.append(statement)
        return run_kept(workbench, statement, *rest, **options)

    monkeypatch.setattr(duckdb.DuckDBPyConnection, "execute", executing)
    monkeypatch.setattr(Workbench, "run", running)
    return given


def test_a_repeated_commit_makes_no_table_and_plans_nothing(statements, tmp_path):
    with lemmasql.connect(tmp_path / "store.duckdb", threads=1) as db:
        db.set_rules("input edge(x: int, y: int). path(X, Y) :- edge(X, Y). path(X, Z) :- path(X, Y), edge(Y, Z).")
        for start in range(0, 60, 10):
            statements.clear()
            db.insert("edge", [(start, start + 1)])
        assert not [statement for statement in statements if statement.startswith(("CREATE", "PREPARE"))]
        assert any(statement.startswith("EXECUTE") for statement in statements)
        assert len(db.relation("path")) == 6


@pytest.mark.parametrize(
    ("type", "value"),
    [
        ("text", "it's \0 $1 \N{SNOWMAN}\n"),
        ("text?", None),
        ("int", -(2**63)),
        ("float", 0.1 + 0.2),
        ("float", float("-inf")),
        ("decimal(30, 20)", Decimal("1E-20")),
        ("bool", False),
        ("timestamp", datetime(1, 2, 3, 4, 5, 6, 7)),
    ],
)
def test_one_fact_at_a_time_keeps_its_value(type, value):
    with lemmasql.connect(threads=1) as db:
        db.set_rules(f"input p(n: int, v: {type}).")
        for n in range(4):
            db.insert("p", [(n, value)], confidence=1 / 3)
        assert db.relation("p").rows() == [(n, value) for n in range(4)]
        assert {row[-2] for row in db.sources("p").rows()} == {1 / 3}
        assert [db.delete("p", [(n, value)]).changes["p"].lost for n in range(4)] == [1] * 4
        assert [warning.code for warning in db.insert("p", [(2, value)]).warnings] == ["once-retracted"]


def test_a_failed_commit_leaves_nothing_to_the_next():
    with lemmasql.connect(threads=1, forced={"copy": True}) as db:
        db.set_rules("input e(x: int, y: int). two(X, Z) :- e(X, Y), e(Y, Z). never back: two(X, X).")
        for row in [(1, 2), (2, 3), (7, 8)]:
            db.insert("e", [row])
        with pytest.raises(lemmasql.ConstraintError):
            db.insert("e", [(3, 2)])
        assert db.insert("e", [(9, 3)]).id == 5
        assert db.relation("two").rows() == [(1, 3)]


def test_no_working_table_keeps_a_type_that_has_widened():
    with lemmasql.connect(threads=1, forced={"measure": True}) as db:
        db.set_rules(
            "input price(item: int, cost: decimal). input sold(item: int). "
            "price(2, 0.5). sold(1). sold(2). sold(3). top(I, max(C)) :- price(I, C), sold(I)."
        )
        for cost in map(Decimal, ["1.5", "2.25"]):
            db.insert("price", [(1, cost)])
            assert dict(db.relation("top").rows())[1] == cost


@pytest.mark.parametrize(
    "rule",
    [
        "spent(W, sum(C)) :- sale(_, W, C).",
        pytest.param("spent(W, T) :- sale(_, W, _), T = sum { C : sale(_, W, C) }.", marks=pytest.mark.slow),
    ],
)
def test_a_delete_under_a_large_sum_does_not_read_its_group(rule, statements):
    rules = f"input sale(id: int, who: text, cents: int). {rule}"
    with lemmasql.connect(threads=1) as db:
        with db.transaction():
            db.insert("sale", duckdb.sql("SELECT n AS id, 'ann' AS who, 2::BIGINT AS cents FROM range(20000) AS t(n)"))
            db.set_rules(rules)
        statements.clear()
        db.delete("sale", [(7, "ann", 2)])
        assert not [statement for statement in statements if ".sale AS sale" in statement]
        assert db.relation("spent").rows() == [("ann", 39998)]
        db.set_rules(rules.replace(rule, "spent(W, max(C)) :- sale(_, W, C)."))
        assert tallies_in(db) == []


def test_a_deep_change_takes_few_statements(statements, never_recomputes):
    with lemmasql.connect(threads=1, forced={"incremental": True}) as db:
        with db.transaction():
            db.insert("e", [(n, n + 1) for n in range(3000)])
            db.set_rules("input e(x: int, y: int). r(7, 0). r(O, Y) :- r(O, X), e(X, Y).")
        statements.clear()
        assert db.delete("e", [(10, 11)]).changes["r"][:2] == (0, 2990)
        assert db.insert("e", [(10, 11)]).changes["r"][:2] == (2990, 0)
        assert len(statements) < 500
        assert_levels_are_founded(db)


@pytest.mark.parametrize(("closing", "is_split"), [("", True), (", h(H, A)", False)])
def test_a_long_body_is_stored_in_steps_unless_it_is_a_cycle(closing, is_split):
    inputs = "".join(f"input {name}(x: int, y: int). " for name in "abcdefgh")
    rules = f"{inputs} q(A, H) :- a(A, B), b(B, C), c(C, D), d(D, E), e(E, F), f(F, G), g(G, H){closing}."
    stored = compile_logic(analyse(parse(rules)), Purpose.STORE).logic.relations
    assert any(relation.role is Role.JOIN for relation in stored.values()) == is_split
