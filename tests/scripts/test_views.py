"""Compiled views give what a run would give now: its rows, or its error."""

import json
from datetime import UTC, date, datetime

import duckdb
import pytest
from helpers import run

import lemmasql

TRIPS = """
drive(X, Y) :- road(X, Y).
drive(X, Z) :- drive(X, Y), road(Y, Z).
trip(X, X) :- road(X, _).
trip(X, Z) :- trip(X, Y), drive(Y, W), ferry(W, Z).
ferry(b, c). ferry(e, f).
"""
ROUTES = """
input leg(source: int, target: int, km: int).
dist(1, min(0)).
dist(To, min(Far + Km)) :- dist(From, Far), leg(From, To, Km).
prev(To, min(From)) :- dist(From, Far), leg(From, To, Km), dist(To, Far + Km).
path(To, To) :- dist(To, _).
path(To, From) :- path(To, Stop), prev(Stop, From).
"""
SALES = """
input sale(item: text, amount: int) from "sale.csv".
total(sum(Amount)) :- sale(_, Amount).
dear(Item) :- sale(Item, Amount), Amount > 1000.
tea(Amount) :- sale(tea, Amount).
never refund: sale(Item, Amount), Amount < 0.
"""
READINGS = [
    "FROM total",
    "FROM dear",
    "FROM tea LIMIT 1",
    "FROM tea WHERE amount = 99",
    "FROM tea WHERE amount IS NULL",
    "SELECT count(*) FROM tea",
    "SELECT EXISTS (FROM tea)",
]


def operators(node):
    yield node
    for child in node["children"]:
        yield from operators(child)


def plan_of(connection, query):
    (root,) = json.loads(connection.sql(f"EXPLAIN (FORMAT json) {query}").fetchall()[0][1])
    return root


@pytest.mark.parametrize("interval", ["", "[2020-01-01, ...)"])
@pytest.mark.parametrize("more", ["", "never trip(z, z)."])
def test_a_recursion_reads_all_of_another(plain, interval, more):
    rules = f"{TRIPS} road(a, b) {interval}. road(c, d) {interval}. road(d, e) {interval}. {more}"
    plain.execute(lemmasql.compile(rules))
    for source in ("trip", f"({lemmasql.compile(rules, relation='trip')})"):
        rows = plain.sql(f"FROM {source}").fetchall()
        assert sorted(row[1] for row in rows if row[0] == "a") == ["a", "c", "f"]


def test_a_view_computes_each_recursion_once_and_nothing_else_in_its_rounds(plain):
    plain.execute("CREATE TABLE leg AS FROM (VALUES (1, 2, 5), (2, 3, 5), (1, 3, 20)) AS legs(source, target, km)")
    plain.execute(lemmasql.compile(ROUTES))
    assert set(plain.sql("FROM path").fetchall()) == {(1, 1), (2, 2), (2, 1), (3, 3), (3, 2), (3, 1)}
    recursions = [node for node in operators(plan_of(plain, "FROM path")) if node["name"] == "REC_CTE"]
    assert len(recursions) == 2
    in_rounds = {node["name"] for recursion in recursions for node in operators(recursion["children"][1])}
    assert not {name for name in in_rounds if "GROUP_BY" in name or name in ("SEQ_SCAN", "REC_CTE")}


def test_today_is_the_day_of_the_query_in_utc(plain):
    rules = "now($today). due(2020-01-01). due(9000-01-01). late(Day) :- due(Day), Day < $today. output now, late."
    script = lemmasql.compile(rules)
    assert str(datetime.now(UTC).date()) not in script
    plain.execute(script)
    for zone in ("Pacific/Kiritimati", "Pacific/Pago_Pago"):
        assert plain.execute(f"SET TimeZone = '{zone}'; FROM now").fetchall() == [(datetime.now(UTC).date(),)]
    assert plain.sql("FROM late").fetchall() == [(date(2020, 1, 1),)]
    assert plain.execute(lemmasql.compile(rules, today=date(2019, 1, 1)) + "FROM late").fetchall() == []


@pytest.fixture
def sales(plain, folder):
    """Compiles the rules, and gives a function that adds a line to their file."""
    (folder / "sale.csv").write_text("item,amount\ntea,1\nbun,2\n")
    plain.execute(lemmasql.compile(SALES))
    assert plain.sql("FROM total").fetchall() == [(3,)]
    return lambda line: (folder / "sale.csv").write_text(f"item,amount\ntea,1\nbun,2\n{line}\n")


@pytest.mark.parametrize(
    ("line", "error"),
    [
        ("pie,-1", "`refund` is broken"),
        ("Total,3", "looks like a total"),
        ("pie,1.5", "does not fit int"),
        ("pie,", "is empty"),
    ],
)
@pytest.mark.slow
def test_no_view_reads_past_what_stops_a_run(plain, sales, line, error):
    sales(line)
    with pytest.raises(lemmasql.Error):
        run(SALES)
    for query in READINGS:
        with pytest.raises(duckdb.Error, match=error):
            plain.execute(query).fetchall()


