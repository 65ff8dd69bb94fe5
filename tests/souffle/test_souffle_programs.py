"""Whole programs, through `lemmasql run`. Each `//= relation: a|b; c|d` line in one gives an output's rows."""

import gzip
import re
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from lemmasql import RuleFile
from lemmasql.cli import lemmasql
from lemmasql.errors import EvaluationError

PROGRAMS = sorted(Path(__file__).with_name("programs").glob("*.dl"))


def expected(program):
    lines = re.findall(r"^//= (\S+): ?(.*)$", program.read_text(encoding="utf-8"), re.MULTILINE)
    return {name: sorted(rows.replace("|", "\t").split("; ")) for name, rows in lines}


def outputs(folder):
    return {path.stem: sorted(path.read_text(encoding="utf-8").splitlines()) for path in folder.glob("*.csv")}


def run(program, folder):
    return CliRunner().invoke(
        lemmasql, ["run", str(program), "-F", str(folder), "-D", str(folder)], catch_exceptions=False
    )


def run_text(text, folder, **facts):
    for name, rows in facts.items():
        (folder / f"{name}.facts").write_text(rows, encoding="utf-8")
    (folder / "program.dl").write_text(text, encoding="utf-8")
    return run(folder / "program.dl", folder)


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: path.stem)
def test_program_gives_its_rows(program, tmp_path):
    result = run(program, tmp_path)
    assert result.exit_code == 0, result.stderr
    assert outputs(tmp_path) == expected(program)


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: path.stem)
def test_souffle_gives_the_same_rows(program, souffle, tmp_path):
    shutil.copy(program, tmp_path)
    souffle(tmp_path, program.name)
    assert outputs(tmp_path) == expected(program)


def test_directives_name_their_files_and_formats(tmp_path):
    text = """
        .decl pair(a: symbol, b: number)
        .input pair(filename="rows.facts", delimiter=",", headers=true)
        .input pair
        pair("rule", 3).
        .output pair(delimiter="\\\\t", headers=true)
        .output pair(filename="pair.gz", compress=true)
        .printsize pair
    """
    result = run_text(text, tmp_path, rows="a,b\nfirst,1\n", pair="second\t2\nfirst\t1\n")
    assert result.stdout == "pair\t3\n"
    assert outputs(tmp_path) == {"pair": ["a\tb", "first\t1", "rule\t3", "second\t2"]}
    assert len(gzip.decompress((tmp_path / "pair.gz").read_bytes()).splitlines()) == 3


def test_input_joins_the_closure_or_the_minimum_of_its_relation(tmp_path):
    text = """
        .decl same(a: number, b: number) eqrel
        .decl least(key: number, value: number)
        least(k, a) <= least(k, b) :- b < a.
        .input same, least
        .output same, least
    """
    run_text(text, tmp_path, same="1\t2\n", least="1\t5\n1\t4\n2\t6\n")
    assert outputs(tmp_path) == {"same": ["1\t1", "1\t2", "2\t1", "2\t2"], "least": ["1\t4", "2\t6"]}


RECORDS = """
    .type Inner = [n: number, text: symbol]
    .type Outer = [inner: Inner, weight: float]
    .decl item(id: number, value: Outer)
    .input item
    .output item
"""


def test_records_are_read_from_text(tmp_path):
    run_text(RECORDS, tmp_path, item='1\t[[-4,a b],0.5]\n2\t[ nil , 2 ]\n3\tnil\n4\t[[0, "x,\\"]"], 1e2]\n')
    assert outputs(tmp_path) == {"item": ["1\t[[-4, a b], 0.5]", "2\t[nil, 2]", "3\tnil", '4\t[[0, x,"]], 100]']}


@pytest.mark.parametrize("record", ["[[1, a], 2", "[[1.5, a], 2]", "[[99999999999, a], 2]", "[nil]", ""])
def test_malformed_record_is_an_error(record, tmp_path):
    result = run_text(RECORDS, tmp_path, item=f"1\t{record}\n")
    assert result.exit_code == 1
    assert "not a record of the declared type" in result.stderr


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ("n(0). n(1 / x) :- n(x).", "division by zero"),
        ('n(to_number("x")).', "does not start with a number"),
        ('n(strlen(substr("é", 0, 1))).', "not supported"),
        ('.decl p(x: symbol) p("(a)\\\\1"). n(1) :- p(x), match(x, "aa").', "not supported"),
        ("n(1). n(2) :- n(x), !n(x + 1).", "negation"),
        (".decl absent(x: number) inline absent(x) :- !m(x). n(1) :- absent(y).", "`y`"),
    ],
)
def test_fault_found_after_parsing_is_an_error(rules, message, tmp_path):
    result = run_text(f".decl n, m(x: number)\n.output n\n{rules}", tmp_path)
    assert result.exit_code == 1
    assert message in result.stderr
    assert not outputs(tmp_path)


