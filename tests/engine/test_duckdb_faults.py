"""Programs that DuckDB's own optimiser gets wrong, unless we keep it from doing so."""

from decimal import Decimal

import duckdb
import pytest
from helpers import run

import lemmasql
from lemmasql.sql.script.tables import SETTING

# `common_subplan` takes two different joins of this program for one, on tables that a transaction has just made.
MERGED_SUBPLANS = """
input edge(c0: int, c1: int).
input road(c0: int, c1: int, c2: int).
input in0(c0: decimal(6, 2), c1: decimal(6, 2)).
input in1(c0: int).
r29(V55, -1) :- r15(_, _, V54), !road(V55, V55, V56), r29(V55, V55).
path1(Y, X) :- path1(X, Y).
path1(X, Z) :- edge(X, Y), path1(Y, Z).
path1(X, Y) :- edge(X, Y).
r29(V36, V31) :- path14(V30, V31), not (road(V36, _, _), !p2(V39, V39)), V36 = count { road(V31, V32, V33),
    !path14(V31, V34) }.
p2(V13, 2.00) :- road(V10, V11, V12), in0(V13, V13).
path14(X, Y) :- path1(X, Y).
r15(V41, V45, -0.75) :- edge(V43, V48), edge(V42, V46), not edge(c1: V50, c0: V48), V49 = (V42 * V41 + 1) mod 4,
    p2(-0.75, V45), edge(V42, V44), edge(V42, V43), road(V41, V46, V47), r29(V41, V42).
r15(V58, -0.75, -0.75) :- r29(V58, V59), (V59 - V59) div 2 mod 3 = V60, not in1(V58).
p2(V4, V3) :- V3 * 2 - V3 = V4, V3 != 0.25, in0(V3, V3).
r15(V19, V16, V17) :- edge(V19, V21), edge(V18, V22), road(V22, V18, _), in0(V16, _), road(V18, V18, V19), p2(V16,
    V17), (path14(V22, V25) ; edge(V18, V26) ; not edge(V18, V27)).
p2(-0.75, 2.00) :- road(V5, V6, V7), V7 <= V9, in1(V5), V9 = sum { V5 : path1(V5, V8) }.
path14(X, Z) :- path1(X, Y), path14(Y, Z).
edge(-1, 4). edge(0, 1). edge(0, 2). edge(0, 4). edge(1, 0). edge(3, -1). edge(3, 3). edge(3, 4). road(-1, 1, 1).
road(-1, 3, 1). road(0, 0, 3). road(0, 4, 3). road(1, 1, 2). road(1, 2, 1). road(2, 0, 0). road(2, 1, 3).
road(2, 3, 0). road(2, 4, 4). road(3, 1, 4). road(3, 2, 2). road(3, 3, -1). road(3, 4, 1). road(3, 4, 3).
road(4, 2, 3). in0(-0.75, 2.00). in0(0.25, -0.75). in0(0.25, 0.25). in0(1.50, -0.75). in0(1.50, 2.00).
in0(2.00, -0.75). in0(2.00, 1.50). in1(0). in1(1). in1(4).
"""
R15 = {(node, Decimal(share), Decimal(2)) for node in (-1, 3) for share in ("-0.75", "0.25")}


def r15_in_a_transaction(script):
    with duckdb.connect(config={"threads": 1}) as plain:
        return set(plain.execute(f"BEGIN; {script} FROM r15").fetchall())


def test_a_script_is_right_inside_a_transaction():
    """The second half fails once the program no longer provokes the fault, when the first would prove nothing."""
    script = lemmasql.compile(MERGED_SUBPLANS, tables=True)
    assert r15_in_a_transaction(script) == R15
    assert r15_in_a_transaction(script.replace(SETTING, "")) != R15


def test_a_store_keeps_the_optimiser_off():
    with lemmasql.connect() as db:
        assert "common_subplan" in db.sql("SELECT current_setting('disabled_optimizers')").rows()[0][0]


@pytest.mark.parametrize(
    ("negation", "last"),
    [
        ("not (b(V), V < X)", 45),
        ("not (b(V), V < X, V != 45)", 46),
        ("not (b(V), V = 47, V < X)", 47),
        ("not (not (b(V), V > X + 2950))", 49),
    ],
)
def test_a_recursion_can_negate_by_an_inequality_alone(negation, last):
    """As an anti-join or a semi-join, that would be a merge join, which fails in its second round."""
    rules = f"""b(V) :- V in 45..3000. e(X, X + 1) :- X in 0..200. r(X) :- X in 1..30.
        r(X) :- r(W), e(W, X), {negation}. output r."""
    assert run(rules) == {"r": {(n,) for n in range(1, last + 1)}}