@pytest.mark.parametrize("source", ["sale.csv", "s*.csv"])
@pytest.mark.parametrize("delimiter", [",", "\t"])
@pytest.mark.parametrize(
    ("lines", "error"),
    [
        ("shop,item,amount\na,tea,10\nb,bun,27\nTotal,all,37", "looks like a total"),
        ("item,amount,shop\ntea,1,a\n,,b", "is empty"),
        ("item,amount,Amount\ntea,1,2", "has a changed header"),
    ],
)
@pytest.mark.slow
def test_a_new_column_counts_as_it_does_in_a_run(plain, folder, source, delimiter, lines, error):
    rules = SALES.replace("sale.csv", source)
    (folder / "sale.csv").write_text("item,amount\ntea,1\nbun,2\n".replace(",", delimiter))
    plain.execute(lemmasql.compile(rules))
    sources = ["total", f"({lemmasql.compile(rules, relation='total')})"]
    assert [plain.sql(f"FROM {rows}").fetchall() for rows in sources] == [[(3,)]] * 2
    (folder / "sale.csv").write_text(lines.replace(",", delimiter))
    for rows in sources:
        with pytest.raises(duckdb.Error, match=error):
            plain.sql(f"FROM {rows}").fetchall()


def test_an_empty_row_of_texts_is_left_out(plain, folder):
    (folder / "a.csv").write_text("who,shop\nann,x\n,\n")
    rules = 'input a(who: text) from "a.csv".'
    assert plain.sql(lemmasql.compile(rules, relation="a")).fetchall() == [("ann",)]


def test_a_total_is_found_in_files_with_a_column_filename(plain, folder):
    (folder / "a.csv").write_text("filename,size\nx,10\ny,27\n")
    plain.execute(lemmasql.compile('input file(filename: text, size: int) from "*.csv". t(sum(S)) :- file(_, S).'))
    (folder / "a.csv").write_text("filename,size\nx,10\ny,27\nTotal,37\n")
    with pytest.raises(duckdb.Error, match="looks like a total"):
        plain.sql("FROM t").fetchall()


def test_a_query_stops_as_a_view_does(plain, sales):
    query = lemmasql.compile(SALES, relation="dear")
    sales("pie,-1")
    with pytest.raises(duckdb.Error, match="`refund` is broken with Item = pie, Amount = -1"):
        plain.execute(f"SELECT count(*) FROM ({query})").fetchall()


def test_the_input_and_the_constraint_show_what_breaks_it(plain, sales):
    sales("pie,-1")
    assert plain.sql("FROM refund").fetchall() == [("pie", -1)]
    assert len(plain.sql("FROM sale").fetchall()) == 3


def test_a_fault_stops_only_the_views_that_need_its_rule(plain):
    plain.execute(lemmasql.compile("v(0). fine(X) :- v(X). bad(1 div X) :- v(X). worse(X) :- fine(X), not bad(X)."))
    assert plain.sql("FROM fine").fetchall() == [(0,)]
    with pytest.raises(duckdb.Error, match="division by zero in the rule at <rules>:1 with X = 0"):
        plain.sql("FROM worse").fetchall()


def test_a_warning_is_a_view_and_stops_nothing(plain):
    plain.execute(lemmasql.compile("v(1) [2020-01-01, ...). w(X) :- v(X). warn v(X), X > 0."))
    assert plain.sql("FROM warn_1").fetchall() == plain.sql("FROM w").fetchall() == [(1, datetime(2020, 1, 1), None)]


def test_a_recursion_over_time_ends_on_rows_with_nulls(plain):
    rules = """
        start(1, null) [2020-01-01, 2021-01-01). step(1, 2). step(2, 1).
        at_node(X, Tag) :- start(X, Tag). at_node(Y, Tag) :- at_node(X, Tag), step(X, Y)."""
    plain.execute(f"SET max_execution_time = 20000; {lemmasql.compile(rules)}")
    assert set(plain.sql("FROM at_node").fetchall()) == run(rules)["at_node"]


def test_a_source_that_duckdb_cannot_read_is_staged(plain, folder):
    (folder / "n.csv").write_bytes("name\nZoë\n".encode("utf-16"))
    file = lemmasql.RuleFile('input n(name: text) from "n.csv". q(Name) :- n(Name).')
    with pytest.raises(lemmasql.Error, match="--stage"):
        file.script()
    script = file.script(stage=folder / "copies")
    assert str(folder) not in script and plain.execute(f"{script} FROM q").fetchall() == [("Zoë",)]


def test_a_query_keeps_the_line_breaks_in_its_texts(plain):
    rules = "input n(name: text) from sql \"SELECT 'a\\nb' AS name\". q(Name) :- n(Name)."
    assert plain.execute(f"{lemmasql.compile(rules)} FROM q").fetchall() == [("a\nb",)]


def test_rules_too_deep_for_views_become_tables_with_a_warning(plain):
    file = lemmasql.RuleFile("r0(1). " + " ".join(f"r{n + 1}(X) :- r{n}(X)." for n in range(101)))
    assert plain.execute(f"{file.script()} FROM r101").fetchall() == [(1,)]
    assert [warning.code for warning in file.warnings] == ["tables"]


@pytest.mark.parametrize("more", ["", "never q(9)."])
def test_the_optimiser_that_can_merge_different_joins_is_given_none(plain, more):
    """The same joins, written straight on a table, show that it would otherwise take them up."""
    plain.execute("CREATE TABLE t AS SELECT range AS x, range % 7 AS y FROM range(100)")
    joined = "SELECT a.x FROM t AS a JOIN t AS b ON b.x = a.y JOIN t AS c ON c.x = b.y"
    assert "common_subplan" in str(plan_of(plain, f"{joined} UNION ALL {joined}"))
    facts = " ".join(f"e({x}, {x % 7})." for x in range(100))
    rules = f"{facts} q(X) :- e(X, Y), e(Y, Z), e(Z, _), (X > 0 ; e(_, X)). q(X) :- e(X, Y), e(Y, Z), e(Z, _). {more}"
    plain.execute(lemmasql.compile(rules))
    for query in ("FROM q", lemmasql.compile(rules, relation="q")):
        assert "common_subplan" not in str(plan_of(plain, query))
