"""Compiled SQL is fit to hand to a colleague."""

import re
import shutil
from pathlib import Path
from random import Random

import duckdb
import pytest
from generate import generate
from helpers import command, run, run_script
from timelines import dated

import lemmasql
from lemmasql.sql import sweeps, text

ROOT = Path(__file__).parents[2]
EXAMPLES = sorted((ROOT / "rules" / "examples").glob("*/*.dl"))
COMMENTED = """
% Who knows whom.
input knows(a: text, b: text).
knows(ann, bo).

% It's everyone that one
% can be introduced to.
first: reaches(A, B) :- knows(A, B).
% One step more.
reaches(A, C) :- reaches(A, B), knows(B, C).

% Nothing follows this directly.

lonely(A) :- knows(_, A), not knows(A, _).
"""


def assert_readable(sql):
    assert max(map(len, sql.splitlines())) <= 160
    code = re.sub(r"--[^\n]*|'[^']*'", "", sql)
    assert "#" not in code and not re.search(r"'(/|[A-Z]:\\)\w", sql)


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
@pytest.mark.slow
def test_the_examples(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    file, stage = lemmasql.RuleFile(example), Path("staged")
    written = [path.read_text() for path in file.write_dbt(tmp_path, stage=stage) if path.suffix == ".sql"]
    scripts = [file.script(stage=stage), file.script(tables=True, stage=stage)]
    for sql in (*scripts, file.select(list(file.check())[-1], stage=stage), *written):
        assert_readable(sql)
        assert not re.search(r"\bc\d+\b", sql)


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_the_title_of_an_example_is_no_relations_comment(example):
    below = next(line for line in example.read_text().splitlines() if not line.startswith("%"))
    assert not below or below.startswith("use ")


@pytest.mark.parametrize("seed", range(12))
def test_generated_programs(seed):
    rules = dated(seed, Random(seed)).text() if seed % 2 else generate(seed).text()
    assert_readable(lemmasql.compile(rules))


def test_a_long_function_is_defined_once():
    rules = 'v("1.2.0"). v("1.10.0"). ' + " ".join(
        f'above{n}(V) :- v(V), version_key(V, "npm") > version_key("1.{n}.0", "npm").' for n in (1, 3)
    )
    assert lemmasql.compile(rules).count("regexp_extract") == 1
    assert run_script(rules) == {"above1": {("1.2.0",), ("1.10.0",)}, "above3": {("1.10.0",)}}


def test_a_path_is_absolute_only_if_the_rules_have_it_so(plain, folder):
    (folder / "job/data").mkdir(parents=True)
    for name in ("job/data/a.csv", "job/data/b.csv", "job/c.csv", "job/d.csv", "e.csv"):
        (folder / name).write_text(f"x\n{name[-5]}\n")
    (folder / "job/rules.dl").write_text(f"""
        input a(x: text) from "data/*.csv". input c(x: text) from sql "FROM read_csv('c.csv', header = true)".
        input d(x: text) from "{folder / "job/d.csv"}". input e(x: text).
        q(X) :- (a(X) ; c(X) ; d(X) ; e(X)). never q(z).""")
    script = lemmasql.compile(folder / "job/rules.dl", facts=folder)
    assert str(folder / "job/d.csv") in script and str(folder) not in script.replace(str(folder / "job/d.csv"), "")
    assert plain.execute(f"{script} FROM q ORDER BY x").fetchall() == [(name,) for name in "abcde"]


def test_a_folder_of_rules_and_data_can_be_moved(plain, folder, monkeypatch):
    shutil.copytree(ROOT / "rules/examples/payments", folder / "here")
    script = command("compile", "payments.dl", cwd=folder / "here").stdout
    monkeypatch.chdir((folder / "here").rename(folder / "there"))
    assert set(plain.execute(f"{script} FROM top").fetchall()) == run(Path("payments.dl"))["top"]


@pytest.mark.parametrize("tables", [False, True])
def test_comments_become_comments(plain, tables):
    plain.execute(lemmasql.compile(COMMENTED, tables=tables, schema="derived"))
    found = plain.sql("SELECT table_name, table_comment FROM information_schema.tables WHERE table_schema = 'derived'")
    comments = dict(found.fetchall())
    assert (comments["reaches"], comments["lonely"]) == ("It's everyone that one can be introduced to.", None)


def test_comments_become_comments_in_a_store(folder):
    for rules, wanted in ((COMMENTED, "Who knows whom."), (COMMENTED.replace("Who", "Which"), "Which knows whom.")):
        (folder / "rules.dl").write_text(rules)
        assert command("run", "rules.dl", "--db", "kb.duckdb", cwd=folder).returncode == 0
        with duckdb.connect("kb.duckdb", read_only=True) as reader:
            comments = dict(reader.sql("SELECT view_name, comment FROM duckdb_views() WHERE NOT internal").fetchall())
        assert (comments["knows"], comments["lonely"]) == (wanted, None)
        assert comments["reaches"] == "It's everyone that one can be introduced to."


@pytest.mark.parametrize("seed", range(20))
def test_breaking_lines_changes_no_text(plain, seed):
    rng = Random(seed)
    texts = ["".join(rng.choices("ab '\"(,-\\", k=rng.choice([0, 3, 60, 108, 109, 400]))) for _ in range(4)]
    query = text.select([f"[{', '.join(f'trim({text.string(own)}, chr(1))' for own in texts)}]"])
    assert max(map(len, query.splitlines())) <= 130
    assert plain.sql(query).fetchall() == [(texts,)]


@pytest.mark.parametrize("name", ["value", "instant", "old", "points", "offers", "fact", "found", "known", "relation"])
@pytest.mark.slow
def test_a_column_or_relation_may_have_a_name_that_a_sweep_uses(name):
    rules = """
        input {0}({0}: int, n: int) temporal. {0}(1, 2) [2020-01-01, 2022-01-01). {0}(2, 1) [2021-01-01, ...).
        t({1}, sum(N)) :- {0}({1}, N). m({1}, max(N)) :- {0}({1}, N). r({1}) :- {0}({1}, 2).
        r({1}) :- r(N), {0}({1}, N). output t, m, r."""
    assert run_script(rules.format(name, name.capitalize())) == run(rules.format("plain", "Plain"))


def test_a_sweep_reserves_every_name_that_it_makes():
    rules = """input s(k: int, v: int) temporal key(k).
        a(K, sum(V), avg(V)) :- s(K, V). b(K, min(V)) :- s(K, V). c(K, list(V)) :- s(K, V).
        d(K) :- s(K, _), not s(_, K).
        e(K, R) :- s(K, V), R = rank { V }. f(K, min(V)) :- s(K, V). f(K, min(V)) :- f(J, V), s(J, K)."""
    queries = "\n".join(lemmasql.compile(rules, relation=name) for name in "abcdef")
    made = set(re.findall(r"\bAS ([a-z_]\w*)\b(?=,|\n| FROM| ON)", queries))
    own = r"[a-f]|s(_\d)?|[kv]|(sum|avg|min|list)_v|r|rank|count|column\d|gaps|problem|wanted"
    assert {name for name in made if not sweeps.OWN_NAME.fullmatch(name) and not re.fullmatch(own, name)} == set()


def test_what_does_not_go_together_is_refused(folder):
    (folder / "rules.dl").write_text("path(1, 2).")
    for options, words in [
        (["--relation", "pth"], "did you mean `path`"),
        (["--relation", "path", "--tables"], "prints one query"),
        (["--dbt", "out", "--schema", "s"], "the profile"),
    ]:
        done = command("compile", "rules.dl", *options, cwd=folder)
        assert done.returncode and words in done.stderr
