"""A timeline is, at each instant, what clingo derives from that instant's facts, however it is computed."""

from collections import Counter
from random import Random

import pytest
from helpers import run, run_script, seeds
from timelines import dated, with_intervals

from lemmasql.rewrite.recipes import CHOICES

SEEDS = seeds(24)
BATCH = 12


@pytest.mark.parametrize("first", SEEDS[::BATCH])
@pytest.mark.slow
def test_runs_scripts_and_strategies_agree_with_clingo(first):
    for seed in range(first, min(first + BATCH, SEEDS.stop)):
        case = dated(seed, rng := Random(seed))
        rows, text = case.expected(), case.text()
        forced = {choice: seed % 2 == 0 or rng.random() < 0.5 for choice in CHOICES}
        for way, found in enumerate([run(text), run(text, forced), run_script(text, tables=seed % 4 == 0)]):
            assert with_intervals(found, case.program) == rows, f"seed {seed}, way {way}\n{text}"


def test_the_timelines_are_eventful():
    timelines = [rows for seed in range(48) for rows in dated(seed, Random(seed)).expected().values()]
    assert sum(any(row[-2] and row[-1] for row in rows) for rows in timelines) > 0.3 * len(timelines)
    recurring = [rows for rows in timelines if max(Counter(row[:-2] for row in rows).values(), default=0) > 1]
    assert len(recurring) > 0.15 * len(timelines)
