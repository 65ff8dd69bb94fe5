"""Compiled views equal clingo, read in a later connection after their tables have changed."""

from random import Random

import duckdb
import pytest
from generate import generate, random_row
from helpers import seeds
from oracle import expected
from timelines import POINTS, dated, random_interval, with_intervals

import lemmasql

PLAIN, TEMPORAL = seeds(30), seeds(6)
BATCH = 15
SQL_TYPES = {"int": "INTEGER", "text": "VARCHAR", "decimal": "DECIMAL(6, 2)"}


def filling(program, rows, temporal=()):
    """The statements that make each input's table anew. Each row comes with the two ends of its interval, if any."""
    for name, types in program.inputs.items():
        columns = [f"c{n} {SQL_TYPES[type.rstrip('?')]}" for n, type in enumerate(types)]
        columns += ["valid_from TIMESTAMP", "valid_to TIMESTAMP"] if name in temporal else []
        yield f"CREATE OR REPLACE TABLE {name} ({', '.join(columns)});"
        listed = (", ".join(map(in_sql, row)) for row in rows[name])
        if rows[name]:
            yield f"INSERT INTO {name} VALUES {', '.join(f'({row})' for row in listed)};"


def in_sql(value):
    return "NULL" if value is None else "'" + str(value).replace("'", "''") + "'"


def read_later(path, seed, rules, program, before, after, temporal=()):
    """Odd seeds read inside the transaction that made the tables, as dbt does. Every fifth uses `relation`."""
    with duckdb.connect(path, config={"threads": 1}) as first:
        first.execute("".join(filling(program, before, temporal)))
        if seed % 5 != 4:
            first.execute(lemmasql.compile(rules, schema="derived" if seed % 3 == 0 else ""))
    with duckdb.connect(path, config={"threads": 1}) as later:
        later.execute(("BEGIN;" if seed % 2 else "") + "".join(filling(program, after, temporal)))
        found = {}
        for name, types in program.derived.items():
            if seed % 5 == 4:
                source = f"({lemmasql.compile(rules, relation=name)})"
            else:
                source = f"derived.{name}" if seed % 3 == 0 else name
            rows = later.execute(f"FROM {source}").fetchall()
            assert len(rows) == len(set(rows)), f"seed {seed}: {name} repeats a row"
            found[name] = {row if types or len(row) > 1 else () for row in rows}
    path.unlink()
    return found


def edited(rows, rng, new_row):
    return {*(row for row in sorted(rows, key=repr) if rng.random() < 0.7), new_row(), new_row()}


@pytest.mark.parametrize("first", PLAIN[::BATCH])
@pytest.mark.slow
def test_views_follow_their_tables(first, tmp_path):
    for seed in PLAIN[PLAIN.index(first) :][:BATCH]:
        program, rng = generate(seed), Random(seed)
        facts = {
            name: edited(rows, rng, lambda: random_row(rng, program.inputs[name]))  # noqa: B023
            for name, rows in program.facts.items()
        }
        rules = program.rules_text()
        found = read_later(tmp_path / "w.duckdb", seed, rules, program, program.facts, facts)
        assert found == expected(program._replace(facts=facts)), f"seed {seed}\n{rules}"


@pytest.mark.parametrize("first", TEMPORAL[::BATCH])
@pytest.mark.slow
def test_views_over_time_follow_their_tables(first, tmp_path):
    for seed in TEMPORAL[TEMPORAL.index(first) :][:BATCH]:
        case = dated(seed, rng := Random(seed))
        facts = {
            name: edited(rows, rng, lambda: (random_row(rng, case.program.inputs[name]), *random_interval(rng)))  # noqa: B023
            for name, rows in case.facts.items()
        }
        changed, rules = case._replace(facts=facts), case.rules_text()
        found = read_later(tmp_path / "w.duckdb", seed, rules, case.program, rows_of(case), rows_of(changed), facts)
        assert with_intervals(found, case.program) == changed.expected(), f"seed {seed}\n{rules}"


def rows_of(case):
    timed = {
        name: [(*row, POINTS[start], POINTS[end]) for row, start, end in rows] for name, rows in case.facts.items()
    }
    return case.program.facts | timed
