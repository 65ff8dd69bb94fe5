"""`$today` in a store is the present day in UTC, unless a setting pins it."""

from datetime import date, datetime

import pytest

import lemmasql
from lemmasql.store import transaction
from lemmasql.syntax import intervals

RULES = """
input due(id: int, day: date). due(1, 2020-01-01). due(2, 2020-01-02).
late(I) :- due(I, D), D < $today.  chase(I) :- late(I).  day($today).  waiting(I) [2019-01-01, ...) :- late(I).
"""


@pytest.fixture
def set_day(monkeypatch):
    def set_day(number):
        for module in (intervals, transaction):
            monkeypatch.setattr(module, "now", lambda: datetime(2020, 1, number, 12))

    set_day(2)
    return set_day


@pytest.fixture
def path(tmp_path, set_day):
    with lemmasql.connect(tmp_path / "kb.duckdb") as db:
        db.set_rules(RULES)
    return tmp_path / "kb.duckdb"


@pytest.mark.parametrize("read_only", [False, True])
def test_reads_follow_the_day(path, set_day, read_only):
    with lemmasql.connect(path, read_only=read_only) as db:
        assert db.relation("chase").rows() == [(1,)]
        set_day(3)
        assert db.relation("chase").rows() == db.query("late(I)").rows() == [(1,), (2,)]
        assert db.sql("FROM chase ORDER BY 1").rows() == db.sql("FROM waiting_at('2021-01-01') ORDER BY 1").rows()
        assert len(db.sql("FROM main.chase")) == 2
        assert db.query("day(D), T = $today").rows() == [(date(2020, 1, 3), date(2020, 1, 3))]
        assert "due(2" in str(db.why("chase(2)"))
        outputs = {output.name: output for output in db.outputs()}
        assert len(db.sql(f"FROM {outputs['chase'].table}")) == outputs["chase"].size == 2
        assert db.query("late(I), T = $today", known_at=1).rows() == [(1, date(2020, 1, 2))]
        assert db.query("late(I)", known_at=datetime(2020, 1, 2, 23)).rows() == [(1,)]
        assert db.query("late(I)", known_at=datetime(2020, 1, 3, 1)).rows() == [(1,), (2,)]
        assert len(db.log()) == (1 if read_only else 2)
        assert db.health().ok


def test_a_new_day_is_a_commit_of_its_own(path, set_day):
    set_day(3)
    with lemmasql.connect(path) as db:
        assert db.what_if(add="due(3, 2030-01-01).").rows() == [("gained", "due", "due(3, 2030-01-01)")]
        set_day(4)
        assert list(db.add("due(3, 2030-01-01).").changes) == ["due"]
        assert "set today to 2020-01-04" in db.log().rows()[1][2]


def test_a_pinned_day_stays_until_a_run_without_it(set_day):
    with lemmasql.connect() as db:
        db.set_rules(RULES, settings={"today": date(2020, 1, 2)})
        set_day(3)
        db.set_rules("again($today).", "extra")
        assert db.query("late(I), again(D), D = $today").rows() == [(1, date(2020, 1, 2))]
        db.set_rules(RULES)
        assert len(db.relation("late")) == 2


def test_a_goal_has_the_day_though_no_rule_reads_it(set_day):
    with lemmasql.connect() as db:
        db.set_rules("p(1).")
        set_day(3)
        assert db.query("p(_), D = $today").rows() == [(date(2020, 1, 3),)]
        assert db.query("p(_), D = $today", known_at=1).rows() == [(date(2020, 1, 2),)]


def test_a_day_that_breaks_a_constraint_can_be_read_and_mended(path, set_day):
    with lemmasql.connect(path) as db:
        db.set_rules("never overdue: late(2).", "checks")
        set_day(3)
        assert len(db.relation("late")) == 2
        with pytest.raises(lemmasql.ConstraintError):
            db.add("due(3, 2030-01-01).")
        db.retract("due(2, 2020-01-02).")
        assert db.relation("late").rows() == [(1,)]


def test_a_fault_of_the_new_day_is_raised(path, set_day):
    with lemmasql.connect(path) as db:
        db.set_rules("share(6 div (3 - day($today))) :- due(_, _).", "shares")
        set_day(3)
        with pytest.raises(lemmasql.EvaluationError, match="division by zero"):
            db.relation("share")
        assert len(db.relation("due")) == 2
