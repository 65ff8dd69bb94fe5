"""Small programs with their answers, through `run` and through the compiled script."""

from datetime import date, datetime, timedelta
from decimal import Decimal
from itertools import permutations
from random import Random

import duckdb
import pytest
from helpers import command, refusal, run, run_script

import lemmasql
from lemmasql.analysis.goals import ANSWER, with_goal
from lemmasql.job import Job
from lemmasql.syntax.parse import parse

NULLS = "p(1, null). p(2, 3). "
SCORES = "p(a, 1). p(b, 1). p(c, 2). p(d, null). "
ZERO = "v(0). v(4). ok(4). "

# Each gives the rows of `q`. A row of one column is written as its value.
CASES = {
    "non-linear recursion": (
        "hop(1,2). hop(2,3). hop(3,4). q(X,Y) :- hop(X,Y). q(X,Z) :- q(X,Y), q(Y,Z).",
        [(1, 2), (2, 3), (3, 4), (1, 3), (2, 4), (1, 4)],
    ),
    "deep recursion": ("boss(I, I+1) :- I in 1..400. q(Y) :- boss(1,Y). q(Z) :- q(Y), boss(Y,Z).", range(2, 402)),
    "a redundant atom": ("owes(ann,ann). owes(ann,bo). owes(cy,di). q(P) :- owes(P,_), owes(_,_).", ["ann", "cy"]),
    "wildcards count": ("size(s). size(m). size(l). tint(red). tint(blue). q(count()) :- size(_), tint(_).", [6]),
    "equal values sum": ("paid(1,ann,20). paid(2,ann,20). q(P, sum(A)) :- paid(_,P,A).", [("ann", 40)]),
    "a ground test": ("job(j). q(J) :- job(J), red = green.", []),
    "a ground negation": ("job(j). mode(live). q(J) :- job(J), not mode(test).", ["j"]),
    "names that start with keywords": (
        "memo(7). notice(X) :- memo(X). input_of(X) :- notice(X). select(X) :- input_of(X). q(X) :- select(X).",
        [7],
    ),
    "words that are keywords elsewhere": ("from(1). in(2). rank(desc). q(X) :- from(_), in(_), rank(X).", ["desc"]),
    "columns that differ in case": ("input t(a: int, A: int). t(1, 2). q(Ab, AB) :- t(a: Ab, A: AB).", [(1, 2)]),
    "relations that differ in case": ("eDge(1). edge(2). q(X, Y) :- eDge(X), edge(Y).", [(1, 2)]),
    "names of our SQL": (
        "rows(1). source(1). value(1). guard(1). solutions(1). relation(X) :- rows(X). relation(X) :- q(X, _, _). "
        "q(Value, Rows, Problem) :- relation(Value), source(Rows), guard(Problem), Value in 1..3, value(1 div Rows), "
        "count { solutions(_) ; value(2) } > 0.",
        [(1, 1, 1)],
    ),
    "names of DuckDB's own": (
        "duckdb_tables(1). sqlite_master(X) :- duckdb_tables(X). main(X) :- sqlite_master(X). "
        "recurring(X) :- main(X). recurring(X + 1) :- recurring(X), X < 2. q(X) :- recurring(X).",
        [1, 2],
    ),
    "negated disjunction": ("u(1). u(2). u(3). muted(1). gone(2). q(U) :- u(U), not (muted(U) ; gone(U)).", [3]),
    "double negation": ("u(1). u(2). m(1). q(U) :- u(U), not not m(U).", [1]),
    "negative zero": ("input bal(x: float). bal(0.0). q(X) :- bal(X), Y = -X, bal(Y).", [0.0]),
    "no negative zero shows": ("q(text(X)) :- X in [-0e0, 0e0 * -1, pow(-1e-200, 3), round(-0.1e0)].", ["0.0"]),
    "text order": ('d("b"). d("a"). q(X,Y) :- d(X), d(Y), X < Y.', [("a", "b")]),
    "text is not SQL": ("""p("x'); DROP TABLE p; --"). q(X) :- p(X).""", ["x'); DROP TABLE p; --"]),
    "escapes": (r'q(X) :- X = "a\n\"\\\u00e9\u0000\d".', ['a\n"\\é\0\\d']),
    "words are texts": ('p(a). p("a"). q(count()) :- p(_).', [1]),
    "no columns": ("a. q :- a, not b. b :- a, 1 > 2.", [()]),
    "other spellings": (r"p(1). p(2). p(3). r(1). q(X) :- p(X), !r(X), X \= 2, X =< 3. # a comment", [3]),
    "ranges and lists": ("q(X) :- X in 1..4, X in [2, 4, 9].", [2, 4]),
    "a range of dates": ("q(count()) :- _D in 2024-02-28..2024-03-01.", [3]),
    "a huge range as a test": ("p(1). q(X) :- X in 1..10000000000000, p(X).", [1]),
    "arithmetic": ("q(2 * (3 + 4) - -1, -7 div 2, -7 mod 2, 1 / 2, 2147483647 + 1).", [(15, -3, -1, 0.5, 2**31)]),
    "a value that ends like its column": ("p(1). output q(x). q(1 + X) :- p(X).", [2]),
    "dates": (
        "q(2020-01-31 + months(1), days(1) + 2020-01-01, 2020-03-01 - 2020-01-01, 2020-01-01T02:00+02:00).",
        [(date(2020, 2, 29), date(2020, 1, 2), 60, datetime(2020, 1, 1))],
    ),
    "months compare with months": ("q :- years(1) = months(12), years(1) - months(1) < months(12).", [()]),
    "a year is read whole": (
        'p("1/2/2003"). p("1/2/0003"). q(strptime(T, "%d/%m/%Y")) :- p(T).',
        [datetime(2003, 2, 1), datetime(3, 2, 1)],
    ),
    "a part is not rounded up": ('q(date_part("epoch", 1970-01-01 00:00:00.7)).', [0]),
    "arithmetic that is no date": ("q(2020 - 1 - 15, 1000/2/2.5, 1000-1-100).", [(2004, 200, 899)]),
    "parameters": ("param k: int = 2. p(1). p($k). q(X) :- p(X), X < $k, $today > 2020-01-01.", [1]),
    # Decimals
    "a decimal parameter with no value": ("param k: decimal? = null. q($k, 1.5 / $k).", [(None, None)]),
    "products keep digits": ("r(0.125). q(Y) :- r(X), Y = X * X * X.", [Decimal("0.001953125")]),
    "decimal sums are exact": ("q(Y) :- Y = 0.1 + 0.2, Y = 0.3.", [Decimal("0.3")]),
    "decimal remainders are exact": ("q(0.5 mod 0.2).", [Decimal("0.1")]),
    "rounding": ("q(round(2.345, 2), round(-2.5), round(1250, -2)).", [(Decimal("2.35"), -3, 1300)]),
    "growing decimals": ("d(1, 1.1). d(N + 1, X * 1.1) :- d(N, X), N < 3. q(X) :- d(3, X).", [Decimal("1.331")]),
    "a quotient is rounded once": ("p(4.35, 0.05). q(floor(A / B), 19.99 / 100) :- p(A, B).", [(87, 0.1999)]),
    "equal values reach their mean": (
        "p(N, 19.99) :- N in 1..5. q(count()) :- p(_, X), X >= avg { Y : p(_, Y) }.",
        [5],
    ),
    "half a cent rounds up": (
        "p(7.09). q(round(A / 2, 2), round(-A / 2, 2), round(3.54499999999999e0, 2), round(1e15 + 1, 2)) :- p(A).",
        [(3.55, -3.55, 3.54, 1e15 + 1)],
    ),
    "a float gives the digits that it shows": (
        "q(decimal(1.1e0, 20), decimal(1e22, 2), decimal(123456789.123e0, 10)).",
        [(Decimal("1.1"), 10**22, Decimal("123456789.123"))],
    ),
    "ints join decimals": ("i(1). i(2). d(1.0). d(2.5). q(X) :- i(X), d(X).", [1]),
    "ints negate decimals": ("i(1). i(2). d(1.0). d(2.4). q(X) :- d(X), not i(X).", [Decimal("2.4")]),
    "a literal with more places": (
        "d(0.25). d(0.26). q(X) :- d(X), X > 0.251, X < 99999999999999999999.",
        [Decimal("0.26")],
    ),
    "sums pool in one scale": ("a(0.5). b(0.25). q(sum(X)) :- a(X). q(sum(X)) :- b(X). q(0.125).", [Decimal("0.875")]),
    "a literal meets a float": ("input f(x: float). f(0.1). q(X) :- f(X), X = 0.1.", [0.1]),
    # Nulls
    "null is copied": (NULLS + "q(A, Y) :- p(A, X), Y = X.", [(1, None), (2, 3)]),
    "null joins nothing": (NULLS + "q(A) :- p(A, X), p(_, X).", [2]),
    "null equals nothing": (NULLS + "q(A) :- p(A, X), p(_, Y), X = Y.", [2]),
    "null is tested": (NULLS + "q(A, B) :- p(A, null), p(B, X), X != null.", [(1, 2)]),
    "null fails a comparison": (NULLS + "q(A) :- p(A, X), X != 3.", []),
    "null passes its negation": (NULLS + "q(A) :- p(A, X), not X > 1, not X in [3], not p(_, X).", [1]),
    "rows with nulls merge": (NULLS + "p(3, null). q(X) :- p(_, X). q(X) :- q(X).", [None, 3]),
    "aggregates skip null": (
        NULLS + "q(A, sum(X), avg(X), min(X), list(X), count(X), count()) :- p(A, X).",
        [(1, 0, None, None, (), 0, 1), (2, 3, 3.0, 3, (3,), 1, 1)],
    ),
    "nothing but nulls": (
        "p(null). q(sum(X), avg(X), max(X + 1), min(lower(X)), count(X)) :- p(X), 0 = sum { Y : p(Y) }.",
        [(0, None, None, None, 0)],
    ),
    "a comparison rules null out": (NULLS + "input q(x: int). q(X) :- p(_, X), X > 0.", [3]),
    "a test rules a computed null out": (NULLS + "input q(x: int). q(Y) :- p(_, X), Y = X + 1, Y != null.", [4]),
    # Scopes
    "locals stay apart": ("p(1). p(2). r(a). q(X) :- p(X), not (r(Y), Y = b), not (p(Y), Y > X).", [2]),
    "a local range in an arm": ("p(1). p(2). p(3). q(X) :- p(X), (X = 1 ; not (Y in 1..3, Y > X)).", [1, 3]),
    "nested aggregates": ("p(1). p(2). q(N) :- N = max { M : p(X), M = count { p(Y), Y <= X } }.", [2]),
    "an aggregate as an argument": ("b(1, 2). b(1, 3). b(2, 0). q(X) :- b(X, max { S : b(_, S) }).", [1]),
    "an aggregate as a test": ("p(1). p(2). q(X) :- p(X), X = count { p(_) }, sum { Y : p(Y) } = X + 1.", [2]),
    "an aggregate of outer values": ("p(1). p(2). q(X, N) :- p(X), N = sum { X : p(_) }.", [(1, 2), (2, 4)]),
    # Aggregates
    "totals of nothing": ("input e(x: int). q(count(), sum(X), min(X)) :- e(X).", [(0, 0, None)]),
    "no group, no row": ("input e(x: int). q(X, count()) :- e(X).", []),
    "nothing counts as 0 in a body": ("p(1). p(2). r(1). q(X, N) :- p(X), N = count { r(X) }.", [(1, 1), (2, 0)]),
    "no minimum, no solution": ("p(1). p(2). r(1, 5). q(X, N) :- p(X), N = min { Y : r(X, Y) }.", [(1, 5)]),
    "omitted columns count": ("input t(a: int, b: int). t(1, 1). t(1, 2). q(sum(A)) :- t(a: A).", [2]),
    "rules and facts pool": ("p(1). p(2). q(a, 5). q(a, sum(X)) :- p(X). q(a, sum(X * 2)) :- p(X).", [("a", 14)]),
    "a count pools with a decimal": ("p(1). p(2). q(0.5). q(count()) :- p(_).", [Decimal("2.5")]),
    "lists pool in one type": ("p(0.5). r(1). q(list(X)) :- p(X). q(list(X)) :- r(X).", [((Decimal("0.5"), 1),)]),
    "both arms count once": ("a(1). a(2). b(2). q(count()) :- (a(_X) ; b(_X)).", [2]),
    "both arms count once, with arithmetic": ("u(1). a(2). q(count()) :- u(X), (a(X + 1) ; u(X)).", [1]),
    "both arms count once, with an aggregate": ("u(1). q(count()) :- u(X), (count { u(_) } > 0 ; u(X)).", [1]),
    "both arms count once, in mixed types": ("u(1). d(1.0). q(N) :- N = count { u(X), (d(X) ; u(X)) }.", [1]),
    "ties of arg_min": (SCORES + "q(arg_min(X, V), arg_max(X, V), count_distinct(V)) :- p(X, V).", [("a", "c", 2)]),
    "a cycle under min": (
        "e(a,b,5). e(b,a,1). e(a,c,1). e(c,b,1). q(a,0). q(Y, min(D + W)) :- q(X,D), e(X,Y,W), D < 9.",
        [("a", 0), ("c", 1), ("b", 2)],
    ),
    "no superseded rows": (
        "e(1,2,9). e(1,3,1). e(3,2,1). e(2,4,1). d(1,0). q(Y, D + W) :- d(X,D), e(X,Y,W). d(X, min(D)) :- q(X,D).",
        [(2, 9), (3, 1), (2, 2), (4, 3)],
    ),
    # Ranks
    "ties share a rank": (SCORES + "q(X, R) :- p(X, V), R = rank { V desc }.", zip("cabd", [1, 2, 2, 4], strict=True)),
    "partitions": (SCORES + "q(X) :- p(X, V), rank { X per V } = 1.", "acd"),
    "arms rank once": (SCORES + "q(X, rank { X }) :- p(X, V), (V = 1 ; p(X, 1)).", [("a", 1), ("b", 2)]),
    "a rank joins": (SCORES + "k(3, third). q(X, N) :- p(X, V), R = rank { V }, k(R, N).", [("c", "third")]),
    "a rank equals its key": (SCORES + "q(X) :- p(X, V), V = rank { V }.", "ab"),
    # Guards
    "a join guards": (ZERO + "q(Y) :- v(X), ok(X), Y = 8 div X.", [2]),
    "a negation guards": (ZERO + "bad(0). q(8 div X) :- v(X), not bad(X).", [2]),
    "an arm guards": (ZERO + "q(X) :- v(X), (X = 0 ; 8 div X > 1).", [0, 4]),
    "if guards": (ZERO + "q(if(X = 0, 0, 8 div X)) :- v(X).", [0, 2]),
    "coalesce guards": (NULLS + "q(coalesce(X, 6 div (A - 2))) :- p(A, X).", [-6, 3]),
    "a rank guards": (ZERO + "q(8 div X) :- v(X), rank { X desc } = 1.", [2]),
    "a join guards an aggregate": (ZERO + "q(N) :- v(X), ok(X), N = sum { Y div X : v(Y) }.", [1]),
    "a pattern guards": (r'p("12"). p(x). q(int(T)) :- p(T), regexp_full_match(T, "\d+").', [12]),
    "null is no fault": (NULLS + "q(6 div X) :- p(_, X).", [None, 2]),
}

