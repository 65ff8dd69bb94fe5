"""Programs that DuckDB's own optimiser gets wrong, unless we keep it from doing so."""

import duckdb
from generate import generate
from oracle import expected

import lemmasql

# `common_subplan` takes two different joins of this program for one, on tables that a transaction has just made.
MERGED_SUBPLANS = generate(9472)


def test_a_script_is_right_inside_a_transaction():
    with duckdb.connect(config={"threads": 1}) as plain:
        plain.execute("BEGIN")
        plain.execute(lemmasql.compile(MERGED_SUBPLANS.text(), tables=True))
        assert set(plain.execute("FROM r15").fetchall()) == expected(MERGED_SUBPLANS)["r15"]


def test_a_store_keeps_the_optimiser_off():
    with lemmasql.connect() as db:
        assert "common_subplan" in db.sql("SELECT current_setting('disabled_optimizers')").rows()[0][0]
