"""What Spark cannot do exactly is refused at its place. None of this needs Spark."""

import re
from pathlib import Path

import pytest
from click.testing import CliRunner
from function_cases import REFUSED

import lemmasql.spark
from lemmasql.cli import lemmasql as cli
from lemmasql.errors import RuleError

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("rules", "place"),
    [
        ("n(2). m(Y) :- n(X), Y = 1 + ln(X).", "ln(X)"),
        ('n(2e0). m(concat("a", X)) :- n(X).', 'concat("a", X)'),
        ("n(2). m(round(1.5e0, X)) :- n(X).", "round(1.5e0, X)"),
        ("t(a). m(X) :- t(X), not (t(Y), regexp_matches(X, Y)).", "regexp_matches(X, Y)"),
        (r't(a). m(X) :- t(X), regexp_matches(X, "\pL").', r'regexp_matches(X, "\pL")'),
        ('t(a). m(X) :- t(X), regexp_matches(X, "[[:alpha:]]").', 'regexp_matches(X, "[[:alpha:]]")'),
        ('t(a). m(regexp_extract(X, "(a*)*", 1)) :- t(X).', 'regexp_extract(X, "(a*)*", 1)'),
        ('t(a). m(regexp_replace(X, "b*", "", "g")) :- t(X).', 'regexp_replace(X, "b*", "", "g")'),
        ('d(2020-01-01). m(strftime(D, "%c")) :- d(D).', 'strftime(D, "%c")'),
        ('input a(x: int) from "a.xlsx". output a.', '"a.xlsx"'),
        ('input a(x: date) from "a.csv" with (dates: "day-first"). output a.', '"a.csv"'),
        ('input a(x: int) from table "a" in "b.duckdb". output a.', '"a"'),
        ("input a(n: row, x: int). output a.", "a"),
        (".decl a(x: float)\n.output a\na(1.5).", "a"),
        (".decl a(x: number, y: number) choice-domain x\n.output a\na(1, 2).\na(y, x) :- a(x, y).", ""),
    ],
)
def test_a_refusal_points_at_its_cause(rules, place):
    with pytest.raises(RuleError, match="Spark") as caught:
        lemmasql.spark.check(rules)
    assert place in caught.value.diagnostics[0].span.text
    assert caught.value.diagnostics[0].help


def test_a_run_is_refused_before_it_touches_the_session():
    with pytest.raises(RuleError, match="`ln` cannot run exactly on Spark"):
        lemmasql.spark.run(None, "input n(x: int). m(ln(X)) :- n(X).")


def test_settings_beside_a_rule_file_are_not_dropped_in_silence():
    with pytest.raises(TypeError, match="to the RuleFile"):
        lemmasql.spark.run(None, lemmasql.RuleFile("param n: int = 1. m($n)."), settings={"n": 2})


@pytest.mark.parametrize(
    ("source", "out", "is_refused"),
    [
        ("file://{}/m.parquet", ".", True),
        ("m.parquet", "file:{}/link", True),
        ("dbfs:/data/*.parquet", "dbfs:/data", True),
        ("dbfs:/data/m.parquet/year=1", "dbfs:/data/", True),
        ("dbfs:/data/*.parquet", "dbfs:/data/out", False),
    ],
)
def test_an_output_replaces_no_input_however_they_are_spelt(tmp_path, monkeypatch, source, out, is_refused):
    """The master is no address, so the command ends before anything is read."""
    monkeypatch.chdir(tmp_path)
    Path("rules.dl").write_text(f'input n(x: int) from "{source.format(tmp_path)}". m(X) :- n(X).')
    Path("m.parquet").mkdir()
    Path("link").symlink_to(".")
    result = CliRunner().invoke(cli, ["run", "rules.dl", "--spark", "none", "-D", out.format(tmp_path)])
    assert ("cannot replace it" in result.output + str(result.exception)) == is_refused


def test_a_rule_that_does_not_run_may_use_anything():
    assert set(lemmasql.spark.check("n(2). m(ln(X)) :- n(X). output n.")) == {"n", "m"}


def test_the_manual_lists_each_refused_function():
    manual = (ROOT / "docs" / "spark.md").read_text(encoding="utf-8")
    listed = set(re.findall(r"`(\w+)`", manual.partition("## What is refused")[2]))
    assert {name for name in REFUSED if not name.startswith(("try_", "json_"))} <= listed


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ("check", 0, "no errors"),
        ("check --spark", 1, "rules.dl:2:3"),
        ("run --spark local --db store.duckdb", 2, "not --spark"),
        ("run --spark local -D out --format csv", 2, "writes Parquet"),
        ("run --checkpoints kept", 2, "add --spark"),
        ("run --spark local -D .", 1, "an output cannot replace it"),
    ],
)
def test_the_command_line(tmp_path, monkeypatch, arguments, status, words):
    monkeypatch.chdir(tmp_path)
    Path("rules.dl").write_text('input n(x: int) from "m.parquet/*.parquet".\nm(ln(X)) :- n(X).')
    Path("m.parquet").mkdir()
    Path("m.parquet/part.parquet").touch()
    result = CliRunner().invoke(cli, [*arguments.split(), "rules.dl"])
    assert result.exit_code == status
    assert words in result.output + str(result.exception)