FAULTS = {
    ZERO + "q(Y) :- v(X), Y = 8 div X.": "division by zero",
    ZERO + "p(8 / X) :- v(X). q(count()) :- p(_).": "division by zero",
    ZERO + "q(X) :- v(X), not 8 mod X > 3.": "division by zero",
    ZERO + "q(N) :- N = sum { 8 div X : v(X) }.": "division by zero",
    ZERO + "q(X) :- v(X), not (ok(Y), Y div X > 0).": "division by zero",
    "v(-9223372036854775808). q(X div -1) :- v(X).": "overflow",
    "v(9223372036854775807). q(X + 1) :- v(X).": "overflow",
    "v(9223372036854775807). v(1). q(sum(X)) :- v(X).": "overflow",
    "q(2). q(X * X) :- q(X).": "overflow",
    "q(1, 1.1). q(N + 1, X * 1.1) :- q(N, X), N < 25.": "a loss of digits",
    "input q(x: decimal(4, 2)). v(1.234). q(X) :- v(X).": "a loss of digits",
    "q(cast(123.5 as decimal(2, 1))).": "a loss of digits",
    "q(int(1.5)).": "a loss of digits",
    'q(int("1.6")).': "a failed conversion",
    'q(float("+-1")).': "a failed conversion",
    'q(strptime("01/02/03", "%d/%m/%Y")).': "a failed conversion",
    'q(strptime("epoch", "%Y")).': "a failed conversion",
    'q(timestamp("2020-01-01 10:00+99")).': "a failed conversion",
    NULLS + "q(coalesce(X, 6 div (A - 1), 0)) :- p(A, X).": "division by zero",
    'p("("). q(X) :- p(X), regexp_matches(X, X).': "a malformed pattern",
    "q(sqrt(-1)).": "an undefined result",
}


