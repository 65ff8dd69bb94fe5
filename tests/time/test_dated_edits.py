"""A store's timelines stay those of clingo as facts are added, ended and corrected, and its past stays as it was."""

from random import Random

import pytest
from generate import random_row
from helpers import seeds
from timelines import POINTS, dated, dated_fact, random_interval, with_intervals

import lemmasql

SEEDS = seeds(8)
BATCH = 4
STEPS = 4


def without(facts, row, start, end):
    for held, first, last in facts:
        parts = [(first, min(last, start)), (max(first, end), last)] if held == row else [(first, last)]
        yield from ((held, *part) for part in parts if part[0] < part[1])


def edit(db, case, rng):
    """Changes one fact, in the store and in the case, through the Python calls or as text."""
    name = rng.choice(list(case.facts))
    facts, (start, end) = case.facts[name], random_interval(rng)
    if not facts or rng.random() < 0.4:
        row = random_row(rng, case.program.inputs[name])
        calls, facts = (db.insert, db.add), facts | {(row, start, end)}
    else:
        row = rng.choice(sorted(facts, key=repr))[0]
        calls, facts = (db.delete, db.retract), set(without(facts, row, start, end))
    if rng.random() < 0.5:
        calls[0](name, [row], valid=(POINTS[start], POINTS[end]))
    else:
        calls[1](dated_fact(name, row, start, end))
    case.facts[name] = facts


def timelines(db, case, **when):
    found = {name: db.relation(name, **when).rows() for name in case.program.derived}
    assert all(len(rows) == len(set(rows)) for rows in found.values())
    return with_intervals(found, case.program)


@pytest.mark.parametrize("first", SEEDS[::BATCH])
@pytest.mark.slow
def test_a_store_agrees_with_clingo_after_each_edit(first):
    for seed in range(first, min(first + BATCH, SEEDS.stop)):
        case = dated(seed, rng := Random(seed))
        forced = [{"incremental": True}, {"incremental": True, "measure": True}, {"slice": True}, {}][seed % 4]
        with lemmasql.connect(threads=1, forced=forced) as db:
            known = {db.set_rules(case.text()).id: case.expected()}
            for _ in range(STEPS if case.facts else 0):
                with db.transaction() as commit:
                    for _ in range(rng.randint(1, 3)):
                        edit(db, case, rng)
                known[commit.id] = case.expected()
                assert timelines(db, case) == known[commit.id], f"seed {seed}\n{case.text()}"
            past = rng.choice(list(known))
            assert timelines(db, case, known_at=past) == known[past], f"seed {seed}"
