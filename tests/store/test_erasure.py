"""Erasing retracted facts from the history, and the reason for a retraction."""

import duckdb
import pytest

import lemmasql

RULES = "input owns(who: text, what: text). loud(T) :- owns(_, W), T = upper(W). input other(n: int)."


def stored_text(path):
    with duckdb.connect(str(path), read_only=True) as file:
        tables = file.execute("SELECT schema_name, table_name FROM duckdb_tables()").fetchall()
        return str([file.execute(f'FROM "{schema}"."{table}"').fetchall() for schema, table in tables]).lower()


@pytest.mark.parametrize("how", [{"matching": {"owns": {"who": ["ada"]}}}, {"sources": ["diary"]}])
def test_an_erased_fact_leaves_no_trace_and_the_rest_keeps_its_history(tmp_path, how):
    with lemmasql.connect(tmp_path / "kb.duckdb") as db:
        start = db.set_rules(RULES).id
        db.add("owns(ada, zeppelin). owns(ada, bike).", source="diary")
        middle = db.add("owns(bob, car). other(1).").id
        db.retract("owns(ada, zeppelin). owns(bob, car).")
        db.erase(**how)
        assert db.relation("loud", known_at=middle).rows() == [("BIKE",), ("CAR",)]
        assert db.changes(start, middle, relation="loud").rows() == [("gained", "BIKE"), ("gained", "CAR")]
        assert db.why_not("owns(bob, car)").removal and db.health().ok
    text = stored_text(tmp_path / "kb.duckdb")
    assert "zeppelin" not in text and "bike" in text


def test_why_not_shows_the_reason_for_a_retraction():
    with lemmasql.connect() as db:
        db.set_rules(RULES)
        db.add("owns(ada, car).")
        db.retract("owns(ada, car).", reason="she only rents it")
        assert all("reason: she only rents it" in str(db.why_not(fact)) for fact in ("owns(ada, car)", 'loud("CAR")'))
