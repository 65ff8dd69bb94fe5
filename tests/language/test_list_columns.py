"""Declared lists and texts over several lines, in every way that rows come and go."""

from datetime import date
from decimal import Decimal

import pytest
from helpers import refusal, run, run_script, save

import lemmasql
from lemmasql.syntax.passwords import hide_passwords
from lemmasql.syntax.show import show_fact

AWKWARD = ("", "NULL", "null", " a, b ", "it's", 'say "1"', "back\\slash\\", "[x]", "é\n", "7")
DECLARED = "input p(n: int, words: list(text), grid: list(list(decimal(30, 20))), days: list(date)?)"
ROWS = {
    (1, AWKWARD, ((Decimal("0.12345678901234567891"), 2), ()), (date(2026, 3, 1),)),
    (2, (), (), None),
}


def facts(rows):
    return "".join(f"{show_fact('p', row)}.\n" for row in rows)


@pytest.mark.parametrize("more", [0, 600])
def test_facts_in_rules(more):
    rows = ROWS | {(n, (str(n),), ((n,),), ()) for n in range(3, more)}
    rules = f"{DECLARED}. output p. {facts(rows)}"
    assert run(rules) == run_script(rules) == {"p": rows}


@pytest.mark.parametrize("format", ["csv", "tsv", "parquet"])
def test_files_give_back_what_was_written(tmp_path, format):
    with lemmasql.connect() as db:
        db.set_rules(f"{DECLARED}.")
        db.add(facts(ROWS))
        result = db.query("p(N, Words, Grid, Days)")
    path = tmp_path / f"p.{format}"
    save(result, path)
    rules = f'{DECLARED} from "{path.as_posix()}". output p.'
    assert run(rules) == run_script(rules) == {"p": ROWS}


@pytest.mark.parametrize("cell", ["[1.5]", "[[1]]", "1", "[a]", "[1", "{}"])
def test_a_cell_that_is_no_such_list_is_refused(tmp_path, cell):
    (path := tmp_path / "p.csv").write_text(f'n,items\n1,[1]\n2,"{cell}"\n')
    error = refusal(f'input p(n: int, items: list(int)) from "{path.as_posix()}". output p.')
    assert error.diagnostics[0].code == "bad-value"


@pytest.mark.parametrize("declaration", [f"{DECLARED}.", ""])
def test_a_store_takes_typed_and_inserted_lists(declaration):
    with lemmasql.connect() as db:
        db.set_rules(f"{declaration} p(0, [a], [[1]], null). size(N, length(Grid)) :- p(N, _, Grid, _).")
        db.add(facts(ROWS))
        db.insert("p", [(n, ["x"], [[1], [2], []], []) for n in range(3, 200)])
        db.retract("p(3, [x], [[1], [2], []], []).")
        assert sorted(db.query("size(N, Size), N < 5").rows()) == [(0, 1), (1, 2), (2, 0), (4, 3)]
        assert "p(4, [x], [[1" in str(db.why("size(4, 3)"))
        assert "p(0, [a], [[1" in str(db.why("p(0, [a], [[1]], _)"))


def test_a_parameter_may_be_a_list():
    with lemmasql.connect() as db:
        db.set_rules("param among: list(int). p(X) :- X in $among.", settings={"among": [1, 2]})
        assert db.query("p(X), X in $others", {"others": [2, 3]}).rows() == [(2,)]


def test_a_list_has_one_type():
    assert "mixes types" in str(refusal("p([1, a]). output p."))
    assert "is list(text), but this is list(int)" in str(refusal("input p(x: list(text)). p([1]). output p."))


def test_texts_over_several_lines():
    rules = 't("""\r\n    a "b" % c\\n\r\n      .decl d\r\n    """). t("""say "hi""""). t(""). output t.'
    assert run(rules) == {"t": {('a "b" % c\\n\n  .decl d',), ('say "hi"',), ("",)}}
    assert 'close it with `"""`' in str(refusal('t("""a).'))
    assert "secret" not in hide_passwords('input a from table "a" in """\n postgresql://ann:secret@db\n""".')
