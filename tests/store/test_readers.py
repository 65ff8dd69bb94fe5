"""A store as plain DuckDB, Python and the command line show it."""

import shutil
from datetime import date

import duckdb
import pytest
from helpers import command

import lemmasql


def made(path, who):
    with lemmasql.connect(path) as db:
        db.set_rules(f"job({who}) [2020-01-01, ...).")
    return path


@pytest.mark.parametrize("alias", ["kb", "other", '"my kb"', '"a.b"'])
def test_an_instant_of_an_attached_store_has_its_own_rows(tmp_path, alias):
    attach = f"ATTACH '{made(tmp_path / 'kb.duckdb', 'ann')}' AS {alias} (READ_ONLY)"
    for own in ("", "CREATE TABLE job AS SELECT 'cy' AS column1, NULL::DATE AS valid_from, NULL::DATE AS valid_to"):
        with duckdb.connect() as plain:
            plain.execute(f"{attach}; {own}")
            assert plain.sql(f"FROM {alias}.job_at('2021-01-01')").fetchall() == [("ann",)]
    with duckdb.connect(made(tmp_path / "mine.duckdb", "bo")) as plain:
        both = f"{attach}; FROM {alias}.job_at('2021-01-01'), job_at('2021-01-01')"
        assert plain.execute(both).fetchall() == [("ann", "bo")]


def test_an_instant_is_refused_while_a_copy_of_the_store_is_attached_too(tmp_path):
    shutil.copy(made(tmp_path / "kb.duckdb", "ann"), tmp_path / "copy.duckdb")
    with duckdb.connect(tmp_path / "kb.duckdb") as plain, pytest.raises(duckdb.Error, match="two copies"):
        plain.execute(f"ATTACH '{tmp_path / 'copy.duckdb'}' AS old; FROM old.job_at('2021-01-01')").fetchall()


@pytest.mark.parametrize("name", ["main", "temp", "memory", "system", "store", "job", "information_schema"])
def test_plain_duckdb_reads_a_store_whose_name_it_knows(tmp_path, name):
    with duckdb.connect(made(tmp_path / f"{name}.duckdb", "ann")) as plain:
        assert plain.execute("SELECT name FROM lemmasql.relations, job, job_at('2021-01-01')").fetchall() == [("job",)]


@pytest.mark.parametrize("name", ["lemmasql.duckdb", "LemmaSQL.v2.db"])
def test_a_name_that_plain_duckdb_would_confuse_is_refused(tmp_path, name):
    with pytest.raises(lemmasql.StoreError, match="would confuse it"):
        lemmasql.connect(tmp_path / name)
    with lemmasql.connect(made(tmp_path / "kb.duckdb", "ann").rename(tmp_path / name)) as db:
        assert len(db.sql("FROM lemmasql.relations")) == 1


def test_what_if_warns_as_the_change_would(tmp_path):
    with lemmasql.connect(tmp_path / "kb.duckdb") as db:
        db.set_rules("p(1). warn two: p(2).")
        assert db.what_if("p(X)", retract="p(3).").warnings == db.retract("p(3).").warnings != []
        assert [warning.code for warning in db.what_if(add="p(2).").warnings] == ["constraint"]
    assert "did not hold" in command("what-if", "--retract", "p(3).", "--db", tmp_path / "kb.duckdb").stderr


def test_a_date_beyond_the_years_of_python_is_given_as_text():
    with lemmasql.connect() as db:
        db.set_rules("d(9999-12-30). d(9999-12-31). p(D + 1) :- d(D). all(list(D)) :- p(D). t(timestamp(D)) :- p(D).")
        assert db.relation("p").rows() == [(date(9999, 12, 31),), ("10000-01-01",)]
        assert db.relation("all").rows() == [([date(9999, 12, 31), "10000-01-01"],)]
        assert db.relation("t").rows()[1] == ("10000-01-01 00:00:00",)
        assert len(db.relation("p").df()) == len(db.relation("t").df()) == len(db.relation("p").pl()) == 2