@pytest.mark.parametrize("name", CASES)
def test_answer(name):
    rules, values = CASES[name]
    rows = {value if isinstance(value, tuple) else (value,) for value in values}
    assert run(rules)["q"] == rows
    assert run_script(rules)["q"] == rows


@pytest.mark.parametrize("rules", FAULTS)
def test_fault(rules):
    assert FAULTS[rules] in refusal(rules).diagnostics[0].message
    for tables in (False, True):
        with pytest.raises(duckdb.Error, match=FAULTS[rules]):
            run_script(rules, tables)


@pytest.mark.parametrize("query", ["FROM q LIMIT 1", "FROM q WHERE y = 2", "SELECT count(*) FROM q", "FROM r"])
def test_no_query_reads_past_a_fault_in_a_view(query):
    connection = duckdb.connect()
    connection.execute(lemmasql.compile(ZERO + "q(Y) :- v(X), Y = 8 div X. r(Y) :- v(Y), not q(Y)."))
    with pytest.raises(duckdb.Error, match="division by zero"):
        connection.execute(query).fetchall()


@pytest.mark.parametrize(
    "body",
    [
        ["X = 1.0", "X = 1", "Y = text(X)"],
        ["p(A, Z)", "X = Z", "X = null", "Y = A"],
        ["p(_, X)", "Y = 6 div (X - 3)", "X != 3"],
    ],
)
def test_order_in_a_body_does_not_matter(body):
    rules = (f"q{n}(Y) :- {', '.join(order)}." for n, order in enumerate(permutations(body)))
    assert len(set(map(frozenset, run(NULLS + " ".join(rules)).values()))) == 1


