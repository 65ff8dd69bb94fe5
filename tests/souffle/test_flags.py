"""`--legacy` and `--word-size`. Python's integers say what words of 64 bits must give."""

import operator
from itertools import product

import pytest
from click.testing import CliRunner

import lemmasql
from lemmasql import RuleFile
from lemmasql.cli import lemmasql as command
from lemmasql.errors import RuleError

VALUES = {"number": [-(2**63), -(2**40), -1, 0, 3, 63, 2**63 - 1], "unsigned": [0, 3, 63, 2**40, 2**63, 2**64 - 1]}
OPERATORS = {
    "x + y": operator.add,
    "x - y": operator.sub,
    "x * y": operator.mul,
    "x band y": operator.and_,
    "x bor y": operator.or_,
    "x bxor y": operator.xor,
    "bnot x": lambda x, _: ~x,
    "x bshl y": lambda x, y: x << y % 64,
    "x bshr y": lambda x, y: x >> y % 64,
    "x bshru y": lambda x, y: x % 2**64 >> y % 64,
    "x / 7": lambda x, _: abs(x) // 7 * (-1 if x < 0 else 1),
    "x % 7": lambda x, _: abs(x) % 7 * (-1 if x < 0 else 1),
    "max(x, y)": max,
    "to_TYPE(to_string(x))": lambda x, _: x,
    "as(as(x, OTHER), TYPE)": lambda x, _: x,
    "sum v : { n(v), v > y }": None,
}


@pytest.mark.parametrize("type", VALUES)
def test_words_of_64_bits_wrap_around(type, tmp_path):
    values, (other,) = VALUES[type], VALUES.keys() - {type}
    (tmp_path / "n.facts").write_text("".join(f"{value}\n" for value in values))
    columns = ", ".join(f"c{n}: {type}" for n in range(len(OPERATORS) + 2))
    terms = ", ".join(OPERATORS).replace("TYPE", type).replace("OTHER", other)
    text = f".decl n(x: {type}) .input n .decl r({columns}) .output r r(x, y, {terms}) :- n(x), n(y)."

    def row(x, y):
        results = (compute(x, y) if compute else sum(v for v in values if v > y) for compute in OPERATORS.values())
        return x, y, *((result - values[0]) % 2**64 + values[0] for result in results)

    found = RuleFile(text, facts=tmp_path, word_size=64).run()["r"].result()
    assert list(found) == [row(x, y) for x, y in product(values, values)]


def test_floats_ranges_and_records_of_64_bits(tmp_path):
    (tmp_path / "p.facts").write_text("[18446744073709551615, 0.1]\n")
    (tmp_path / "a.dl").write_text("""
        .type P = [u: unsigned, f: float] .type L = [p: P, rest: L]
        .decl p(p: P) .input p
        .decl l(l: L) l([p, nil]) :- p(p).
        .decl r(u: unsigned, f: float, n: number, text: symbol) .output r
        r(x, f * 3, RAM_DOMAIN_SIZE + strlen("ab") + count : p(_), substr("abc", 1, 9999999999)) :-
            l([[u, f], _]), x = range(u - 3, u, 2).""")
    arguments = ["run", str(tmp_path / "a.dl"), "--word-size", "64", "-F", str(tmp_path), "-D", str(tmp_path)]
    assert CliRunner().invoke(command, arguments, catch_exceptions=False).stderr == ""
    rows = [f"{2**64 - n}\t0.30000000000000004\t67\tbc" for n in (4, 2)]
    assert sorted((tmp_path / "r.csv").read_text().splitlines()) == rows


def test_a_store_keeps_its_flags(tmp_path):
    text = ".type T <: unsigned .decl a(x: unsigned) .input a .decl b(x: T) b(x + 1) :- a(x). b(x) :- a(x)."
    with pytest.raises(RuleError, match="not a subtype"):
        RuleFile(text).check()
    with lemmasql.connect(tmp_path / "store.duckdb") as db:
        db.set_rules(text, legacy=True, word_size=64)
    with lemmasql.connect(tmp_path / "store.duckdb") as db:
        db.add(f"a({2**64 - 1}).")
        assert sorted(db.query("b(X)")) == [(0,), (2**64 - 1,)]
        assert list(db.query("b(X), X > 5")) == [(2**64 - 1,)]
        assert db.why(f"b({2**64 - 1})").steps()