@pytest.mark.parametrize(
    "term",
    [
        "max(Z, 3)",
        "1 lor Z",
        "0 land Z",
        "Z ^ 2",
        "to_number(to_float(Z))",
        "ord($A(Z))",
        'strlen(cat("a", to_string(Z)))',
        "strlen(substr(to_string(Z), -1, 1))",
        "count : t($A(Z))",
    ],
)
def test_no_functor_hides_a_fault_inside_it(term):
    text = ".type T = A {x: number} .decl t(x: T) .decl n, m(x: number) .output n m(0). t($A(1)). n(TERM) :- m(x)."
    with pytest.raises(EvaluationError, match="division by zero"):
        RuleFile(text.replace("TERM", term).replace("Z", "(6 / x)")).run()


def test_witness_that_groups_gives_a_warning(tmp_path):
    assert "for each `_s` separately" in run(Path(__file__).with_name("programs") / "aggregates.dl", tmp_path).stderr


@pytest.mark.parametrize(("option", "header"), [("", ""), (", headers=true", "x\n")])
def test_a_listing_has_a_header_only_if_asked(option, header, tmp_path):
    result = run_text(f".decl a(x: number) a(1). .output a(IO=stdout{option})", tmp_path)
    assert result.stdout == f"---------------\na\n{header}===============\n1\n===============\n"


TREES = """
    .type Tree = Leaf {} | Node {left: Tree, label: symbol, weight: float, right: Tree}
    .type Named = [name: unsigned, tree: Tree]
    .decl item(value: Named)
    .decl same(name: unsigned)
    same(n) :- item([n, $Node($Leaf(), "a,b)", 100, $Leaf())]).
    .input item
    .output item, same
"""


def test_recursive_values_are_equal_however_a_file_spells_them(tmp_path):
    run_text(TREES, tmp_path, item='[1,$Node($Leaf,"a,b)",1e2,$Leaf())]\n[ +2 , $Node($Leaf, [x], .5, $Leaf) ]\nnil\n')
    items = ["[1, $Node($Leaf, a,b), 100, $Leaf)]", "[2, $Node($Leaf, [x], 0.5, $Leaf)]", "nil"]
    assert outputs(tmp_path) == {"item": items, "same": ["1"]}


@pytest.mark.parametrize(
    ("value", "message"),
    [("[1, $Twig]", "no branch `Twig`"), ("[1, $Node($Leaf)]", "expected `,`"), ("[4294967296, $Leaf]", "not fit")],
)
def test_malformed_recursive_value_is_an_error_at_its_line(value, message, tmp_path):
    result = run_text(TREES, tmp_path, item=f"nil\n{value}\n")
    assert result.exit_code == 1
    assert "line 2" in result.stderr
    assert message in result.stderr


def test_a_deep_value_is_read_and_written(tmp_path):
    deep = "[1, " * 3000 + "nil" + "]" * 3000
    run_text(".type L = [head: number, tail: L] .decl l(x: L) .input l .output l", tmp_path, l=deep)
    assert outputs(tmp_path) == {"l": [deep]}


@pytest.mark.parametrize(
    "rule",
    [
        "t($Pair(x, x)) :- t(x).",
        "t($Pair(x, $End())) :- t(x).",
        "t($Pair(x, y)) :- t(x), t(y).",
        "t($Pair(x, $End())), t($Pair($End(), x)) :- t(x).",
    ],
)
def test_an_endless_value_meets_a_limit(rule):
    text = f".type T = End {{}} | Pair {{a: T, b: T}} .decl t(x: T) .output t t($End()). {rule}"
    with pytest.raises(EvaluationError, match="does not settle"):
        RuleFile(text, recursion_limit=2000).run()


def test_an_aggregate_can_match_a_branch(tmp_path):
    """Soufflé itself stops on an assertion here."""
    text = """.type T = A {n: number} | B {n: number} .decl t(x: T) t($A(1)). t($A(2)). t($B(4)).
        .decl n(rows: number, total: number) .output n
        n(c, s) :- c = count : t($A(_)), s = sum x : t($A(x))."""
    run_text(text, tmp_path)
    assert outputs(tmp_path) == {"n": ["2\t3"]}
