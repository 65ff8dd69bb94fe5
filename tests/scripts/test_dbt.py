"""A compiled dbt project builds with dbt-duckdb, and gives the rows of a run."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import duckdb
import pytest
from helpers import command, run

import lemmasql

EXAMPLES = Path(__file__).parents[2] / "rules" / "examples"
DBT = os.environ.get("LEMMASQL_DBT") or shutil.which("dbt")
QUIET = {"DO_NOT_TRACK": "1", "DBT_SEND_ANONYMOUS_USAGE_STATS": "false", "DBT_VERSION_CHECK": "false"}
needs_dbt = pytest.mark.skipif(not DBT, reason="dbt is neither on PATH nor named by LEMMASQL_DBT")
SHOP = """
% Who supplies whom. {{ env_var('HOME') }} stays text.
input edge(x: text, y: text) from table "raw.edge".
input weight(x: text, kilos: int).
% All that a part needs, "at any depth".
path(X, Y) :- edge(X, Y).
path(X, Z) :- path(X, Y), edge(Y, Z).
label(X, "{% raw %}{{ 1 + 1 }}{# #}") :- edge(X, _).
share(X, 6 div Kilos) :- weight(X, Kilos).
never cycle: path(X, X).
warn heavy: weight(X, Kilos), Kilos > 2.
"""


def dbt(project, *args, cwd=None):
    line = [DBT, *args, "--project-dir", project, "--profiles-dir", project, "--no-use-colors"]
    return subprocess.run(line, cwd=cwd or project, env=os.environ | QUIET, capture_output=True, text=True, check=False)


def rows(database, names):
    with duckdb.connect(database, read_only=True) as connection:
        return {name: set(connection.sql(f"FROM {name}").fetchall()) for name in names}


@needs_dbt
@pytest.mark.slow
@pytest.mark.parametrize("name", ["payments", "sanctions"])
def test_an_example_builds(name, folder):
    """One is built from outside its project, where its files must still be found."""
    shutil.copytree(EXAMPLES / name, folder / "rules")
    assert command("compile", f"rules/{name}.dl", "--dbt", "deep/project", cwd=folder).returncode == 0
    cwd = folder if name == "payments" else folder / "deep/project"
    built = dbt(folder / "deep/project", "build", cwd=cwd)
    assert built.returncode == 0, built.stdout
    wanted = run(EXAMPLES / name / f"{name}.dl")
    assert rows(cwd / f"{name}.duckdb", wanted) == wanted


@needs_dbt
@pytest.mark.slow
def test_a_project_that_is_there_already(folder):
    """It declares the same table as a source, and builds in a schema that the rules read."""
    file = f"{'a long name ' * 12}{{{{ x }}}} $y.csv"
    (folder / file).write_text("x\n1\n")
    (folder / "shop.dl").write_text(f"""
        % Odd \x7f\x9b characters: {{% stay %}}.
        input odd(x: int) from table "raw.edge".
        input edge(x: int) from table "raw.edge". input kept(x: int) from table "Mart.kept".
        input listed(x: int) from "{file}". every(X) :- odd(X), edge(X), listed(X).""")
    lemmasql.RuleFile(Path("shop.dl")).write_dbt(folder)
    (folder / "models/mine.yml").write_text("sources: [{name: raw, tables: [{name: edge}]}]")
    profile = folder / "profiles.yml"
    profile.write_text(profile.read_text() + "      schema: mart\n")
    with duckdb.connect("shop.duckdb") as shop:
        shop.execute("CREATE SCHEMA raw; CREATE SCHEMA mart")
        for table in ("raw.edge", "mart.kept"):
            shop.execute(f"CREATE TABLE {table} AS SELECT 1 AS x, 'mine' AS note")
    built = dbt(folder, "build")
    assert "the model kept would replace its source" in built.stdout, built.stdout
    wanted = {"mart.kept": {(1, "mine")}, "mart.edge": {(1,)}, "mart.listed": {(1,)}}
    assert rows("shop.duckdb", wanted) == wanted
    models = json.loads((folder / "target/manifest.json").read_bytes())["nodes"]
    assert models["model.shop.odd"]["description"] == "Odd \x7f\x9b characters: {% stay %}."


@needs_dbt
@pytest.mark.slow
def test_sources_descriptions_and_tests(folder):
    (folder / "shop.dl").write_text(SHOP)
    lemmasql.RuleFile(Path("shop.dl")).write_dbt(folder)
    with duckdb.connect("shop.duckdb") as shop:
        shop.execute("CREATE SCHEMA raw; CREATE TABLE raw.edge AS FROM (VALUES ('a', 'b'), ('b', 'c')) AS rows(x, y)")
        shop.execute("CREATE TABLE weight AS SELECT 'a' AS x, 3 AS kilos")
    built = dbt(folder, "build")
    assert built.returncode == 0 and "WARN 1 heavy" in built.stdout and "PASS cycle" in built.stdout, built.stdout
    with duckdb.connect("shop.duckdb") as shop:
        assert shop.sql("SELECT DISTINCT #2 FROM label").fetchall() == [("{% raw %}{{ 1 + 1 }}{# #}",)]
        comments = dict(
            shop.sql("SELECT table_name, comment FROM duckdb_tables() WHERE schema_name = 'main'").fetchall()
        )
        assert comments["path"] == 'All that a part needs, "at any depth".'
        assert comments["edge"] == "Who supplies whom. {{ env_var('HOME') }} stays text."
        shop.execute("INSERT INTO raw.edge VALUES ('c', 'a'); INSERT INTO weight VALUES ('b', 0)")
    built = dbt(folder, "build")
    assert built.returncode and "FAIL 3 cycle" in built.stdout and "division by zero" in built.stdout, built.stdout


def test_models_read_each_other_and_their_sources(folder):
    lemmasql.RuleFile(SHOP).write_dbt(folder)
    models = {path.stem: path.read_text() for path in folder.glob("models/rules/*.sql")}
    assert set(models) == {"edge", "path", "label", "share", "weight_checked"}
    assert "{{ source('rules_raw', 'edge') }}" in models["edge"] and "{{ ref('edge') }}" in models["path"]
    assert "{{ ref('path') }}" in (folder / "tests/rules/cycle.sql").read_text()


def test_only_our_own_files_are_replaced_or_removed(folder):
    lemmasql.RuleFile("a(1). b(X) :- a(X).").write_dbt(folder)
    for name in ("dbt_project.yml", "profiles.yml", "models/rules/mine.sql"):
        (folder / name).write_text("mine")
    lemmasql.RuleFile("a(1). c(X) :- a(X).").write_dbt(folder)
    assert {path.stem for path in folder.glob("models/rules/*.sql")} == {"a", "c", "mine"}
    with pytest.raises(lemmasql.Error, match=r"mine\.sql exists, and lemmasql did not write it"):
        lemmasql.RuleFile("mine(1).").write_dbt(folder)
    assert sum(path.read_text() == "mine" for path in folder.rglob("*.*")) == 3
