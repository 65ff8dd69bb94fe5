"""`$today` is the day in UTC, whether it is a constant or is left to the query."""

import time
from datetime import UTC, date, datetime

import duckdb
import pytest

from lemmasql.analysis.analyse import analyse
from lemmasql.analysis.goals import ANSWER, with_goal
from lemmasql.analysis.parameters import parameter_values
from lemmasql.analysis.terms import call
from lemmasql.compiler import Purpose, compile_logic
from lemmasql.engine.options import Options
from lemmasql.job import Job
from lemmasql.sql.expressions import Expressions
from lemmasql.syntax.parse import parse
from lemmasql.syntax.show import show

ZONES = ["Pacific/Kiritimati", "Pacific/Pago_Pago"]  # at any moment, one of them has another day than UTC


@pytest.mark.parametrize("zone", ZONES)
def test_no_zone_has_a_say(zone, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", zone)
        time.tzset()
        constant = parameter_values(parse(""), {})[0]["today"].value
    time.tzset()
    live = duckdb.connect().sql(f"SET TimeZone = '{zone}'; SELECT {Expressions({}).term(call('$today'))}").fetchall()
    assert constant == live[0][0] == datetime.now(UTC).date()


@pytest.mark.parametrize(
    "rules",
    [
        "q($today). q(2020-01-01).",
        "d($today). d(2020-01-01). q(X) :- d(X), not d($today + 1), d($today).",
        "input q(day: date). d(null). d(2020-01-01). q(X) :- d(X), X < $today.",
        "q(X) :- X in $today - 2..$today.",
        "d(1) [$today, ...). d(2) [..., 2020-01-01). q(X) :- d(X) at $today.",
        "d(2020-01-01 10:00). q(N) :- N = count { d(T), T < $today - days(1) }.",
        "q($today - 3). q(X + 1) :- q(X), X < $today.",
    ],
)
def test_the_day_of_the_query_stands_wherever_a_constant_may(rules):
    program = with_goal(parse(rules), "q(X)")
    job = Job(program, options=Options(threads=1))
    rows = []
    for logic in (job.logic, compile_logic(analyse(program, live_today=True), Purpose.GOAL).logic):
        job.logic = logic
        rows.append(sorted(job.connection.sql(f"FROM {job.evaluate().catalog.tables[ANSWER]}").fetchall()))
        job = Job(program, options=Options(threads=1))
    assert rows[0] == rows[1] != []


def test_a_day_that_is_set_stays_a_constant():
    program = parse("d(2020-01-01). q(X) :- d(X), X < $today.")
    for settings, day in [({}, "$today"), ({"today": date(2021, 2, 3)}, "2021-02-03")]:
        (rule,) = analyse(program, settings, live_today=True).relations["q"].rules
        assert show(rule) == f"q(X) :- d(X), X < {day}."
