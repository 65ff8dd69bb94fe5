"""A maintained store equals a fresh evaluation by clingo, after any edits and under every strategy."""

from random import Random

import pytest
from generate import generate, random_row
from helpers import seeds
from oracle import expected

import lemmasql

SEEDS = seeds(18)

STRATEGIES = {
    "chosen": {},
    "incremental": {"incremental": True, "leap": False},
    "optimised": {"incremental": True, "prepare": False},
    "leaps": {"incremental": True, "leap": True},
    "tallies": {"incremental": True, "tally": True},
    "copies": {"incremental": True, "copy": True, "prepare": False},
    "slices": {"incremental": True, "slice": True},
    "recomputed": {"incremental": False},
    "packed": {"incremental": True, "pack": True, "intern": True, "parts": True, "halve": True},
    "measured": {"incremental": True, "measure": True, "loop": True},
}


def stored(db, names, **when):
    return {name: set(db.relation(name, **when).rows()) for name in names}


def edit(db, rng, program):
    facts = {name: set(rows) for name, rows in program.facts.items()}
    with db.transaction():
        for name in rng.choices(list(facts), k=rng.choice([1, 1, 2, 4])):
            if rng.random() < 0.55:
                rows = rng.sample(sorted(facts[name], key=repr), min(len(facts[name]), rng.choice([1, 1, 3])))
                db.delete(name, rows)
                facts[name] -= set(rows)
            else:
                rows = {random_row(rng, program.inputs[name]) for _ in range(rng.choice([1, 1, 3]))}
                db.insert(name, list(rows))
                facts[name] |= rows
    return program._replace(facts=facts)


def check_edits(seed, forced, edits=6):
    program, rng = generate(seed), Random(seed)
    with lemmasql.connect(threads=1, forced=forced) as db:
        db.set_rules(program.text())
        for step in range(edits):
            program = edit(db, rng, program)
            assert stored(db, program.derived) == expected(program), f"seed {seed}, edit {step}"


@pytest.mark.parametrize("seed", SEEDS)
def test_edits(seed):
    check_edits(seed, list(STRATEGIES.values())[seed % len(STRATEGIES)])