@pytest.mark.parametrize(
    ("term", "advice"),
    [
        ("2020-01-01 00:00 - 2019-01-03 00:00 > years(1)", "vary in length"),
        ("least(months(1), days(31))", "vary in length"),
        ("epoch(months(1))", "vary in length"),
        ('strptime("10:00 BST", "%H:%M %Z")', "ambiguous"),
        ('concat([1], "a")', "array_to_string"),
        *((text, "2026-03-01") for text in ("2020-1-15", "2020/01/15", "1/2/2020", "15-01-2020")),
    ],
)
def test_a_term_that_would_mislead_is_refused(term, advice):
    assert advice in refusal(f"q({term}).").diagnostics[0].help


def test_a_percent_sign_meant_as_a_remainder_is_explained():
    assert "write `mod`" in str(refusal("q(X) :- X in 1..9, X % 2 = 0."))


def test_quotients_and_means_of_decimals_are_the_nearest_floats():
    rng = Random(1)
    pairs = {(rng.randrange(-(10**11), 10**11), rng.randrange(1, 10 ** rng.randint(1, 9))) for _ in range(200)}
    facts = "".join(f"p({Decimal(a) / 100:f}, {Decimal(b) / 1000:f}). " for a, b in pairs)
    found = run(facts + "quotient(A / B) :- p(A, B). mean(A, avg(A + N)) :- p(A, _), N in [0, 1, 3].")
    assert found["quotient"] == {(a * 10 / b,) for a, b in pairs}
    assert found["mean"] == {(Decimal(a) / 100, (3 * a + 400) / 300) for a, _ in pairs}


def test_a_query_loses_no_rows(tmp_path):
    rules = "tie(a,b). tie(b,c). s(X,Y) :- tie(X,Y). s(Y,X) :- s(X,Y). s(X,Z) :- s(X,Y), s(Y,Z)."
    (tmp_path / "ties.dl").write_text(rules)
    done = command("query", "s(a,X), s(X,X)", "--rules", tmp_path / "ties.dl", "--format", "csv")
    assert done.stdout.split() == ["X", "a", "b", "c"]


def test_names_of_columns():
    rules = "road(a, b, 1). output n(k). n(1). far(From, sum(Km)) :- road(From, _, Km)."
    relations = Job(parse(rules)).logic.relations
    names = {name: [column.name for column in relations[name].columns] for name in ("road", "n", "far")}
    assert names == {"road": ["from", "column2", "km"], "n": ["k"], "far": ["from", "sum_km"]}


def test_includes_are_relative_to_their_file_and_count_once(tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts" / "p.csv").write_text("x\n1\n2\n")
    (tmp_path / "parts" / "a.dl").write_text('include "../main.dl". input p from "p.csv". q(sum(X)) :- p(X).')
    (tmp_path / "main.dl").write_text('include "parts/a.dl".\r\ninclude "parts/a.dl".', encoding="utf-8-sig")
    assert run(tmp_path / "main.dl") == {"q": {(3,)}}


def test_a_repeated_row_makes_a_total_ambiguous(tmp_path):
    (tmp_path / "sale.csv").write_text("amount\n5\n5\n")
    total = "q(sum(A)) :- sale(amount: A)."
    assert refusal(f"input sale(amount: int). {total}", facts=tmp_path).diagnostics[0].code == "repeated-row"
    with pytest.raises(duckdb.Error, match="repeats a row"):
        run_script(f"input sale(amount: int). {total}", facts=tmp_path)
    assert run(f"input sale(amount: int) distinct. {total}", facts=tmp_path) == {"q": {(5,)}}
    assert run(f"input sale(n: row, amount: int). {total}", facts=tmp_path) == {"q": {(10,)}}


@pytest.mark.parametrize(
    ("goal", "rows"),
    [
        ("p(1, U, _)", {(7,)}),
        ("p(N, 7, 0.1), N < 2", {(1,)}),
        ("p(N, U, F), X = N + U * 4000000000, F > 1", {(2, 8, 1.5, 32000000002)}),
        ("p(N, _, _), (N > 1.5 ; N = 5000000000)", {(2,)}),
    ],
)
def test_a_goal_brings_its_own_numbers_to_a_souffle_program(goal, rows):
    program = parse(".decl p(n: number, u: unsigned, f: float)\np(1, 7, 0.1).\np(2, 8, 1.5).")
    job = Job(with_goal(program, goal))
    assert set(job.connection.execute(f"FROM {job.evaluate().query(ANSWER)}").fetchall()) == rows


@pytest.mark.parametrize("made", ['repeat("ab", N)', 'lpad("a", N, "0")', 'rpad("a", N, "0")'])
def test_a_text_too_long_to_make_is_a_fault(made):
    rules = f"n(%d). size(length({made})) :- n(N)."
    assert run(rules % 50_000) == {"size": {(100_000 if "repeat" in made else 50_000,)}}
    assert "more than 100,000 characters" in str(refusal(rules % 3_000_000_000))


def test_a_range_is_checked_for_faults_in_its_ends_alone():
    rules = "n(%d). size(count()) :- n(N), X in 1..N * 4, X < 3."
    assert run(rules % 5) == {"size": {(2,)}}
    assert "overflow" in str(refusal(rules % 2**62))
    assert lemmasql.compile(rules % 5).count("generate_series") == 1


def test_the_text_of_a_time_means_the_same_in_every_zone():
    spellings = ["2020-01-02 1:00", " 2020-01-02 01:00 ", "2020-1-2T01:00:00.0Z", "2020-01-01 20:00 -0500"]
    spellings += ["2020-01-02T03:00+02:00", "2020-01-02 01:00 UTC", "2020-01-02 02:00 Europe/Paris"]
    rules = "".join(f'q(timestamp("{spelling}")). ' for spelling in [*spellings, "2020-01-02 "])
    with duckdb.connect() as plain:
        plain.execute("SET TimeZone = 'Asia/Tokyo';" + lemmasql.compile(rules))
        assert plain.execute("FROM q ORDER BY 1").fetchall() == [(datetime(2020, 1, 2),), (datetime(2020, 1, 2, 1),)]


@pytest.mark.parametrize(
    "text", ["01/02/03", "01-02-03", "2020-01-01 10:00:00.1234567", "infinity", "2020-01-01 1:00 PM"]
)
def test_a_text_that_is_no_iso_time_is_a_fault(text):
    assert "a failed conversion" in str(refusal(f'q(timestamp("{text}")).'))


def test_months_are_never_shown_as_days(tmp_path):
    (tmp_path / "q.dl").write_text(rules := "q(months(14), hours(36)).\noutput q.")
    assert "1 year 2 months" in command("run", tmp_path / "q.dl").stdout
    with lemmasql.connect() as db:
        db.set_rules(rules)
        assert db.relation("q").rows() == [("14 months", timedelta(hours=36))]
